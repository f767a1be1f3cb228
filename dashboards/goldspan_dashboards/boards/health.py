"""Whether the evaluator itself is working."""

from goldspan_dashboards.panel import TIME, Column, Dashboard, Panel, label
from goldspan_dashboards.sql import PERIOD, RUNS, SCORES, in_words, over_time

_INGEST = f"ingest WHERE {PERIOD}"

SILENT_SECONDS = """(
    SELECT toNullable(greatest(dateDiff('second', time, now()), 0)) FROM ingest
    WHERE accepted > 0 ORDER BY time DESC LIMIT 1)"""

SHARDS = Panel(
    id="shards",
    title="Shards without a worker",
    description="Shares of the traces that no live worker takes, which are kept and wait.",
    kind="stat",
    width=4,
    empty="No collector has run yet.",
    sql="SELECT countIf(NOT worked) AS unworked, count() AS total FROM shards HAVING total > 0",
    columns=(Column("unworked", "Without a worker", "count"), Column("total", "Shards", "count")),
)

PROCESSES = Panel(
    id="processes",
    title="Processes",
    description="Collectors heard from in the last hour, and shards that none of them works; "
    "a worker waits while another has its shard.",
    kind="table",
    width=12,
    empty="No collector has run yet.",
    sql="""
        SELECT * FROM (
            SELECT process, toString(role) AS part,
                if(role = 'receiver', '', concat(toString(shard), '/', toString(shard_count)))
                    AS share,
                multiIf(stopped, 'stopped', NOT live, 'lost',
                    notEmpty(stalled), concat('stalled: ', arrayStringConcat(stalled, ', ')),
                    role != 'receiver' AND NOT works, 'waiting',
                    schedules, 'up, with the monitors', 'up') AS state,
                toNullable(quiet_seconds) AS quiet
            FROM heartbeats WHERE quiet_seconds < 3600
            UNION ALL
            SELECT 'nobody', 'worker', name, 'missing', NULL FROM shards WHERE NOT worked)
        ORDER BY state != 'missing', state IN ('stopped', 'lost'), part, share, quiet LIMIT 100""",
    columns=(
        Column("process", "Process"),
        Column("part", "Role"),
        Column("share", "Shard"),
        Column("state", "State"),
        Column("quiet", "Since its heartbeat", "seconds"),
    ),
)

BACKLOG = Panel(
    id="backlog",
    title="Backlog",
    description="Traces with work to do now, whatever the period and filters, and those put off "
    "until a conversation ends or a judge can be tried again.",
    kind="stat",
    width=4,
    sql="""
        SELECT uniqExactIf(trace_id, NOT deferred) AS pending,
            maxOrNullIf(waited_seconds, NOT deferred) AS longest,
            uniqExactIf(trace_id, deferred) AS later
        FROM backlog""",
    columns=(
        Column("pending", "Pending", "count"),
        Column("longest", "Longest wait", "seconds"),
        Column("later", "Deferred", "count"),
    ),
)

SILENCE = Panel(
    id="silence",
    title="Since the last span",
    description="How long ago any receiver last took a span or log record.",
    kind="stat",
    width=4,
    empty="Nothing has arrived yet.",
    sql=f"SELECT {SILENT_SECONDS} AS silent WHERE silent IS NOT NULL",
    columns=(Column("silent", "Silent for", "seconds"),),
)

INGEST = Panel(
    id="ingest",
    title="Ingest",
    description="Spans and log records taken and rejected by all receivers, by time of arrival.",
    kind="series",
    stacked=True,
    empty="Nothing arrived in this period.",
    sql=over_time("sum(accepted) AS taken, sum(rejected) AS invalid", _INGEST),
    columns=(TIME, Column("taken", "Accepted", "count"), Column("invalid", "Rejected", "count")),
)

DELAY = Panel(
    id="delay",
    title="From arrival to run",
    description="How long traces waited to become runs, which rises with a backlog.",
    kind="series",
    sql=over_time(
        ", ".join(
            f"quantileExact(0.{p})(written / 1e9 - toFloat64(arrived)) AS p{p}" for p in (50, 95)
        ),
        RUNS,
    ),
    columns=(TIME, Column("p50", "p50", "seconds"), Column("p95", "p95", "seconds")),
)

REFUSED = Panel(
    id="refused",
    title="Refused",
    description="Whole requests and single spans that the receivers turned down, by reason.",
    kind="table",
    empty="Nothing was refused in this period.",
    sql=f"""
        SELECT {in_words("reason")} AS why, sum(refused_requests) AS requests,
            sum(rejected) AS spans, max(time) AS last
        FROM {_INGEST} AND refused_requests + rejected > 0 GROUP BY reason ORDER BY last DESC""",
    columns=(
        Column("why", "Reason"),
        Column("requests", "Requests", "count"),
        Column("spans", "Spans", "count"),
        Column("last", "Last seen", "time"),
    ),
)

DROPPED = Panel(
    id="dropped",
    title="Dropped by senders",
    description=(
        "Spans that goldspan's SDK gave up, because its queue was full or a request was refused "
        "for good. They are missing from every figure. Other exporters do not report this."
    ),
    kind="table",
    empty="No sender reported a dropped span in this period.",
    sql=f"""
        SELECT service, sum(reported) AS spans, max(arrived) AS last
        FROM (
            SELECT service, max(dropped) AS reported, min(time) AS arrived
            FROM {_INGEST} AND dropped > 0 GROUP BY service, report_id)
        GROUP BY service ORDER BY spans DESC""",
    columns=(
        Column("service", "Service"),
        Column("spans", "Dropped spans", "count"),
        Column("last", "Last reported", "time"),
    ),
)

OUTCOMES = Panel(
    id="outcomes",
    title="Scores by outcome",
    description="Scores that have a verdict, were skipped, failed or still wait.",
    width=12,
    kind="series",
    stacked=True,
    sql=over_time("toString(status) AS outcome, count() AS scored", SCORES, by="outcome"),
    columns=(TIME, label("outcome", "Outcome"), Column("scored", "Scores", "count")),
)

WITHOUT_VERDICT = Panel(
    id="without-verdict",
    title="Scores without a verdict",
    description="Why scores were skipped or failed, errors first, each with its latest example.",
    kind="table",
    width=12,
    empty="Every score in this period has a verdict.",
    sql=f"""
        WITH assumeNotNull((
            SELECT groupArray((name, outcome, cause, scored, last, run)) FROM (
                SELECT toString(name) AS name, toString(status) AS outcome, cause,
                    count() AS scored, max(time) AS last, argMax(run_hash, time) AS run
                FROM (SELECT * FROM {SCORES} AND status != 'ok') AS s
                GROUP BY s.name, status, cause))) AS found
        SELECT one.1 AS name, one.2 AS outcome, {in_words("one.3")} AS why, one.4 AS scored, example
        FROM (SELECT arrayJoin(found) AS one) AS causes LEFT JOIN (
            SELECT run_hash, any(run_id) AS example FROM scores
            WHERE time IN (SELECT arrayJoin(found).5) GROUP BY run_hash
        ) AS examples ON one.6 = run_hash
        ORDER BY outcome = 'error' DESC, scored DESC, name, why LIMIT 100""",
    columns=(
        Column("name", "Scorer"),
        Column("outcome", "Outcome"),
        Column("why", "Cause"),
        Column("scored", "Scores", "count"),
        Column("example", "Example", link="/runs/{example}"),
    ),
)

HEALTH = Dashboard(
    id="health",
    title="Evaluator health",
    description="Whether the evaluator itself is working.",
    panels=(
        BACKLOG,
        SILENCE,
        SHARDS,
        PROCESSES,
        INGEST,
        DELAY,
        REFUSED,
        DROPPED,
        OUTCOMES,
        WITHOUT_VERDICT,
    ),
)
