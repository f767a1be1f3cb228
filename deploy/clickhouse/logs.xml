<!-- For ClickHouse's config.d folder. By default the server logs every query, and so the ids that
     were erased and the words that were searched for, and its log tables grow without bound. -->
<clickhouse>
    <logger>
        <level>warning</level>
        <size>10M</size>
        <count>3</count>
    </logger>
    <!-- A query that fails is logged at any level, so its text is masked. -->
    <query_masking_rules>
        <rule>
            <name>the text of a failed query</name>
            <regexp>(?s)\(in query: .*</regexp>
            <replace>(in a query that is not logged)</replace>
        </rule>
    </query_masking_rules>
    <aggregated_zookeeper_log remove="remove"/>
    <asynchronous_insert_log remove="remove"/>
    <asynchronous_metric_log remove="remove"/>
    <background_schedule_pool_log remove="remove"/>
    <backup_log remove="remove"/>
    <blob_storage_log remove="remove"/>
    <crash_log remove="remove"/>
    <error_log remove="remove"/>
    <latency_log remove="remove"/>
    <metric_log remove="remove"/>
    <opentelemetry_span_log remove="remove"/>
    <part_log remove="remove"/>
    <processors_profile_log remove="remove"/>
    <query_log remove="remove"/>
    <query_metric_log remove="remove"/>
    <query_thread_log remove="remove"/>
    <query_views_log remove="remove"/>
    <session_log remove="remove"/>
    <text_log remove="remove"/>
    <trace_log remove="remove"/>
    <zookeeper_connection_log remove="remove"/>
</clickhouse>
