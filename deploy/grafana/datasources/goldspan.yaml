# Written by `goldspan dashboards export`, which overwrites any edits.
apiVersion: 1
datasources:
- type: grafana-clickhouse-datasource
  uid: goldspan
  name: goldspan
  access: proxy
  jsonData:
    host: clickhouse
    port: 9000
    protocol: native
    secure: false
    username: grafana
    defaultDatabase: goldspan
    traces:
      showTraceLinks: false
    logs:
      showLogLinks: false
  secureJsonData:
    password: $GOLDSPAN_READER_PASSWORD
