"""The counts of dropped spans that the SDK puts on the resource of a later batch."""

from collections.abc import Iterable

from goldspan import attributes
from goldspan_collector.store.client import Row
from goldspan_collector.store.rows import label
from goldspan_traces.otlp.record import Record
from goldspan_traces.otlp.span import read_trace

_MARK = attributes.DROPPED_SPANS.encode()


def drop_reports(records: Iterable[Record]) -> list[Row]:
    """A row of the ingest table for each report."""
    rows = []
    for record in {each.resource: each for each in records if _MARK in each.resource}.values():
        (carrier,) = read_trace([record._replace(signal="span", scope=b"", payload=b"")]).spans
        resource = carrier.resource
        spans, id_ = map(resource.get, (attributes.DROPPED_SPANS, attributes.DROPPED_REPORT_ID))
        if type(spans) is int and 0 < spans < 2**40 and isinstance(id_, str):
            service = label(str(resource.get("service.name", "")) or None)
            rows.append({"dropped": spans, "report_id": id_[:64], "service": service})
    return rows
