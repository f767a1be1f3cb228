"""The kinds of ClickHouse that can hold a store, and the settings under which each is right."""

from dataclasses import dataclass
from typing import Literal

Settings = dict[str, int | str]

_EVERYWHERE: Settings = {
    "session_timezone": "UTC",
    "log_queries": 0,  # Queries name users and conversations, and no erasure reaches that log.
    "async_insert": 0,  # We batch by ourselves, and acknowledge only what is written.
    "max_partitions_per_insert_block": 0,  # Marks for a long backlog touch many partitions.
    # Compiling a query to machine code takes up to a second, far more than ours would gain.
    "compile_expressions": 0,
    "compile_aggregate_expressions": 0,
    "compile_sort_description": 0,
}
# Replicas drop a block that equals a recent one, though two equal counts of spans are two counts.
_REPLICATED: Settings = {"insert_deduplicate": 0, "deduplicate_insert": "disable"}


@dataclass(frozen=True, kw_only=True)
class StoreLayout:
    kind: Literal["embedded", "server", "cluster", "cloud"]
    database: str
    cluster: str | None = None
    shards: int = 1  # ClickHouse's own, which have nothing to do with those of the workers.
    replicas: int = 1

    @property
    def on_cluster(self) -> str:
        return f" ON CLUSTER '{self.cluster}'" if self.cluster else ""

    def settings(self) -> Settings:
        """The queue relies on one thing: whoever reads sees every write that was acknowledged."""
        if self.kind == "cloud":
            return _EVERYWHERE | _REPLICATED | {"select_sequential_consistency": 1}
        if self.kind != "cluster":
            return dict(_EVERYWHERE)
        return {
            **_EVERYWHERE,
            **_REPLICATED,
            "distributed_foreground_insert": 1,
            # All of them. With a majority, reads are only right if inserts take turns.
            "insert_quorum": self.replicas if self.replicas > 1 else 0,
            "insert_quorum_timeout": 30_000,
            "skip_unavailable_shards": 0,
            "distributed_product_mode": "global",
            "parallel_distributed_insert_select": 0,  # It would pass over the sharding key.
        }
