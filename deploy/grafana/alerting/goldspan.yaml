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
          arrayStringConcat(monitors, ', ') AS findings,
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
      summary: '{{ $labels.findings }} changed in {{ $labels.service_name }}. Likeliest culprit: {{ $labels.culprit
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
          WITH (
          SELECT if(countIf(live) = 0, minOrNull(quiet_seconds), NULL) FROM heartbeats
          WHERE role != 'worker') AS down_seconds
          SELECT problem, toFloat64(greatest(assumeNotNull(intDiv(seconds, 60)), 1)) AS minutes FROM (
          SELECT 'down' AS problem, down_seconds AS seconds, 0 AS limit_minutes
          UNION ALL
          SELECT 'silent', toFloat64((
          SELECT toNullable(greatest(dateDiff('second', time, now()), 0)) FROM ingest
          WHERE accepted > 0 ORDER BY time DESC LIMIT 1)), 30 WHERE down_seconds IS NULL
          UNION ALL
          SELECT concat('without a worker for shard ', name), 60, 0 FROM shards
          WHERE NOT worked AND down_seconds IS NULL
          UNION ALL
          SELECT 'stalled', 60, 0 FROM heartbeats WHERE live AND notEmpty(stalled) LIMIT 1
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
      summary: The evaluator has been {{ $labels.problem }} for at least {{ $values.B.Value }} min, so
        its alerts may be missing.
      description: 'Down: no receiver writes heartbeats. Silent: the collector is up, but no span has
        arrived; check the agent''s exporter. Without a worker: start one for that shard. Stalled: restart
        the process that the health dashboard names. Lagging: traces wait for the worker, the judge or
        the monitors.'
