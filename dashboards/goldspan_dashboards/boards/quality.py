"""How good the answers are, and how far the figures can be trusted."""

from goldspan_dashboards.boards.overview import HALLUCINATIONS
from goldspan_dashboards.panel import (
    HIGH,
    LOST,
    LOW,
    RUN,
    TIME,
    Column,
    Dashboard,
    Panel,
    hidden,
    label,
)
from goldspan_dashboards.rates import IS_FEEDBACK
from goldspan_dashboards.sql import (
    PERIOD,
    PRODUCTION,
    RUNS,
    SCORES,
    SUSPECT_SCORES,
    chosen,
    in_words,
    named,
    rates,
)

_OF_CASES = ("expected_intent", "expected_tools", "forbidden_tools", "golden_output", "rubric")
_PASSING = "1 - r.estimate AS passing, 1 - r.high AS low, 1 - r.low AS high, n, lost_share AS lost"
_SCORER = Column("name", "Scorer")
_FAILING = Column("estimate", "Failure rate", "share")
_EVIDENCE = (LOW, HIGH, Column("n", "Verdicts", "count"), LOST)
_NO_VERDICTS = "No scorer gave a verdict in this period."


def _rates_by(column: str) -> Panel:
    return Panel(
        id=f"rates-by-{column}",
        title=f"Failures by {column}",
        description=f"Each scorer's failure rate for each {column}, the most surely bad first.",
        kind="table",
        empty=_NO_VERDICTS,
        sql=f"""
            SELECT name, slice, estimate, low, high, n, lost_share AS lost
            FROM {rates(slice=named(column))}
            WHERE n > 0 ORDER BY low DESC, name, slice LIMIT 50""",
        columns=(_SCORER, Column("slice", column.capitalize()), _FAILING, *_EVIDENCE),
    )


SCORERS_OVER_TIME = Panel(
    id="scorers-over-time",
    title="Failures over time",
    description="Each scorer's failure rate; a new version of a scorer starts a new line.",
    kind="series",
    points=24,
    empty=_NO_VERDICTS,
    sql=f"""
        SELECT time, if(uniqExact(scorer_version) OVER (PARTITION BY name) > 1,
            concat(name, ' ', scorer_version), toString(name)) AS scorer, estimate
        FROM {rates(time="$__timeInterval(time)")}
        WHERE n > 0 ORDER BY time, scorer""",
    columns=(TIME, label("scorer", "Scorer"), _FAILING),
)

SCORERS = Panel(
    id="scorers",
    title="Scorers",
    description="The share of runs that fail each scorer, corrected for sampling; lost verdicts "
    "are missing because of the run itself, and widen the interval.",
    kind="table",
    width=12,
    empty="No run was scored in this period.",
    sql=f"""
        SELECT name, estimate, low, high, n, lost_share AS lost, missing_share,
            {in_words("method")} AS basis, scorer_version
        FROM {rates()} ORDER BY estimate DESC NULLS LAST, name""",
    columns=(
        *(_SCORER, _FAILING, *_EVIDENCE),
        Column("missing_share", "Missing", "share"),
        Column("basis", "Method"),
        Column("scorer_version", "Scorer version"),
    ),
)

FEEDBACK = Panel(
    id="feedback",
    title="Feedback",
    description="Of the runs with feedback from users or outside evaluators, the share that is "
    "negative; those who answer are no random sample of all runs. What cannot be graded needs a "
    "rule under [feedback] in the configuration.",
    kind="table",
    width=8,
    empty="No run has feedback in this period.",
    sql=f"""
        SELECT name, estimate, low, high, runs AS answered,
            answered / nullIf((SELECT count() FROM {RUNS}), 0) AS covered, lost_share AS lost
        FROM {rates(among=IS_FEEDBACK)} ORDER BY answered DESC, name""",
    columns=(
        Column("name", "Feedback"),
        Column("estimate", "Negative", "share"),
        *(LOW, HIGH),
        Column("answered", "Runs with it", "count"),
        Column("covered", "Of all runs", "share"),
        Column("lost", "Not graded", "share"),
    ),
)

FEEDBACK_VALUES = Panel(
    id="feedback-values",
    title="Feedback by value",
    description="The runs whose latest feedback is each category or whole rating.",
    kind="table",
    width=4,
    empty="No run has a category or a rating in this period.",
    sql=f"""
        SELECT name, given, count() AS answered, concat(name, '=', given) AS part FROM (
            SELECT name, argMax(ifNull(lowerUTF8(label),
                if(value = round(value), toString(assumeNotNull(value)), '')), given_ns) AS given
            FROM feedback WHERE {PRODUCTION} AND (value IS NOT NULL OR label IS NOT NULL)
            GROUP BY name, run_id)
        WHERE given != '' GROUP BY name, given
        ORDER BY name, answered DESC, given LIMIT 12 BY name LIMIT 200""",
    columns=(
        Column("name", "Feedback"),
        Column("given", "Value", link="/runs?feedback={part}"),
        Column("answered", "Runs", "count"),
        hidden("part"),
    ),
)

COVERAGE = Panel(
    id="coverage",
    title="Golden-case coverage",
    description="The share of production runs that resemble a golden case.",
    kind="stat",
    empty="No run matched a golden case. The table [cases] names their file.",
    sql=f"""
        SELECT count(case_id) / count() AS covered, uniqExact(case_id) AS cases
        FROM {RUNS} HAVING count(case_id) > 0""",
    columns=(Column("covered", "Covered", "share"), Column("cases", "Cases matched", "count")),
)

CONVERSATION_SUCCESS = Panel(
    id="conversation-success",
    title="Conversation success",
    description="The share of finished conversations in which the judge finds the user's goal met.",
    kind="stat",
    empty="No verdicts. The table [scorers.conversation_success] turns this scorer on.",
    sql=f"SELECT {_PASSING} FROM {rates(('conversation_success',))} AS r WHERE n > 0",
    columns=(Column("passing", "Successful", "share"), *_EVIDENCE),
)

GOLDEN = Panel(
    id="golden",
    title="Golden-case pass rate",
    description="Of the runs that resemble a golden case, the share that meets each expectation.",
    kind="table",
    empty="No run was held to a golden case in this period.",
    sql=f"SELECT name, {_PASSING} FROM {rates(_OF_CASES)} AS r WHERE n > 0 ORDER BY passing, name",
    columns=(_SCORER, Column("passing", "Pass rate", "share"), *_EVIDENCE),
)

COVERAGE_BY_INTENT = Panel(
    id="uncovered",
    title="Runs that no case covers",
    description="The intents with the most runs unlike every golden case, where new cases help.",
    kind="bars",
    empty="Every run resembles a golden case, or there are no runs.",
    sql=f"""
        SELECT {named("intent")} AS slice, count() AS uncovered
        FROM {RUNS} AND case_id IS NULL GROUP BY slice ORDER BY uncovered DESC, slice LIMIT 10""",
    columns=(label("slice", "Intent"), Column("uncovered", "Runs", "count")),
)

EVALUATIONS = Panel(
    id="evaluations",
    title="Canaries and evaluations",
    description="The latest runs of golden cases that were sent to this collector.",
    kind="table",
    width=12,
    empty="No evaluation was sent to this collector in this period.",
    sql=f"""
        SELECT time, if(canary, 'canary', 'evaluation') AS kind, service, version, agent,
            if(gate_passed, 'passed', 'failed') AS gate,
            passed / nullIf(cases, 0) AS passing, low, high, cases, unscored, cost_usd
        FROM evaluations WHERE {PERIOD} AND {chosen("service", "version")}
        ORDER BY time DESC LIMIT 50""",
    columns=(
        TIME,
        Column("kind", "Kind"),
        Column("service", "Service"),
        Column("version", "Version"),
        Column("agent", "Agent"),
        Column("gate", "Gate"),
        *(Column("passing", "Pass rate", "share"), LOW, HIGH),
        Column("cases", "Cases", "count"),
        Column("unscored", "Unscored", "count"),
        Column("cost_usd", "Cost", "usd"),
    ),
)

AGREEMENT = Panel(
    id="agreement",
    title="Agreement with people",
    description="How often people's labels confirm each verdict, with runs from the random queue "
    "apart from those that someone picked.",
    kind="table",
    empty="Nobody has labelled a judged run of this period.",
    sql=f"""
        SELECT name, scorer_version, if(passed, 'pass', 'fail') AS verdict,
            if(from_queue, 'queue', 'picked') AS source, count() AS labelled,
            countIf(passed = person_passed) AS agreed
        FROM (
            SELECT name, run_id, scorer_version, passed FROM {SCORES} AND status = 'ok'
                AND (time, run_id) IN (SELECT time, run_id FROM labels WHERE {PERIOD})
        ) AS verdicts JOIN (
            SELECT name, run_id, argMax(passed, written) AS person_passed,
                ifNull(maxIf(written, passed IS NOT NULL)
                    > minOrNullIf(written, probability IS NOT NULL), false) AS from_queue
            FROM labels WHERE {PERIOD} GROUP BY name, run_id HAVING person_passed IS NOT NULL
        ) AS people USING (name, run_id)
        GROUP BY name, scorer_version, verdict, source
        ORDER BY name, scorer_version, source DESC, verdict""",
    columns=(
        _SCORER,
        Column("scorer_version", "Scorer version"),
        Column("verdict", "Verdict"),
        Column("source", "Labels from"),
        Column("labelled", "Labels", "count"),
        Column("agreed", "Agree", "count"),
    ),
)

# A verdict is certain. Without one, or for grounding's flag, a guide may know the chance.
_CHANCE_OF_FAILING = """
    if(status = 'ok' AND (name != 'grounding' OR prediction IS NULL), toFloat64(NOT passed),
        if(status = 'skipped' AND cause != 'not_sampled', NULL, prediction))"""

WORST = Panel(
    id="worst",
    title="Worst runs",
    description=(
        "The runs expected to fail the most scorers, by the guide's chance where the judge did "
        "not see them."
    ),
    kind="table",
    empty="No run failed a scorer in this period.",
    sql=f"""
        WITH {_CHANCE_OF_FAILING} AS _chance, status = 'ok' AND NOT passed AS _failed
        SELECT time, run_id,
            arrayStringConcat(arraySort(groupArrayIf(name, _failed)), ', ') AS failed,
            ifNull(sumIf(_chance, name NOT IN ('grounding', 'hallucination')), 0) + coalesce(
                maxIf(_chance, name = 'hallucination'), maxIf(_chance, name = 'grounding'), 0
            ) AS expected_failures,
            avgIf(value, _failed) AS mean_score, any(version) AS release
        FROM {SUSPECT_SCORES} AND run_hash IN (
            SELECT run_hash FROM {SUSPECT_SCORES}
                AND if(status = 'ok' AND NOT passed, 1, {_CHANCE_OF_FAILING}) >= 0.5)
        GROUP BY time, run_id ORDER BY expected_failures DESC, mean_score, time DESC LIMIT 20""",
    columns=(
        TIME,
        RUN,
        Column("failed", "Failed"),
        Column("expected_failures", "Expected failures", "number"),
        Column("mean_score", "Score", "number"),
        Column("release", "Version"),
    ),
)

QUALITY = Dashboard(
    id="quality",
    title="Quality",
    description="How good the answers are, and how far the figures can be trusted.",
    panels=(
        *(HALLUCINATIONS, SCORERS_OVER_TIME),
        SCORERS,
        *(FEEDBACK, FEEDBACK_VALUES),
        *(_rates_by("version"), _rates_by("intent")),
        *(COVERAGE, CONVERSATION_SUCCESS),
        *(GOLDEN, COVERAGE_BY_INTENT),
        EVALUATIONS,
        *(AGREEMENT, WORST),
    ),
)
