# Written by `goldspan dashboards export`, which overwrites any edits.
apiVersion: 1
groups:
- orgId: 1
  name: goldspan
  folder: goldspan
  interval: 1m
  rules:
  - uid: goldspan-alerts
    title: goldspan alert
    condition: C
    data:
    - refId: A
      datasourceUid: goldspan
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        datasource:
          type: grafana-clickhouse-datasource
          uid: goldspan
        pluginVersion: 4.20.0
        editorType: sql
        queryType: table
        format: 1
        rawSql: |-
          SELECT id, monitor, toString(ifNull(nullIf(service, ''), '(none)')) AS service_name,
          toString(ifNull(nullIf(environment, ''), '(none)')) AS environment_name,
          if(empty(culprits.value), 'none found',
          concat(culprits.dimension[1], ' = ', culprits.value[1])) AS culprit,
          toFloat64(1) AS firing
          FROM alerts WHERE state = 'firing'
    - refId: B
      datasourceUid: __expr__
      model:
        refId: B
        type: reduce
        expression: A
        reducer: last
    - refId: C
      datasourceUid: __expr__
      model:
        refId: C
        type: threshold
        expression: B
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    for: 0s
    noDataState: OK
    execErrState: KeepLast
    labels:
      source: goldspan
    annotations:
      summary: '{{ $labels.monitor }} changed in {{ $labels.service_name }}. Likeliest culprit: {{ $labels.culprit
        }}.'
      description: http://127.0.0.1:4318/alerts/{{ $labels.id }}
  - uid: goldspan-evaluator
    title: goldspan is silent or lagging
    condition: C
    data:
    - refId: A
      datasourceUid: goldspan
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        datasource:
          type: grafana-clickhouse-datasource
          uid: goldspan
        pluginVersion: 4.20.0
        editorType: sql
        queryType: table
        format: 1
        rawSql: |-
          SELECT problem, toFloat64(assumeNotNull(intDiv(seconds, 60))) AS minutes FROM (
          SELECT 'silent' AS problem, toFloat64((
          SELECT toNullable(greatest(dateDiff('second', time, now()), 0)) FROM ingest
          WHERE accepted > 0 ORDER BY time DESC LIMIT 1)) AS seconds,
          30 AS limit_minutes
          UNION ALL
          SELECT 'lagging', maxOrNull(waited_seconds), 10
          FROM backlog WHERE NOT deferred)
          WHERE seconds > 60 * limit_minutes
    - refId: B
      datasourceUid: __expr__
      model:
        refId: B
        type: reduce
        expression: A
        reducer: last
    - refId: C
      datasourceUid: __expr__
      model:
        refId: C
        type: threshold
        expression: B
        conditions:
        - evaluator:
            type: gt
            params:
            - 0
    for: 2m
    noDataState: OK
    execErrState: Error
    labels:
      source: goldspan
    annotations:
      summary: The evaluator has been {{ $labels.problem }} for {{ $values.B.Value }} minutes, so its
        alerts may be missing.
      description: 'Silent: no span has arrived; check the collector and the agent''s exporter. Lagging:
        traces wait for the worker, the judge or the monitors.'
