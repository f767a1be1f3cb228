"""OTLP over gRPC."""

import logging
from concurrent.futures import ThreadPoolExecutor

import grpc

from goldspan_collector.access import Access
from goldspan_collector.ingest import MAX_BODY_BYTES, Ingest, Kind
from goldspan_collector.store import StoreError
from goldspan_traces import InputError

logger = logging.getLogger(__name__)

_SERVICES: dict[Kind, str] = {
    "traces": "opentelemetry.proto.collector.trace.v1.TraceService",
    "logs": "opentelemetry.proto.collector.logs.v1.LogsService",
}


def start_grpc(ingest: Ingest, address: str, access: Access) -> grpc.Server:
    server = grpc.server(
        ThreadPoolExecutor(16, thread_name_prefix="grpc"),
        handlers=[_handler(ingest, kind, access) for kind in _SERVICES],
        # By default gRPC shares a busy port, and the traces would be split between two programs.
        options=[("grpc.max_receive_message_length", MAX_BODY_BYTES), ("grpc.so_reuseport", 0)],
    )
    server.add_insecure_port(address)
    server.start()
    return server


def _handler(ingest: Ingest, kind: Kind, access: Access) -> grpc.GenericRpcHandler:
    def export(body: bytes, context: grpc.ServicerContext) -> bytes:
        authorization = dict(context.invocation_metadata()).get("authorization")
        if not access.may_ingest(str(authorization or "")):
            ingest.count_refusal("unauthorized")
            context.abort(grpc.StatusCode.UNAUTHENTICATED, "send `authorization: Bearer KEY`")
        try:
            return ingest.receive(body, kind).SerializeToString()
        except InputError as error:
            ingest.count_refusal("undecodable")
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error))
        except StoreError as error:
            logger.warning("Asked a sender to try again, since the store failed: %s", error)
            ingest.count_refusal("unavailable")
            context.abort(grpc.StatusCode.UNAVAILABLE, "the store is unavailable; send it again")

    # With no deserialiser the body stays bytes, for the same lenient decoder that HTTP uses.
    handler: grpc.RpcMethodHandler[bytes, bytes] = grpc.unary_unary_rpc_method_handler(export)
    return grpc.method_handlers_generic_handler(_SERVICES[kind], {"Export": handler})
