"""Says what the figures of a period leave out, and what would fill each gap."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from goldspan_collector.collector import Collector
from goldspan_collector.pipeline import advice
from goldspan_collector.queries.lookup import look_up
from goldspan_collector.store import Store, failures, gaps
from goldspan_collector.store.client import Row
from goldspan_collector.store.selection import Selection
from goldspan_collector.times import Period, iso
from goldspan_text.quantities import counted

NoticeKind = Literal[
    "left_out",
    "no_runs",
    "only_logs",
    "truncated",
    "no_text",
    "no_usage",
    "no_model_calls",
    "no_price",
    "no_failure_modes",
]

_MAX_EXAMPLES = 10  # Runs that are read to learn their libraries. The rest get general advice.
# The shares of a service's runs from which a gap is its setup, and not the odd run.
_WITHOUT_TEXT = 0.5
_WITHOUT_ANSWER = 0.9
_WITHOUT_USAGE = 0.05


@dataclass(frozen=True)
class Notice:
    kind: NoticeKind
    service: str | None
    count: int  # Traces for "left_out" and "no_runs", records for "only_logs", else runs.
    message: str
    example: str | None = None  # A run's id.


def notices(
    collector: Collector, period: Period, arrival: Period, filters: Mapping[str, str]
) -> list[Notice]:
    """Runs are chosen by `period`. A trace without a run has no time but its `arrival`."""
    store, service = collector.store, filters.get("service")
    found = [
        _left_out(row, collector.limits.trace_too_large)
        for row in gaps.left_out(store, arrival, service)
    ]
    wait = collector.config.runs.orphan_seconds
    found += [_no_runs(row) for row in gaps.without_runs(store, arrival, service, wait)]
    found += [_only_logs(row) for row in gaps.only_logs(store, arrival, service, wait)]
    services = gaps.by_service(store, period, filters)
    examples = [row["no_text_example"] for row in services if _lacks_text(row)]
    examples += [row["no_usage_example"] for row in services if _lacks_usage(row)]
    runs = look_up(store, collector.prices, examples[:_MAX_EXAMPLES]) if examples else {}

    def scopes(run_id: str) -> list[str]:
        spans = runs[run_id].spans if run_id in runs else None
        return list(dict.fromkeys(span.scope for span in spans.spans)) if spans else []

    found += [notice for row in services for notice in _of_runs(row, scopes)]
    return found + without_failure_modes(store, Selection(period=period, filters=filters))


def without_failure_modes(store: Store, chosen: Selection) -> list[Notice]:
    """A notice if any of the runs were stored by version 0.1, which did not group failures."""
    found = failures.ungrouped(store, chosen)
    if not found["runs"]:
        return []
    until = iso(found["last_ns"] // 10**9 * 10**9 + 10**9)
    message = (
        f"Failure modes leave out the {counted(found['runs'], 'run')} that version 0.1 stored, up "
        f"to {until}. To group those, run `goldspan export --until {until} --out old.jsonl` and "
        "`goldspan failures old.jsonl`."
    )
    return [Notice("no_failure_modes", None, found["runs"], message)]


def _left_out(row: Row, too_large: str) -> Notice:
    cause, remedy = f"reading failed with {row['fault']}", "The collector's log has the error."
    if row["fault"] == too_large:
        cause, remedy = too_large, "Start a trace for each turn or job."
    message = (
        f"{advice.name_of(row['service'])} has {counted(row['traces'], 'trace')} left out of the "
        f"totals, such as {row['example']}: {cause}. {remedy}"
    )
    return Notice("left_out", row["service"], row["traces"], message)


def _no_runs(row: Row) -> Notice:
    message = (
        f"{advice.name_of(row['service'])} sent {counted(row['traces'], 'trace')}, with spans such "
        f"as {row['sample']}, but none became a run. {advice.FOR_NO_RUNS}"
    )
    return Notice("no_runs", row["service"], row["traces"], message)


def _only_logs(row: Row) -> Notice:
    message = (
        f"{advice.name_of(row['service'])} sent {counted(row['records'], 'log record')} without a "
        f"trace id, and has no run. Such records are not stored. {advice.FOR_ONLY_LOGS}"
    )
    return Notice("only_logs", row["service"], row["records"], message)


def _of_runs(row: Row, scopes: Callable[[str], list[str]]) -> Iterator[Notice]:
    def notice(kind: NoticeKind, count: int, text: str, example: str | None) -> Notice:
        share = f"{count:,} of its {counted(row['total'], 'run')}"
        share = counted(count, "run") if count == row["total"] else share
        message = f"{advice.name_of(row['service'])} sent {share} {text}"
        return Notice(kind, row["service"], count, message, example)

    if row["cut"]:
        totals = (
            f"Tokens and cost are incomplete for {row['cut_usage']:,} of them, and scorers"
            if row["cut_usage"]
            else "Scorers"
        )
        text = f"with incomplete spans (truncated). {totals} skip what they cannot see."
        text += f" {advice.for_truncation(row['limits'])}"
        yield notice("truncated", row["cut"], text, row["cut_example"])
    if _lacks_text(row):
        libraries = scopes(row["no_text_example"])
        missing = "text" if row["no_text"] == row["no_answer"] else "the answer's text"
        text = f"without {missing}{_from(libraries)}, so no answer can be scored there."
        text += f" {advice.for_no_text(libraries)}"
        yield notice("no_text", row["no_answer"], text, row["no_text_example"])
    if _lacks_usage(row):
        libraries = scopes(row["no_usage_example"])
        text = f"without token counts{_from(libraries)}, so usage and cost are incomplete."
        text += f" {advice.for_no_usage(libraries)}"
        yield notice("no_usage", row["no_usage"], text, row["no_usage_example"])
    if row["ended_well"] and not row["made"]:
        text = f"without a model call, so usage and cost are unknown. {advice.FOR_NO_MODEL_CALLS}"
        yield notice("no_model_calls", row["total"], text, row["example"])
    if models := sorted(filter(None, row["models"])):
        text = (
            f"with calls that have no price ({', '.join(models)}), so the cost is incomplete. Add "
            "them under [prices] in the configuration, and run "
            "`goldspan reprice` to apply the prices to stored runs."
        )
        yield notice("no_price", row["no_price"], text, None)


def _lacks_text(row: Row) -> bool:
    runs = max(row["ended_well"], 1)
    return bool(
        row["no_text"] / runs >= _WITHOUT_TEXT or row["no_answer"] / runs >= _WITHOUT_ANSWER
    )


def _lacks_usage(row: Row) -> bool:
    return bool(row["no_usage"] / max(row["ended_well"], 1) >= _WITHOUT_USAGE)


def _from(libraries: list[str]) -> str:
    named = [name[:100] for name in libraries if name][:3]
    return f" (traced by {', '.join(named)})" if named else ""
