<!-- Grafana's read-only user, for ClickHouse's users.d folder. It changes no other user.
     Nobody can sign in as it until you put the SHA-256 of a password in the place of the zeros. -->
<clickhouse>
    <profiles>
        <grafana>
            <readonly>1</readonly>
            <max_execution_time>60</max_execution_time>
            <!-- Compiling a query to machine code takes longer than a panel would gain. -->
            <compile_expressions>0</compile_expressions>
            <compile_aggregate_expressions>0</compile_aggregate_expressions>
            <compile_sort_description>0</compile_sort_description>
            <!-- On a cluster, for panels that join two tables. -->
            <distributed_product_mode>global</distributed_product_mode>
            <constraints>
                <!-- The plugin sets this on every query. -->
                <max_execution_time><changeable_in_readonly/></max_execution_time>
            </constraints>
        </grafana>
    </profiles>
    <users>
        <!-- A view reads with the rights of whoever asks, so its table is granted too, less its text.
             SQL SECURITY DEFINER would spare that, but then a filter on time reads all history. -->
        <grafana>
            <password_sha256_hex>0000000000000000000000000000000000000000000000000000000000000000</password_sha256_hex>
            <networks><ip>::/0</ip></networks>
            <profile>grafana</profile>
            <grants>
                <query>GRANT SELECT ON goldspan.alerts</query>
                <query>GRANT SELECT ON goldspan.backlog</query>
                <query>GRANT SELECT ON goldspan.evaluations</query>
                <query>GRANT SELECT ON goldspan.failure_states</query>
                <query>GRANT SELECT ON goldspan.feedback</query>
                <query>GRANT SELECT ON goldspan.heartbeats</query>
                <query>GRANT SELECT ON goldspan.ingest</query>
                <query>GRANT SELECT ON goldspan.labels</query>
                <query>GRANT SELECT ON goldspan.left_out</query>
                <query>GRANT SELECT ON goldspan.monitor_readings</query>
                <query>GRANT SELECT ON goldspan.rolled_up_days</query>
                <query>GRANT SELECT ON goldspan.runs</query>
                <query>GRANT SELECT ON goldspan.score_sums</query>
                <query>GRANT SELECT ON goldspan.scores</query>
                <query>GRANT SELECT ON goldspan.shards</query>
                <query>GRANT SELECT ON goldspan.spend</query>
                <query>GRANT SELECT ON goldspan.suspect_scores</query>

                <query>GRANT SELECT ON goldspan.alert_acceptances</query>
                <query>GRANT SELECT ON goldspan.alert_rows</query>
                <query>REVOKE SELECT(findings) ON goldspan.alert_rows</query>
                <query>GRANT SELECT ON goldspan.alert_states</query>
                <query>REVOKE SELECT(findings) ON goldspan.alert_states</query>
                <query>GRANT SELECT ON goldspan.evaluation_rows</query>
                <query>REVOKE SELECT(document, `results.id`, `results.fingerprint`, `results.passed`) ON goldspan.evaluation_rows</query>
                <query>GRANT SELECT ON goldspan.failure_state_rows</query>
                <query>GRANT SELECT ON goldspan.feedback_rows</query>
                <query>REVOKE SELECT(comment) ON goldspan.feedback_rows</query>
                <query>GRANT SELECT ON goldspan.heartbeat_rows</query>
                <query>GRANT SELECT ON goldspan.ingest_rows</query>
                <query>GRANT SELECT ON goldspan.label_rows</query>
                <query>REVOKE SELECT(comment) ON goldspan.label_rows</query>
                <query>GRANT SELECT ON goldspan.monitor_reading_rows</query>
                <query>GRANT SELECT ON goldspan.receipts</query>
                <query>GRANT SELECT ON goldspan.rollup_states</query>
                <query>GRANT SELECT ON goldspan.run_rows</query>
                <query>REVOKE SELECT(input, output, search_words, failure_texts) ON goldspan.run_rows</query>
                <query>GRANT SELECT ON goldspan.score_rows</query>
                <query>REVOKE SELECT(reason, details, features, failure_texts) ON goldspan.score_rows</query>
                <query>GRANT SELECT ON goldspan.spend_rows</query>
                <query>GRANT SELECT ON goldspan.suspect_score_rows</query>
                <query>GRANT SELECT(trace_id, arrived, written, fault, service) ON goldspan.traces</query>

                <!-- The same for each server's own share, which only a cluster has. -->
                <query>GRANT SELECT ON goldspan.evaluations_local</query>
                <query>GRANT SELECT ON goldspan.failure_states_local</query>
                <query>GRANT SELECT ON goldspan.feedback_local</query>
                <query>GRANT SELECT ON goldspan.ingest_local</query>
                <query>GRANT SELECT ON goldspan.labels_local</query>
                <query>GRANT SELECT ON goldspan.runs_local</query>
                <query>GRANT SELECT ON goldspan.scores_local</query>
                <query>GRANT SELECT ON goldspan.spend_local</query>
                <query>GRANT SELECT ON goldspan.alert_acceptances_local</query>
                <query>GRANT SELECT ON goldspan.alert_rows_local</query>
                <query>REVOKE SELECT(findings) ON goldspan.alert_rows_local</query>
                <query>GRANT SELECT ON goldspan.evaluation_rows_local</query>
                <query>REVOKE SELECT(document, `results.id`, `results.fingerprint`, `results.passed`) ON goldspan.evaluation_rows_local</query>
                <query>GRANT SELECT ON goldspan.failure_state_rows_local</query>
                <query>GRANT SELECT ON goldspan.feedback_rows_local</query>
                <query>REVOKE SELECT(comment) ON goldspan.feedback_rows_local</query>
                <query>GRANT SELECT ON goldspan.heartbeat_rows_local</query>
                <query>GRANT SELECT ON goldspan.ingest_rows_local</query>
                <query>GRANT SELECT ON goldspan.label_rows_local</query>
                <query>REVOKE SELECT(comment) ON goldspan.label_rows_local</query>
                <query>GRANT SELECT ON goldspan.monitor_reading_rows_local</query>
                <query>GRANT SELECT ON goldspan.receipts_local</query>
                <query>GRANT SELECT ON goldspan.rollup_states_local</query>
                <query>GRANT SELECT ON goldspan.run_rows_local</query>
                <query>REVOKE SELECT(input, output, search_words, failure_texts) ON goldspan.run_rows_local</query>
                <query>GRANT SELECT ON goldspan.score_rows_local</query>
                <query>REVOKE SELECT(reason, details, features, failure_texts) ON goldspan.score_rows_local</query>
                <query>GRANT SELECT ON goldspan.score_sums_local</query>
                <query>GRANT SELECT ON goldspan.spend_rows_local</query>
                <query>GRANT SELECT ON goldspan.suspect_score_rows_local</query>
                <query>GRANT SELECT(trace_id, arrived, written, fault, service) ON goldspan.traces_local</query>
            </grants>
        </grafana>
    </users>
</clickhouse>
