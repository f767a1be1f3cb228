name: CI
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  ci:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@v2
      - run: bash .ci/run

  # The tests that use a store, with a real server in the place of the embedded engine.
  clickhouse:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    services:
      clickhouse:
        image: clickhouse/clickhouse-server:26.8.36.3
        env:
          CLICKHOUSE_USER: tester
          CLICKHOUSE_PASSWORD: only-for-tests
        ports:
          - 127.0.0.1:8123:8123
        options: >-
          --ulimit nofile=262144:262144
          --health-cmd "wget --quiet --spider http://127.0.0.1:8123/ping"
          --health-interval 5s
          --health-retries 24
    env:
      GOLDSPAN_TEST_CLICKHOUSE: http://tester:only-for-tests@127.0.0.1:8123/goldspan
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: make test
