"""Failure modes: the list, one of them in depth, and what people decide about them."""

import math
import time
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any, Literal

from goldspan_collector.queries.errors import ConflictError, NotFoundError
from goldspan_collector.store import Store, alerts, failures, queue, runs
from goldspan_collector.store.client import Row
from goldspan_collector.store.failures import ModeState
from goldspan_collector.store.selection import Selection
from goldspan_collector.times import Period, iso
from goldspan_scorers.failures.check import check_name
from goldspan_scorers.failures.examples import features_of, varied
from goldspan_scorers.failures.failure import title_of
from goldspan_stats.failure_modes import concentration

Decision = Literal["open", "resolved", "ignored"]
Mode = dict[str, Any]

EXAMPLES = 5
_CANDIDATES, _CANDIDATES_OF_ONE = 15, 200  # The runs from which examples are chosen.
_TITLE_RUNS = 1000  # A title is the commonest wording of this many of the latest.
_TREND_POINTS = 24
_EVERYTHING = Selection(period=Period())


def list_modes(
    store: Store, chosen: Selection, *, state: str | None = None, limit: int = 1000
) -> list[Mode]:
    """The most frequent first."""
    rows = [row for row in failures.counts(store, chosen) if state in (None, row["state"])][:limit]
    if not rows:
        return []
    candidates = defaultdict(list)
    for run in failures.latest_runs(store, chosen, [row["id"] for row in rows], _CANDIDATES):
        candidates[run["mode"]].append(run)
    return [
        mode | {"examples": _examples(candidates[mode["id"]], EXAMPLES)}
        for mode in _described(store, chosen, rows)
    ]


def describe_mode(store: Store, chosen: Selection, mode_id: str, examples: int = EXAMPLES) -> Mode:
    """One mode, with its trend, its slices and its wordings. A merged id finds what it joined."""
    states = failures.states(store)
    mode_id = _merged(states, mode_id)
    if rows := failures.counts(store, chosen, modes=[mode_id]):
        (mode,) = _described(store, chosen, rows)
    else:
        (mode,) = _described(store, _EVERYTHING, [_ever(store, mode_id)])
        mode |= dict.fromkeys(("runs", "conversations", "users", "estimated_runs"), 0)
        mode |= {"share": None, "recovered": None}
    candidates = failures.latest_runs(store, chosen, [mode_id], max(_CANDIDATES_OF_ONE, examples))
    inputs = runs.inputs(store, [(run["time_ns"], run["run_id"]) for run in candidates])
    # No case can be made of a run whose text has expired, or was never recorded.
    candidates = [run for run in candidates if inputs.get(run["run_id"])] or candidates
    picked = _examples([run | {"input": inputs.get(run["run_id"])} for run in candidates], examples)
    checks = defaultdict(list)
    for run in candidates:
        checks[run["run_id"]].append(run["scorer"] or check_name(run["fingerprint"]))
    recovered_later = None
    if mode["tool"] and mode["recovered"] is not None and mode["kind"] != "unknown_tool":
        recovered = failures.recovered_conversations(store, chosen, mode_id, mode["tool"])
        recovered_later = min(recovered / mode["conversations"], 1)
    return mode | {
        "recovered_in_conversation": recovered_later,
        "examples": picked,
        "checks": checks,
        "trend": trends(store, chosen, [mode_id]).get(mode_id, []),
        "concentrated_in": _slices(store, chosen, rows[0]) if rows else [],
        "wordings": [
            {"text": row["text"], "runs": row["runs"]}
            for row in failures.texts(store, chosen, [mode_id], 8)
        ],
        "merged": sorted(key for key, each in states.items() if each.merged_into == mode_id),
    }


def titles(store: Store, chosen: Selection, modes: Collection[str]) -> dict[str, str]:
    """The titles of those of the modes that were seen among the runs."""
    rows = failures.labels(store, chosen, modes) if modes else []
    return _titles(store, chosen, rows) if rows else {}


def trends(store: Store, chosen: Selection, modes: Collection[str]) -> dict[str, list[Row]]:
    """Each mode's share in equal parts of the time that has runs. It is None where none ran."""
    first_ns, last_ns = failures.time_span(store, chosen)
    step = (last_ns - first_ns) // _TREND_POINTS + 1
    part = f"intDiv(toUnixTimestamp64Nano(time) - {first_ns:d}, {step:d})"
    traffic = failures.traffic(store, chosen, part)
    found = {(r["id"], r["part"]): r for r in failures.counts(store, chosen, by=part, modes=modes)}
    return {
        mode: [
            {
                "time": iso(first_ns + at * step),
                "runs": found.get((mode, at), {}).get("runs", 0),
                "share": found.get((mode, at), {}).get("estimate", 0.0 if at in traffic else None),
            }
            for at in range(_TREND_POINTS if traffic else 0)
        ]
        for mode in modes
    }


def change_mode(
    store: Store,
    mode_id: str,
    *,
    state: Decision | None = None,
    title: str | None = None,
    merge_into: str | None = None,
) -> str:
    """Returns the id that the mode has afterwards. An empty title or `merge_into` undoes one."""
    states = failures.states(store)
    if merge_into is None:
        mode_id = _merged(states, mode_id)
    _ever(store, _merged(states, mode_id))
    changed = states.get(mode_id, ModeState(id=mode_id))
    followers = []
    if merge_into:
        target = _merged(states, merge_into)
        if target == mode_id:
            raise ConflictError("A failure mode cannot be merged into itself.")
        _ever(store, target)
        followers = [each for each in states.values() if each.merged_into == mode_id]
        failures.save_states(store, [replace(e, merged_into=target) for e in (changed, *followers)])
        mode_id, changed = target, states.get(target, ModeState(id=target))
    elif merge_into is not None:
        changed = replace(changed, merged_into="")
    if title is not None:
        changed = replace(changed, name=" ".join(title.split()))
    if state:
        changed = replace(changed, state=state)
    if state == "resolved":
        changed = replace(changed, resolved_ns=time.time_ns())
    if state == "resolved" or (merge_into and changed.state == "resolved"):
        changed = replace(changed, old_versions=failures.versions_so_far(store, mode_id))
    failures.save_states(store, [changed])
    for alert in alerts.listed(store, state="firing", limit=1000):  # So that they follow at once.
        queue.add_for_monitors(store, alert.id, alert.service, alert.environment)
    return mode_id


def _merged(states: dict[str, ModeState], mode_id: str) -> str:
    mode_id = mode_id.strip().lower()
    return (states[mode_id].merged_into if mode_id in states else "") or mode_id


def _ever(store: Store, mode_id: str) -> Row:
    rows = failures.counts(store, _EVERYTHING, modes=[mode_id])
    if not rows:
        raise NotFoundError(
            f"There is no failure mode {mode_id[:40]!r}. `goldspan failures` lists them."
        )
    return rows[0]


def _titles(store: Store, chosen: Selection, rows: Sequence[Row]) -> dict[str, str]:
    found = failures.texts(store, chosen, [row["id"] for row in rows], latest=_TITLE_RUNS)
    texts, named = {row["mode"]: row["text"] for row in found}, failures.judge_names(store)
    return {
        row["id"]: row["given_name"]
        or title_of(
            row["kind"], row["label"], row["tool"], named.get(row["id"]) or texts.get(row["id"])
        )
        for row in rows
    }


def _described(store: Store, chosen: Selection, rows: Sequence[Row]) -> list[Mode]:
    named = _titles(store, chosen, rows)
    if chosen.period.since_ns:
        firsts = failures.first_seen(store, chosen, named)
        rows = [row | firsts.get(row["id"], {}) for row in rows]
    return [
        {
            "id": row["id"],
            "kind": row["kind"],
            "title": named[row["id"]],
            **{key: row[key] for key in ("label", "tool", "scorers", "state")},
            **{key: row[key] for key in ("runs", "conversations", "users")},
            "estimated_runs": round(row["weight"]),
            "share": {key: row[key] for key in ("estimate", "low", "high")},
            "sampled": bool(row["sampled"]),
            "checked": row["checked"],
            "recovered": row["recovered"] / row["retryable"] if row["retryable"] else None,
            "first_seen": iso(row["first_ns"]),
            "first_version": row["first_version"],
            "last_seen": iso(row["last_ns"]),
            "last_version": row["last_version"],
        }
        for row in rows
    ]


def _examples(candidates: Sequence[Row], count: int) -> list[str]:
    facts = ("conversation", "user_id", "version", "intent", "recovered")
    return varied(
        {
            run["run_id"]: features_of(run["text"], run.get("input"), *(run[key] for key in facts))
            for run in candidates
        },
        count,
    )


def _slices(store: Store, chosen: Selection, whole: Row) -> list[Row]:
    """The slices in which the mode is clearly more frequent than elsewhere, the clearest first."""
    found = []
    for row in failures.counts(store, chosen, by=failures.EACH_SLICE, modes=[whole["id"]]):
        dimension, _, value = row["part"].partition("\t")
        if dimension == "model" and whole["kind"] == "model_error":
            continue  # Its label names the model, and only a reply has the model's full name.
        rest = whole["weight"] - row["weight"], whole["traffic"] - row["traffic"]
        unit = whole["weight"] / whole["evidence"]
        if value and (strength := concentration((row["weight"], row["traffic"]), rest, unit)):
            described = {
                "dimension": dimension,
                "value": value,
                "share": {key: row[key] for key in ("estimate", "low", "high")},
                "share_elsewhere": max(rest[0], 0) / rest[1],
                "share_of_mode": min(row["weight"] / whole["weight"], 1),
            }
            found.append((-math.floor(strength * 100), dimension != "version", described))
    return [each[-1] for each in sorted(found, key=lambda each: each[:2])[:3]]
