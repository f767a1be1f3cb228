"""People's labels: a queue drawn at random, and what its answers say of a judge."""

import math
import time
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from goldspan_collector.privacy.redaction import redactor_of
from goldspan_collector.store import Store, labels, retention, run_locations, scores, summary
from goldspan_collector.store.client import Row
from goldspan_collector.store.schema.run_tables import LABELS
from goldspan_collector.times import Period, iso
from goldspan_files.config import unknown
from goldspan_stats.agreement import Agreement, Pair, agreement
from goldspan_stats.clustered import group_of
from goldspan_stats.intervals import Estimate
from goldspan_traces import InputError
from goldspan_traces.redaction.redactor import Redaction
from goldspan_traces.run_ids import root_id_of, trace_id_of

JUDGE = "hallucination"


class Label(BaseModel):
    """A person's own answer to a scorer's question: not whether the scorer was right."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    scorer: str = Field(default=JUDGE, max_length=256)
    passed: bool
    author: str | None = Field(default=None, max_length=256)
    comment: str | None = Field(default=None, max_length=10_000)


def add_label(store: Store, run_id: str, label: Label, redaction: Redaction | None = None) -> bool:
    """Stores a label in place of any earlier one. False if there is no such run.

    A label that does not mention the comment keeps the earlier one. Null or "" erases it.
    """
    location = run_locations.resolve(store, [run_id]).get(run_id)
    if not (location and (given := scores.find(store, [location])[location.run_id])):
        return False
    if label.scorer not in given:
        raise InputError(unknown("scorer", label.scorer, list(given)))
    if label.comment:
        comment = redactor_of(store, redaction or Redaction()).text(label.comment)
        label = label.model_copy(update={"comment": comment})
    elif "comment" not in label.model_fields_set:
        standing = labels.of_run(store, location.time_ns, location.run_id)
        kept = next((row["comment"] for row in standing if row["scorer"] == label.scorer), None)
        label = label.model_copy(update={"comment": kept})
    key = _key(location.time_ns, location.run_id, label.scorer)
    store.insert(LABELS, [key | {"written": time.time_ns()} | label.model_dump(exclude={"scorer"})])
    return True


def labels_of(store: Store, run_id: str) -> list[Row] | None:
    """A run's standing labels; None if there is no such run."""
    location = run_locations.resolve(store, [run_id]).get(run_id)
    if location is None:
        return None
    rows = labels.of_run(store, location.time_ns, location.run_id)
    return [{"time": iso(row.pop("written"))} | row for row in rows]


def draw_queue(
    store: Store, scorer: str, size: int, period: Period, filters: Mapping[str, str]
) -> None:
    """Adds `size` judged runs to the queue, or all that are left, half of them the judge's fails.

    A draw takes every ticket under a threshold, which gives each run a known probability. It also
    raises that of the runs queued before: had the earlier draw missed them, this one might not.
    """
    rate = _rate(store, scorer, period, filters)
    if not rate["n"]:
        raise InputError(why_no_verdict(store, scorer, period, filters))
    version = rate["scorer_version"]
    period = retention.with_content(store, period)  # Nobody can label what cannot be read.
    found = labels.candidates(store, scorer, version, period, filters, size + 1)
    queued = [row for row in labels.entries(store, scorer, version, period, filters) if _drawn(row)]
    fails, passes = ([row for row in found if row["judge_passed"] == v] for v in (False, True))
    from_fails = min(len(fails), max(size // 2, size - len(passes)))
    written, rows = time.time_ns(), []
    for passed, line, count in ((False, fails, from_fails), (True, passes, size - from_fails)):
        threshold = line[count]["ticket"] if count < len(line) else math.inf
        for row in line[:count] + [row for row in queued if row["judge_passed"] == passed]:
            probability = min(1.0, threshold / row["judged_chance"])
            if probability > row.get("queue_chance", 0):
                key = _key(row["time_ns"], row["run_id"], scorer)
                rows.append(key | {"written": written, "probability": probability})
    store.insert(LABELS, rows)


def why_no_verdict(store: Store, scorer: str, period: Period, filters: Mapping[str, str]) -> str:
    """Says that there is nothing to draw, why, and what can be labelled in its place."""
    said = [f"There is nothing to draw, since {scorer} has given no verdict on these runs."]
    if reason := labels.usual_reason(store, scorer, period, filters):
        said.append(f"Its usual reason is: {reason.rstrip('.')}.")
    elif scorer == JUDGE:
        said.append("It needs a judge: start the collector with --judge, or configure [judge].")
    rates = summary.rates(store, period, filters)
    if others := sorted(name for name, rate in rates.items() if rate["n"]):
        said.append(f"These scorers have verdicts to label: {', '.join(others)}.")
    return " ".join(said)


def labelled_runs(
    store: Store,
    period: Period,
    filters: Mapping[str, str],
    *,
    scorer: str,
    disagreeing: bool,
    limit: int,
    offset: int,
) -> dict[str, Any]:
    """The standing labels, on the latest runs first. An empty `scorer` stands for all."""
    found = [
        row
        for row in labels.standing(store, scorer, period, filters)
        if not disagreeing or row["scorer_passed"] not in (None, row["passed"])
    ]
    page = found[offset : offset + limit]
    inputs = labels.inputs(store, page)
    for row in page:
        row["time"], row["labelled"] = iso(row.pop("time_ns")), iso(row.pop("labelled_ns"))
        row["trace_id"], row["input"] = trace_id_of(row["id"]), inputs.get(row["id"])
    return {"total": len(found), "labels": page}


def waiting(store: Store, scorer: str, period: Period, filters: Mapping[str, str]) -> list[Row]:
    """The queued runs without a label, in random order, and without the verdict to sway anyone."""
    version = _rate(store, scorer, period, filters)["scorer_version"]
    period = retention.with_content(store, period)
    return [
        {
            "id": row["run_id"],
            "trace_id": trace_id_of(row["run_id"]),
            "time": iso(row["time_ns"]),
            "probability": row["judged_chance"] * row["queue_chance"],
        }
        for row in labels.entries(store, scorer, version, period, filters)
        if _drawn(row) and not row["answered"]
    ]


def report(store: Store, scorer: str, period: Period, filters: Mapping[str, str]) -> dict[str, Any]:
    """The judge against the queue's labels, with picked labels and feedback set apart."""
    rate = _rate(store, scorer, period, filters)
    version = rate["scorer_version"]
    rows = labels.entries(store, scorer, version, period, filters)
    answered = [row for row in rows if _drawn(row) and row["answered"]]
    picked = [row for row in rows if row["person_passed"] is not None and not row["answered"]]
    unanswered = sum(map(_drawn, rows)) - len(answered)
    readable = len(waiting(store, scorer, period, filters)) if unanswered else 0
    figures, covered = Agreement(), None
    if answered:
        # Labels say nothing of traffic that came after the draw, such as an incident's.
        times = [row["time_ns"] for row in rows if _drawn(row)]
        covered = Period(min(times), max(times) + 1)
        rate = _rate(store, scorer, covered, {**filters, "scorer_version": version})
        judged = Estimate(rate["estimate"], rate["low"], rate["high"])
        figures = agreement(judged, [_pair(row) for row in answered])
    return {
        "scorer": scorer,
        "scorer_version": version,
        "labels": len(answered),
        "waiting": readable,
        "expired": max(unanswered - readable, 0),  # Drawn, but their content went before a label.
        "since": covered and iso(covered.since_ns),
        "until": covered and iso(covered.until_ns),
        "judge": {key: rate[key] for key in ("estimate", "low", "high", "n")},
        **asdict(figures),
        "picked": {
            "labels": len(picked),
            "failed": sum(not row["person_passed"] for row in picked),
            "judged": sum(row["judge_passed"] is not None for row in picked),
            "agreed": sum(row["judge_passed"] == row["person_passed"] for row in picked),
        },
        "feedback": labels.feedback(store, period, filters),
    }


def _key(time_ns: int, run_id: str, scorer: str) -> Row:
    ids = {"trace_id": trace_id_of(run_id), "root_id": root_id_of(run_id)}
    return {"time": time_ns, "name": scorer, **ids}


def _rate(store: Store, scorer: str, period: Period, filters: Mapping[str, str]) -> Row:
    if rate := summary.rates(store, period, {**filters, "name": scorer}).get(scorer):
        return rate
    if scorer != JUDGE and (known := list(summary.rates(store, period, filters))):
        raise InputError(unknown("scorer", scorer, known))
    return dict.fromkeys(("estimate", "low", "high")) | {"n": 0, "scorer_version": ""}


def _drawn(row: Row) -> bool:
    """Queued, and holding a verdict of the scorer's current version."""
    return row["queue_chance"] is not None and row["judge_passed"] is not None


def _pair(row: Row) -> Pair:
    return Pair(
        judge_failed=not row["judge_passed"],
        person_failed=not row["person_passed"],
        probability=row["judged_chance"] * row["queue_chance"],
        group=group_of(row["session_id"] or row["run_id"]),
    )
