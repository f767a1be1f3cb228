"""Reads the spans that the SDK's tests capture or receive."""

import json

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from support.servers.model_server import Loopback


def data(span, name):
    return json.loads(span.attributes[name])


def words(span, side):
    """The text of a span's last input or output message."""
    parts = data(span, f"gen_ai.{side}.messages")[-1]["parts"]
    return "".join(part["content"] for part in parts if part["type"] == "text")


def failed(span):
    return not span.status.is_ok


class Receiver(Loopback):
    """Takes OTLP over HTTP. With `hang` set, it never answers."""

    status = 200
    hang = False
    max_bytes = float("inf")
    poison = None  # A request with these bytes gets 500.

    def __init__(self, port=0):
        super().__init__(port)
        self.accepted = []

    def answer(self, path, body):
        if self.hang:
            self.closing.wait()
        status = 413 if len(body) > self.max_bytes else self.status
        if self.poison and self.poison in body:
            status = 500
        if status == 200:
            self.accepted.append(body)
        return status, "application/x-protobuf", []

    @property
    def raw(self):
        return b"".join(self.accepted)

    @property
    def spans(self):
        """Each span as a dict of its attributes and its resource's, with name and ids."""
        return [
            {
                **{each.key: _value(each.value) for each in resource.resource.attributes},
                **{each.key: _value(each.value) for each in span.attributes},
                "name": span.name,
                "id": span.span_id,
                "parent": span.parent_span_id,
                "span": span,
            }
            for resource in ExportTraceServiceRequest.FromString(self.raw).resource_spans
            for scope in resource.scope_spans
            for span in scope.spans
        ]


def _value(value):
    return getattr(value, value.WhichOneof("value"))
