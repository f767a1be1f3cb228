"""ClickHouse: the only state, store and work queue alike. All of the collector's SQL is here."""

from goldspan_collector.store.client import Store, StoreError

__all__ = ["Store", "StoreError"]
