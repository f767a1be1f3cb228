"""How much of the traffic the golden cases cover, and what the rest asks for."""

import math
from collections import Counter
from collections.abc import Mapping
from typing import Any

from goldspan_collector.collector import Collector
from goldspan_collector.store import browse
from goldspan_collector.store.client import Row
from goldspan_collector.times import Period
from goldspan_text.clusters import cluster_texts
from goldspan_text.turns import is_request
from goldspan_traces.run_ids import trace_id_of

_EXAMPLE_CHARS = 1000


def coverage(
    collector: Collector, period: Period, filters: Mapping[str, str], limit: int = 20
) -> dict[str, Any]:
    """Every share is one of all runs. With `sampled`, those of the clusters are estimates.

    A run is matched when it arrives. The requests that matched nothing then are tried against
    today's cases, so that a case counts from the moment that it is added.
    """
    by_case = browse.matches(collector.store, period, filters)
    total = sum(by_case.values())
    uncovered = by_case.pop(None, 0)
    one_in = max(math.ceil(uncovered / collector.limits.coverage_runs), 1)
    conversations = browse.uncovered(collector.store, period, filters, one_in)
    in_sample = sum(each["runs"] for each in conversations)
    scale = uncovered / in_sample if conversations else 0
    weight = scale / total if total else 0
    asking, since_covered = _match_again(collector, conversations)
    earlier: dict[str | None, int] = {
        case_id: round(scale * runs) for case_id, runs in since_covered.items()
    }
    uncovered -= round(scale * since_covered.total())
    by_case = dict((Counter(by_case) + Counter(earlier)).most_common())
    clusters: list[Row] = [
        {
            "share": weight * sum(asking[member][0] for member in cluster.members),
            "terms": cluster.terms,
            "examples": [asking[example][1] for example in cluster.examples],
        }
        for cluster in cluster_texts([request["text"] for _, request in asking])
    ]
    clusters.sort(key=lambda cluster: -cluster["share"])
    silent = in_sample - since_covered.total() - sum(runs for runs, _ in asking)
    known = collector.golden.cases if collector.golden else {}
    by_case |= {case_id: 0 for case_id in known if case_id not in by_case}
    return {
        "runs": total,
        "uncovered": uncovered,
        "uncovered_share": uncovered / total if total else None,
        "sampled": one_in > 1,
        "clusters": clusters[:limit],
        "other_share": sum(cluster["share"] for cluster in clusters[limit:]),
        "no_request_share": weight * silent,
        "cases": [
            {
                "id": case_id,
                "runs": runs,
                "share": runs / total if total else None,
                "earlier_runs": earlier.get(case_id, 0),  # Those that came before the case.
            }
            for case_id, runs in by_case.items()
        ],
    }


def _match_again(
    collector: Collector, conversations: list[Row]
) -> tuple[list[tuple[int, Row]], Counter[str]]:
    """The requests that are still uncovered with their runs, and the runs that each case gains."""
    asking = [(each["runs"], *found) for each in conversations if (found := _request(each))]
    texts = [request["text"] for _, _, request in asking]
    matches = collector.golden.nearest(texts) if collector.golden else [None] * len(texts)
    left, gained = [], Counter[str]()
    for (runs, greetings, request), match in zip(asking, matches, strict=True):
        if match:
            gained[match.case.id] += runs - greetings
        else:
            left.append((runs, request | {"text": request["text"][:_EXAMPLE_CHARS]}))
    return left, gained


def _request(conversation: Row) -> tuple[int, Row] | None:
    """What a case would be matched to: the first turn that asks for something, and its place."""
    for place, (_, key, text) in enumerate(conversation["turns"]):
        if is_request(text):
            return place, {"id": key, "trace_id": trace_id_of(key), "text": text}
    return None
