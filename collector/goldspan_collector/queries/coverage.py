"""How much of the traffic the golden cases cover, and what the rest asks for."""

import math
from collections.abc import Mapping
from typing import Any

from goldspan_collector.collector import Collector
from goldspan_collector.store import browse
from goldspan_collector.store.client import Row
from goldspan_collector.times import Period
from goldspan_text.clusters import cluster_texts
from goldspan_text.turns import is_request
from goldspan_traces.run_ids import trace_id_of


def coverage(
    collector: Collector, period: Period, filters: Mapping[str, str], limit: int = 20
) -> dict[str, Any]:
    """Every share is one of all runs. With `sampled`, those of the clusters are estimates."""
    by_case = browse.matches(collector.store, period, filters)
    total = sum(by_case.values())
    uncovered = by_case.pop(None, 0)
    one_in = max(math.ceil(uncovered / collector.limits.coverage_runs), 1)
    conversations = browse.uncovered(collector.store, period, filters, one_in)
    weight = uncovered / total / sum(each["runs"] for each in conversations) if conversations else 0
    asking = [(each["runs"], found) for each in conversations if (found := _request(each))]
    clusters: list[Row] = [
        {
            "share": weight * sum(asking[member][0] for member in cluster.members),
            "terms": cluster.terms,
            "examples": [asking[example][1] for example in cluster.examples],
        }
        for cluster in cluster_texts([request["text"] for _, request in asking])
    ]
    clusters.sort(key=lambda cluster: -cluster["share"])
    silent = sum(each["runs"] for each in conversations) - sum(runs for runs, _ in asking)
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
            {"id": case_id, "runs": runs, "share": runs / total if total else None}
            for case_id, runs in by_case.items()
        ],
    }


def _request(conversation: Row) -> Row | None:
    """What a case would be matched to: the first turn that asks for something."""
    turns = (
        {"id": key, "trace_id": trace_id_of(key), "text": text}
        for _, key, text in conversation["turns"]
    )
    return next((turn for turn in turns if is_request(turn["text"])), None)
