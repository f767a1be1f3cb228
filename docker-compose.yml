# ClickHouse, the collector and Grafana on one machine: see docs/grafana.md.
# The default passwords are public. They suit a trial, as every port is on loopback.
name: goldspan

x-passwords:
  writer: &writer ${GOLDSPAN_WRITER_PASSWORD:-local-writer}
  reader: &reader ${GOLDSPAN_READER_PASSWORD:-local-reader}
  key: &key ${GOLDSPAN_API_KEY:-local-key}

x-logging: &logging
  driver: local  # Unlike the default, it rotates its files.

services:
  clickhouse:
    image: clickhouse/clickhouse-server:26.8.36.3
    restart: unless-stopped
    logging: *logging
    environment:
      CLICKHOUSE_SKIP_USER_SETUP: "1"
      GOLDSPAN_WRITER_PASSWORD: *writer
      GOLDSPAN_READER_PASSWORD: *reader
    volumes:
      - clickhouse:/var/lib/clickhouse
      - ./deploy/clickhouse/users.xml:/etc/clickhouse-server/users.d/goldspan.xml:ro
      - ./deploy/clickhouse/logs.xml:/etc/clickhouse-server/config.d/goldspan-logs.xml:ro
    configs:
      - source: clickhouse-passwords  # Files are merged in the order of their names.
        target: /etc/clickhouse-server/users.d/passwords.xml
    ulimits:
      nofile: 262144
    healthcheck:
      test: [CMD, clickhouse-client, --query, SELECT 1]
      interval: 5s
      retries: 24

  collector:
    build: .
    restart: unless-stopped
    logging: *logging
    command: [serve, --host, 0.0.0.0, --config, /etc/goldspan/goldspan.toml]
    environment:
      GOLDSPAN_CLICKHOUSE: http://goldspan:${GOLDSPAN_WRITER_PASSWORD:-local-writer}@clickhouse:8123/goldspan
      GOLDSPAN_API_KEY: *key
      # A name of its own, so that a key which happens to be in the shell is never spent.
      ANTHROPIC_API_KEY: ${GOLDSPAN_JUDGE_KEY:-}
    volumes:
      - ./deploy/goldspan.toml:/etc/goldspan/goldspan.toml:ro
    ports:
      - 127.0.0.1:4317:4317
      - 127.0.0.1:4318:4318
    stop_grace_period: 30s
    depends_on:
      clickhouse:
        condition: service_healthy
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import urllib.request as r; r.urlopen("http://127.0.0.1:4318/health", timeout=4)
      interval: 5s
      retries: 24

  grafana:
    image: grafana/grafana:12.4.15
    restart: unless-stopped
    logging: *logging
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_ADMIN_PASSWORD:-local-admin}
      GF_PLUGINS_PREINSTALL_SYNC: grafana-clickhouse-datasource@4.20.0
      GF_PLUGINS_PREINSTALL_AUTO_UPDATE: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/provisioning/dashboards/goldspan/overview.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GOLDSPAN_READER_PASSWORD: *reader
    volumes:
      - grafana:/var/lib/grafana
      - ./deploy/grafana:/etc/grafana/provisioning:ro
    ports:
      - 127.0.0.1:3000:3000
    depends_on:
      collector:  # It creates the views.
        condition: service_healthy
    healthcheck:
      test: [CMD, wget, --quiet, --spider, "http://127.0.0.1:3000/api/health"]
      interval: 5s
      retries: 36

  demo:
    profiles: [demo]
    build: .
    command: [demo, --collector, "http://collector:4318"]
    environment:
      GOLDSPAN_API_KEY: *key
    depends_on:
      collector:
        condition: service_healthy

configs:
  # Here and not in a file of its own, since ClickHouse takes a variable that is not set for an
  # empty password. In this stack both are always set.
  clickhouse-passwords:
    content: |
      <clickhouse>
          <users>
              <default>
                  <networks replace="replace"><ip>127.0.0.1</ip><ip>::1</ip></networks>
              </default>
              <goldspan>
                  <password from_env="GOLDSPAN_WRITER_PASSWORD"/>
                  <networks><ip>::/0</ip></networks>
                  <profile>default</profile>
                  <grants>
                      <query>GRANT SELECT, INSERT, ALTER, CREATE, DROP, OPTIMIZE, SYSTEM CLEANUP ON goldspan.*</query>
                      <query>GRANT SELECT ON system.parts</query>
                      <query>GRANT SELECT ON system.detached_parts</query>
                  </grants>
              </goldspan>
              <grafana>
                  <password_sha256_hex remove="remove"/>
                  <password from_env="GOLDSPAN_READER_PASSWORD"/>
              </grafana>
          </users>
      </clickhouse>

volumes:
  clickhouse:
  grafana:
