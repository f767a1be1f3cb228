"""What the agent's traffic amounts to, and what evaluating it costs."""

from dataclasses import asdict
from typing import Any

from fastapi import APIRouter

from goldspan_collector.http.dependencies import CollectorDep, FiltersDep, PeriodDep
from goldspan_collector.queries.doctor import spent_today
from goldspan_collector.store import sampling
from goldspan_collector.store.queue import Shard

router = APIRouter(prefix="/api")


@router.get("/usage")
def get_usage(collector: CollectorDep, period: PeriodDep, filters: FiltersDep) -> dict[str, Any]:
    """Traffic scaled up for upstream sampling, and the judge's spend (which takes no filter)."""
    store = collector.store
    spend = sampling.spend(store, period, Shard())
    return {
        "traffic": sampling.traffic(store, period, filters),
        "evaluator": {
            "cost_usd": sum(each.cost_usd for each in spend.values()),
            "scorers": {name: asdict(each) for name, each in sorted(spend.items())},
            "today_usd": spent_today(store),
            "daily_budget_usd": collector.config.sampling.daily_budget_usd,
        },
    }
