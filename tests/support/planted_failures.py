"""Simulated services with planted failure modes, written straight into a store.

Conversations have three turns. Every other mode clusters in conversations. The judge sees about a
tenth of the runs, guided by a flag that knows only some of its modes, and a tenth of its verdicts
are lost to an outage.
"""

from collections import defaultdict

from goldspan_collector.store import failures
from goldspan_collector.store.selection import Selection
from goldspan_collector.times import Period

# Each mode's true share, and whether only the judge sees it.
MODES = {
    "a": (0.10, False),
    "b": (0.07, True),
    "c": (0.05, False),
    "d": (0.035, True),
    "e": (0.025, True),
    "f": (0.012, False),
    "g": (0.008, True),
    "h": (0.005, False),
    "i": (0.005, True),
}
TOP_FIVE = set("abcde")


def plant(store, services, runs, seed=0):
    def uniform(of, salt):
        return f"cityHash64({of}, '{salt}', {seed}) / 18446744073709551616"

    def found(judged):
        tests = [
            f"{uniform('intDiv(number, 3)', name)} < {share / 0.6} "
            f"AND {uniform('number', name * 2)} < 0.6"
            if at % 2 == 0
            else f"{uniform('number', name)} < {share}"
            for at, (name, (share, _)) in enumerate(MODES.items())
        ]
        own = [
            f"if({t}, '{n}', '')"
            for t, n in zip(tests, MODES, strict=True)
            if MODES[n][1] == judged
        ]
        return f"arrayFilter(name -> name != '', [{', '.join(own)}])"

    def insert(table, **columns):
        columns |= {
            "time": "toDateTime64(1790000000 + number / 1000, 9)",
            "trace_id": "toString(number)",
            "session_id": "toString(intDiv(number, 3))",
            "service": f"toString(intDiv(number, {runs}))",
            "origin": "'production'",
            **dict.fromkeys(
                ("failure_ids", "failure_kinds", "failure_tools", "failure_labels"), "seen"
            ),
            "failure_recovered": "arrayMap(name -> false, seen)",
        }
        aliases = columns.pop("aliases")
        store.execute(
            f"""INSERT INTO {table} ({", ".join(columns)}) WITH {aliases}
            SELECT {", ".join(columns.values())} FROM numbers({services * runs})"""
        )

    insert("run_rows", aliases=f"{found(False)} AS seen", failures_known="true")
    insert(
        "score_rows",
        aliases=f"""{found(True)} AS truth,
            {uniform("number", "flag")} < if(hasAny(truth, ['b', 'e', 'i']), 0.6, 0.1) AS flagged,
            if(flagged, 0.35, 0.055) AS chance, {uniform("number", "draw")} < chance AS is_drawn,
            is_drawn AND {uniform("number", "outage")} > 0.1 AS judged,
            arrayFilter(name -> judged, truth) AS seen""",
        name="'judge'",
        probability="chance",
        drawn="is_drawn",
        status="multiIf(judged, 'ok', is_drawn, 'error', 'skipped')",
        cause="if(is_drawn AND NOT judged, 'unavailable', NULL)",
    )


def measure(store):
    """Each service's modes, the most frequent first, by the collector's own query."""
    by_service = defaultdict(list)
    for row in failures.counts(
        store, Selection(period=Period()), by="toString(assumeNotNull(service))"
    ):
        by_service[row["part"]].append(row)
    return list(by_service.values())


def covers(row):
    return row["low"] <= MODES[row["id"]][0] <= row["high"]
