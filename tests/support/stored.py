"""Runs and scores written straight into a store, for tests of figures over many runs."""

import numpy as np

from goldspan_collector.store.schema.run_tables import RUNS, SCORES
from goldspan_collector.store.schema.trace_tables import RUN_LOCATIONS
from support.otlp import EPOCH_NS


def trace_id(number):
    return f"{number + 1:032x}"


def _write(store, table, n, first, columns):
    """A column is one value for all rows, or one for each. NaN is NULL. Runs are a second apart."""
    numbers = range(first, first + n)
    columns = {
        "time": [EPOCH_NS + number * 10**9 for number in numbers],
        "trace_id": [trace_id(number) for number in numbers],
        **columns,
    }
    for name, values in columns.items():
        values = values.tolist() if isinstance(values, np.ndarray) else values
        values = values if isinstance(values, list) else [values] * n
        columns[name] = [None if value != value else value for value in values]
    store.insert_columns(table, columns)


_PRODUCTION = {"origin": "production", "service": "support", "upstream_rate": 1.0}


def write_runs(store, n, first=0, **columns):
    _write(store, RUNS, n, first, _PRODUCTION | columns)


def write_scores(store, sample, first=0, **columns):
    """The rows of a `Sample`, as scores of `hallucination` unless `name` says otherwise."""
    judged = ~np.isnan(sample.failed)
    outage = sample.drawn & ~judged & ~sample.skipped
    own = {
        "name": "hallucination",
        "scorer_version": "1",
        "arrived": EPOCH_NS,
        "status": np.select([judged, sample.skipped | ~sample.drawn], ["ok", "skipped"], "error"),
        "cause": np.where(sample.lost, "cut_reply", np.where(outage, "unavailable", None)),
        "passed": np.where(judged, sample.failed == 0, None),
        "probability": sample.probability,
        "drawn": sample.drawn,
        "prediction": sample.prediction,
    }
    _write(store, SCORES, len(judged), first, _PRODUCTION | own | columns)
    _write(store, RUN_LOCATIONS, len(judged), first, {})
