"""Small builders of OTLP requests.

root = agent("Where is order 7?", "It has shipped.")
body = request(root, chat(parent=root, tokens=(40, 5))).SerializeToString()
"""

import itertools
import json

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from goldspan_traces.assembly.assemble import assemble, assemble_runs
from goldspan_traces.otlp import codec
from goldspan_traces.otlp.span import read_trace
from goldspan_traces.prices import Prices

EPOCH_NS = 1_790_000_000 * 10**9  # September 2026. `start` and `end` are seconds from then.
TRACE_ID = "0af7651916cd43dd8448eb211c80319c"
_ids = itertools.count(1)


def any_value(value):
    if isinstance(value, dict):
        return AnyValue(kvlist_value={"values": key_values(value)})
    if isinstance(value, (list, tuple)):
        return AnyValue(array_value={"values": [any_value(item) for item in value]})
    if value is None:
        return AnyValue()
    kind = {bool: "bool", int: "int", float: "double", str: "string", bytes: "bytes"}[type(value)]
    return AnyValue(**{f"{kind}_value": value})


def key_values(attributes):
    return [KeyValue(key=key, value=any_value(value)) for key, value in (attributes or {}).items()]


def span(
    name="work",
    attributes=None,
    *,
    parent=None,
    trace_id=None,
    start=0.0,
    end=None,
    error=False,
    events=(),
    epoch_ns=EPOCH_NS,
    **fields,
):
    """`parent` is a span, whose trace this one joins, or an id. Events are (name, attributes)."""
    if isinstance(parent, Span):
        trace_id, parent = trace_id or parent.trace_id.hex(), parent.span_id
    start_ns = epoch_ns + round(start * 1e9)
    return Span(
        trace_id=bytes.fromhex(trace_id or TRACE_ID),
        span_id=fields.pop("span_id", None) or next(_ids).to_bytes(8),
        parent_span_id=parent or b"",
        name=name,
        start_time_unix_nano=start_ns,
        end_time_unix_nano=start_ns + 10**9 if end is None else epoch_ns + round(end * 1e9),
        attributes=key_values(attributes),
        events=[
            Span.Event(name=event, time_unix_nano=start_ns, attributes=key_values(values))
            for event, values in events
        ],
        status=Status(code=Status.STATUS_CODE_ERROR if error else Status.STATUS_CODE_UNSET),
        **fields,
    )


def _content(question, answer):
    """Text becomes one message; a list is taken as the messages themselves."""
    content = {}
    for side, role, value in (("input", "user", question), ("output", "assistant", answer)):
        if isinstance(value, str):
            value = [{"role": role, "parts": [{"type": "text", "content": value}]}]
        if value is not None:
            content[f"gen_ai.{side}.messages"] = json.dumps(value)
    return content


def agent(question=None, answer=None, *, name="support", attributes=None, **options):
    own = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name}
    own |= _content(question, answer)
    return span(f"invoke_agent {name}", own | (attributes or {}), **options)


def chat(
    question=None, answer=None, *, model="claude-haiku-4-5", tokens=None, attributes=None, **options
):
    """`tokens` is (input, output)."""
    own = {"gen_ai.operation.name": "chat", "gen_ai.request.model": model}
    own |= _content(question, answer)
    if tokens:
        own |= {"gen_ai.usage.input_tokens": tokens[0], "gen_ai.usage.output_tokens": tokens[1]}
    return span(f"chat {model}", own | (attributes or {}), **options)


def tool(name, arguments=None, result=None, *, attributes=None, **options):
    own = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name}
    for key, value in (("arguments", arguments), ("result", result)):
        if value is not None:
            own[f"gen_ai.tool.call.{key}"] = json.dumps(value)
    return span(f"execute_tool {name}", own | (attributes or {}), **options)


def retrieval(*passages, **options):
    documents = [{"id": f"doc-{n}", "content": passage} for n, passage in enumerate(passages)]
    own = {
        "gen_ai.operation.name": "retrieval",
        "gen_ai.retrieval.documents": json.dumps(documents),
    }
    return span("retrieval", own, **options)


def log(name, body=None, attributes=None, *, parent, at=0.0):
    return LogRecord(
        trace_id=parent.trace_id,
        span_id=parent.span_id,
        event_name=name,
        time_unix_nano=parent.start_time_unix_nano + round(at * 1e9),
        body=any_value(body),
        attributes=key_values(attributes),
    )


def request(*items, resource=None, scope="tests"):
    """An export request of spans, or of log records."""
    logs = bool(items) and isinstance(items[0], LogRecord)
    message = ExportLogsServiceRequest() if logs else ExportTraceServiceRequest()
    outer = (message.resource_logs if logs else message.resource_spans).add()
    outer.resource.attributes.extend(key_values({"service.name": "support"} | (resource or {})))
    inner = (outer.scope_logs if logs else outer.scope_spans).add()
    inner.scope.name = scope
    (inner.log_records if logs else inner.spans).extend(items)
    return message


def records(*items, **options):
    """The records that a collector makes of these spans and log records."""
    result = []
    for kind, item_type in (("traces", Span), ("logs", LogRecord)):
        if chosen := [item for item in items if isinstance(item, item_type)]:
            body = request(*chosen, **options).SerializeToString()
            result += codec.decode(body, kind=kind, json=False).records
    return result


def json_lines(*items, **options):
    """The same as OTLP/JSON: the text of a trace file or, with spans alone, a request's body."""
    return "".join(f"{line}\n" for line in codec.encode_json(records(*items, **options)))


def run_of(*items, **options):
    """The Run that these spans and log records of one trace make, at the listed prices."""
    return assemble(read_trace(records(*items, **options)), Prices())


def runs_of(*services):
    """The runs of one trace. Each argument is a list of records, as `records` gives them."""
    return assemble_runs(read_trace(itertools.chain(*services)), Prices())
