"""The collector's size limits and timings that are not settings. Tests pass smaller ones."""

from dataclasses import dataclass

_MIB = 2**20


@dataclass(frozen=True, kw_only=True)
class Limits:
    # Receiving
    bytes_in_flight: int = 128 * _MIB  # Two requests of the largest size.
    requests_in_flight: int = 512
    read_seconds: float = 30  # For a body to arrive, so that a stalled sender frees its slot.
    commit_seconds: float = 0.18  # How long concurrent requests are gathered for one insert.

    # Assembling. The first three limit one run, or a trace whose runs cannot be read apart.
    trace_spans: int = 50_000  # Log records count too.
    trace_bytes: int = 256 * _MIB  # A message that its model calls repeat counts once.
    trace_bytes_sent: int = 8192 * _MIB  # Every repeat counts. It limits the time to read them.
    open_trace_seconds: float = 3600  # A trace that never goes quiet is assembled this often.
    idle_worker_seconds: float = 5  # The longest pause of a worker that has nothing to do.

    # Cardinality, for each worker and UTC day. A custom dimension may well be a customer or a shop.
    dimension_values: int = 1_000
    custom_dimension_values: int = 10_000
    custom_dimensions: int = 100

    # Judging
    judge_retry_seconds: tuple[float, ...] = (5, 30, 300, 1800)  # After the client's own retries.
    rescore_hold_seconds: float = 60  # A queued run waits this long for its score row to be stored.

    # Retention and erasure
    first_expiry_seconds: float = 60  # After the start, which is busy enough.
    erasure_poll_seconds: float = 2  # Any process may ask for an erasure.
    erasure_watch_seconds: float = 3600  # Late spans of an erased trace are removed for this long.

    # Monitoring
    evaluation_rounds: int = 200  # The rounds of a scheduled evaluation that are compared.

    # Queries
    page_runs: int = 200  # Runs that an export or a rescore holds in memory at once.
    coverage_runs: int = 2000  # Under the most that are clustered, so a large sample is used whole.
    probe_seconds: float = 5  # For /health and /metrics: half of what Prometheus gives a scrape.
    metrics_services: int = 200  # The others share the label "(other)".
    metrics_scorers: int = 50  # For each service.
    doctor_seconds: float = 25

    # The process. The last two add up to less than the 30 seconds that Kubernetes waits to kill.
    retry_seconds: float = 2  # The pause of a background loop after a failure.
    drain_seconds: int = 5  # At a stop, for the requests under way.
    finish_seconds: float = 15  # Then for the batches that are being processed.

    @property
    def trace_too_large(self) -> str:
        """The reason that is stored with a trace past its limits."""
        return (
            f"it has over {self.trace_spans:,} spans, {self.trace_bytes >> 20} MiB of distinct "
            f"content, or {self.trace_bytes_sent >> 30} GiB in all"
        )
