"""Sends scores on to another backend, as OpenTelemetry evaluation events, at least once each."""

import logging
import os
import time
from collections.abc import Sequence
from itertools import groupby
from typing import Self

import httpx2
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.logs.v1.logs_pb2 import SEVERITY_NUMBER_INFO
from opentelemetry.util.re import parse_env_headers
from pydantic import Field, model_validator

from goldspan.attributes import RUN_ID
from goldspan_collector.feedback.events import pairs
from goldspan_collector.store import Store, exported
from goldspan_collector.store.client import Row
from goldspan_files.config import Section
from goldspan_traces.otlp.record import EVALUATION_EVENT, SCORER_VERSION

logger = logging.getLogger(__name__)

_BATCH = 1000
_IDLE_SECONDS, _LONGEST_PAUSE_SECONDS = 5, 60
_RUN_WAIT_NS = 60 * 10**9  # A run is stored just after its scores.
_RESOURCE = {
    "service.name": "service",
    "service.version": "version",
    "deployment.environment.name": "environment",
}


class ExportConfig(Section):
    endpoint: str = Field(repr=False)  # OTLP over HTTP, with or without /v1/logs.
    headers_env: str | None = None  # A variable that holds key=value,key=value.
    scorers: tuple[str, ...] = ()  # By default, all.
    explanations: bool = False  # They may quote the conversation.

    @property
    def url(self) -> str:
        return self.endpoint.rstrip("/").removesuffix("/v1/logs") + "/v1/logs"

    @property
    def headers(self) -> dict[str, str]:
        return dict(parse_env_headers(os.environ.get(self.headers_env or "", ""), liberal=True))

    @model_validator(mode="after")
    def _can_be_reached(self) -> Self:
        try:
            parts = httpx2.URL(self.url)
        except httpx2.InvalidURL:
            parts = httpx2.URL()
        if parts.scheme not in ("http", "https") or not parts.host:
            raise ValueError("endpoint is an OTLP/HTTP address such as http://127.0.0.1:4318")
        if self.headers_env and not self.headers:
            raise ValueError(f"the environment variable {self.headers_env} holds no key=value")
        return self


class ScoreExport:
    def __init__(self, store: Store, config: ExportConfig) -> None:
        self._store, self._config = store, config
        self.failures = 0  # In a row.
        exported.begin(store)

    def step(self) -> float:
        found = exported.unsent(self._store, self._config.scorers, _BATCH)
        overdue_ns = time.time_ns() - _RUN_WAIT_NS
        rows = [row for row in found if row["span_id"] is not None or row["stored_ns"] < overdue_ns]
        if not rows:
            return _IDLE_SECONDS
        if fault := self._post(_request(rows, explanations=self._config.explanations)):
            self.failures += 1
            host = httpx2.URL(self._config.url).host
            logger.warning("Will try again to send scores to %s: %s", host, fault)
            return min(2.0 ** min(self.failures, 10), _LONGEST_PAUSE_SECONDS)
        self.failures = 0
        exported.mark_sent(self._store, rows)
        return 0 if len(found) == _BATCH else _IDLE_SECONDS

    def _post(self, body: bytes) -> str:
        """Returns what went wrong, or an empty string."""
        headers = self._config.headers | {"content-type": "application/x-protobuf"}
        try:
            reply = httpx2.post(self._config.url, content=body, headers=headers, timeout=10)
        except httpx2.HTTPError as error:
            return type(error).__name__
        return "" if reply.is_success else f"HTTP {reply.status_code}"


def _request(rows: Sequence[Row], *, explanations: bool) -> bytes:
    def source(row: Row) -> tuple[str, ...]:
        return tuple(row[column] or "" for column in _RESOURCE.values())

    request = ExportLogsServiceRequest()
    for values, own in groupby(sorted(rows, key=source), source):
        resource = request.resource_logs.add()
        named = {key: value or None for key, value in zip(_RESOURCE, values, strict=True)}
        resource.resource.attributes.extend(pairs(named))
        scope = resource.scope_logs.add()
        scope.scope.name = "goldspan"
        for row in own:
            scope.log_records.add(
                event_name=EVALUATION_EVENT,
                time_unix_nano=row["stored_ns"],
                observed_time_unix_nano=row["stored_ns"],
                severity_number=SEVERITY_NUMBER_INFO,
                trace_id=bytes.fromhex(row["trace_id"]),
                span_id=bytes.fromhex(row["span_id"] or ""),
                attributes=pairs(_attributes(row, explanations=explanations)),
            )
    return request.SerializeToString()


def _attributes(row: Row, *, explanations: bool) -> dict[str, str | float | None]:
    scored = row["status"] == "ok"
    return {
        "gen_ai.evaluation.name": row["name"],
        "gen_ai.evaluation.score.value": row["value"] if scored else None,
        "gen_ai.evaluation.score.label": ("pass" if row["passed"] else "fail") if scored else None,
        "gen_ai.evaluation.explanation": (row["reason"] or None) if explanations else None,
        "gen_ai.conversation.id": row["session_id"],
        "error.type": None if scored else row["cause"] or "_OTHER",
        RUN_ID: row["run_id"],
        SCORER_VERSION: row["scorer_version"],
        "goldspan.score.probability": row["probability"],
    }
