"""OTLP over gRPC."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from typing import NoReturn, cast

import grpc

from goldspan_collector.access import Access
from goldspan_collector.ingest import backpressure
from goldspan_collector.ingest.ingest import MAX_BODY_BYTES, Ingest
from goldspan_collector.runtime.loops import Pool
from goldspan_collector.store import StoreError
from goldspan_traces import InputError
from goldspan_traces.otlp.codec import Kind

_SERVICES: dict[Kind, str] = {
    "traces": "opentelemetry.proto.collector.trace.v1.TraceService",
    "logs": "opentelemetry.proto.collector.logs.v1.LogsService",
}
# A message's size is known only once it is read whole, so only this many are read at a time.
_READERS = 8
_OPTIONS = [
    ("grpc.max_receive_message_length", MAX_BODY_BYTES),
    ("grpc.so_reuseport", 0),  # Or a busy port is shared, and two programs split the traces.
    ("grpc.http2.bdp_probe", 0),  # Or each call that waits for a reader may buffer megabytes.
]


@contextmanager
def receiving_grpc(ingest: Ingest, address: str, access: Access) -> Iterator[grpc.Server]:
    # The spare threads are for refusals. gRPC's own limit on calls answers with a final status.
    calls = Pool("grpc", ingest.backpressure.limits.requests_in_flight + 4)
    with closing(calls), closing(Pool("grpc reader", _READERS)) as readers:
        handlers = [_handler(ingest, kind, access, readers) for kind in _SERVICES]
        server = grpc.server(cast(ThreadPoolExecutor, calls), handlers, options=_OPTIONS)
        server.add_insecure_port(address)
        server.start()
        try:
            yield server
        finally:
            server.stop(None)


def _handler(ingest: Ingest, kind: Kind, access: Access, readers: Pool) -> grpc.GenericRpcHandler:
    def export(messages: Iterator[bytes], context: grpc.ServicerContext) -> bytes:
        def refuse(reason: str, code: grpc.StatusCode, message: str) -> NoReturn:
            ingest.count_refusal(reason)
            context.abort(code, message)

        authorization = dict(context.invocation_metadata()).get("authorization")
        if not access.may_ingest(str(authorization or "")):
            message = "send `authorization: Bearer KEY`"
            refuse("unauthorized", grpc.StatusCode.UNAUTHENTICATED, message)
        try:
            with ingest.backpressure.admit() as reserve:
                timeout = ingest.backpressure.limits.read_seconds
                body = readers.submit(next, messages, None).result(timeout)
                if body is None:
                    raise InputError("The call ended before its message.")
                reserve(len(body))
                return ingest.receive(body, kind).SerializeToString()
        except InputError as error:
            refuse("undecodable", grpc.StatusCode.INVALID_ARGUMENT, str(error))
        except StoreError:
            message = "the store is unavailable; send it again"
            refuse("unavailable", grpc.StatusCode.UNAVAILABLE, message)
        except backpressure.OverloadedError as error:
            refuse("overloaded", grpc.StatusCode.UNAVAILABLE, str(error))
        except TimeoutError:
            refuse("too_slow", grpc.StatusCode.UNAVAILABLE, backpressure.TOO_SLOW)

    # On the wire a stream of one message is a plain call, but it is read only when we ask. With no
    # deserialiser it stays bytes, for the same lenient decoder that HTTP uses.
    handler: grpc.RpcMethodHandler[bytes, bytes] = grpc.stream_unary_rpc_method_handler(export)
    return grpc.method_handlers_generic_handler(_SERVICES[kind], {"Export": handler})
