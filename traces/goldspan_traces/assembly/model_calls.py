"""Counts each request to a model once, however many spans record it or repeat its usage."""

from dataclasses import astuple, dataclass, field, replace
from itertools import islice
from typing import Any

from goldspan.attributes import KIND
from goldspan_traces.assembly.dropped_messages import recover_messages
from goldspan_traces.assembly.failures import error_message, error_type
from goldspan_traces.assembly.messages import KnownMessages, call_messages
from goldspan_traces.assembly.tool_definitions import tool_definitions
from goldspan_traces.assembly.tree import MODEL_KINDS, Node
from goldspan_traces.dialects.billing import (
    NO_BILLING,
    from_attributes,
    from_response,
    merge_billing,
)
from goldspan_traces.dialects.usage import NO_USAGE, add_usage, make_usage, usage_in_messages
from goldspan_traces.prices import Prices
from goldspan_traces.run import Billing, Message, ModelCall, Usage
from goldspan_traces.values import first, label, mapping, parsed

_CANDIDATES = 16  # How many earlier calls with the same figures one call is compared with.
OUTPUT_SLACK = 8  # Tokens.
_LOST_USAGE = ("lost", None)  # The key of the calls whose spans dropped their counts.
_MAX_ANCESTORS = 32  # How far up a call without a model looks for its name.
_STOP_KEYS = ("finish_reason", "finishReason", "stop_reason", "stopReason")
_SEARCH_TOOLS = ("web_search", "file_search")
_PAGE_ACTIONS = ("open_page", "find", "find_in_page")  # A web search tool does these for free.
CLOCK_SLACK_NS = 2_000_000  # Some libraries round times to the millisecond.


@dataclass(slots=True, eq=False)
class MergedCall:
    """A call while its spans are being gathered."""

    node: Node  # The outermost span that records it.
    usage: Usage | None
    failed: bool
    nodes: list[Node] = field(default_factory=list)  # Those that record it, the innermost first.
    wrappers: list[Node] = field(default_factory=list)  # Spans over this call and others.
    covered: bool = False  # Its tokens are in a total that another call carries.

    def get(self, key: str) -> Any:
        for node in (*self.nodes, *self.wrappers):
            if (value := node.fields.get(key)) is not None:
                return value
        return None


def model_calls(
    nodes: list[Node], prices: Prices, known: KnownMessages | None = None
) -> list[tuple[Node, ModelCall]]:
    """The calls by start time, each with the span that stands for it."""
    known = {} if known is None else known
    recover_messages(nodes, known)
    calls = _merge_siblings(_merge_nested(nodes))
    _subtract_running_totals(calls)
    if not calls or any(call.usage is None for call in calls):
        calls = _with_usage_of_parents(calls, nodes)
    return [(call.node, _finish(call, prices, known)) for call in sorted(calls, key=_order)]


def _order(call: MergedCall) -> tuple[int, int, int]:
    return call.node.span.start_ns, call.node.span.end_ns, call.node.index


def _merge_nested(nodes: list[Node]) -> list[MergedCall]:
    """A model span over others is a wrapper of them: another library's, or a loop of retries."""
    calls: list[MergedCall] = []
    below: dict[Node, list[MergedCall]] = {}
    for node in reversed(nodes):
        inner = below.pop(node, [])
        if node.kind in MODEL_KINDS:
            own = MergedCall(node, _usage_of(node), node.failed, [node])
            inner = [call for call in inner if call.node.kind == node.kind]
            if not inner or (len(inner) == 1 and _differ(own, inner[0])):
                calls.append(own)
                inner = [own]
            else:
                inner = [_wrap(own, inner)]
        if inner and node.parent and node.kind not in ("agent", "tool", "retriever"):
            # The longer list takes in the shorter, which keeps a deep trace from being quadratic.
            longer, shorter = sorted((below.get(node.parent, []), inner), key=len, reverse=True)
            longer += shorter
            below[node.parent] = longer
    return calls


def _usage_of(node: Node) -> Usage | None:
    """A span that dropped its counts may have handed its reply, with them, to the span above."""
    usage, parent = node.fields.get("usage"), node.parent
    if not (node.span.dropped_attributes and parent) or node.failed or node.kind != "llm":
        return usage
    if usage and None not in (usage.input_tokens, usage.output_tokens):
        return usage
    if any(child.has_activity and child is not node for child in parent.children):
        return usage
    found = list(islice(usage_in_messages(parsed(parent.fields.get("output"))), 2))
    return found[0] if len(found) == 1 else usage


def _wrap(wrapper: MergedCall, inner: list[MergedCall]) -> MergedCall:
    last = max(inner, key=_order)
    if len(inner) == 1 and not last.wrappers:
        _absorb(last, wrapper)
        last.node = wrapper.node
    elif len(last.wrappers) < _CANDIDATES:
        last.wrappers.append(wrapper.node)  # Its text is the last call's, but its usage a total.
    return last


def _differ(outer: MergedCall, inner: MergedCall) -> bool:
    """A stream's span may still be the current one when an unrelated call is made."""
    ids = {label(call.get("response_id")) for call in (outer, inner)}
    return len(ids - {None}) == 2 and not _usage_agrees(outer, inner)


def _usage_agrees(one: MergedCall, other: MergedCall) -> bool:
    # Not the input: libraries disagree on whether it includes the cache.
    return not (one.usage and other.usage) or nearly_equal_output(one.usage, other.usage)


def nearly_equal_output(one: Usage, other: Usage) -> bool:
    """A library may add the placeholder count at the start of a stream to the final count."""
    if one.output_tokens is None or other.output_tokens is None:
        return one.output_tokens == other.output_tokens
    slack = OUTPUT_SLACK if one.input_tokens == other.input_tokens else 0
    return abs(one.output_tokens - other.output_tokens) <= slack


def _absorb(call: MergedCall, copy: MergedCall) -> None:
    call.nodes += copy.nodes[: max(_CANDIDATES - len(call.nodes), 0)]
    if call.usage and copy.usage:
        pairs = zip(astuple(call.usage), astuple(copy.usage), strict=True)
        counts = [max((n for n in pair if n is not None), default=None) for pair in pairs]
        if nearly_equal_output(call.usage, copy.usage) and call.usage.output_tokens:
            lower = min(call.usage.output_tokens, copy.usage.output_tokens or 0)
            counts[1] = lower if lower > OUTPUT_SLACK else counts[1]
        call.usage = make_usage(*counts)
    else:
        call.usage = call.usage or copy.usage
    call.failed = call.failed or (copy.failed and call.usage is None)


def _merge_siblings(calls: list[MergedCall]) -> list[MergedCall]:
    """Two libraries that do not share a context record one call side by side."""
    kept: list[MergedCall] = []
    alike: dict[object, list[MergedCall]] = {}
    for call in sorted(calls, key=_order):
        usage = call.usage or NO_USAGE
        keys = [label(call.get("response_id")), ("output", usage.output_tokens)]
        keys.append(("input", usage.input_tokens) if call.usage else None)
        keys.append(_LOST_USAGE if _lost_usage(call) else None)
        groups = [alike.setdefault(key, []) for key in keys if key is not None]
        searched = (*groups, alike.get(_LOST_USAGE, []), kept if _lost_usage(call) else [])
        earlier = (other for group in searched for other in group[-_CANDIDATES:])
        if twin := next((other for other in earlier if _same(other, call)), None):
            _absorb(twin, call)
        else:
            kept.append(call)
            for group in groups:
                group.append(call)
    return kept


def _same(earlier: MergedCall, call: MergedCall) -> bool:
    one, two = earlier.node.span, call.node.span
    if earlier.node.kind != call.node.kind:
        return False
    scopes = {node.span.scope for node in earlier.nodes}
    two_libraries = scopes.isdisjoint(node.span.scope for node in call.nodes)
    at_once = two.start_ns < one.end_ns or two.start_ns == one.start_ns
    ids = [label(each.get("response_id")) for each in (earlier, call)]
    if ids[0] and ids[1]:
        # Test servers give every reply one id, so within one library the id alone proves nothing.
        if ids[0] != ids[1] or not _usage_agrees(earlier, call):
            return ids[0] == ids[1] and two_libraries and at_once
        return two_libraries or (at_once and _may_repeat(earlier, call))
    within = two.end_ns <= one.end_ns + CLOCK_SLACK_NS or two.start_ns == one.start_ns
    if earlier.usage and call.usage and not (_lost_usage(earlier) or _lost_usage(call)):
        agree = earlier.usage.input_tokens == call.usage.input_tokens and _usage_agrees(
            earlier, call
        )
    else:
        agree = earlier.failed == call.failed
    return two_libraries and at_once and within and agree


def _lost_usage(call: MergedCall) -> bool:
    usage = call.usage or NO_USAGE
    lacks = None in (usage.input_tokens, usage.output_tokens)
    return lacks and bool(call.node.span.dropped_attributes)


def _subtract_running_totals(calls: list[MergedCall]) -> None:
    totals: dict[Node, Usage] = {}
    for call in calls:
        parent, total = call.node.parent, call.usage
        if total and parent and parent.fields.get("running_totals") and call.node.kind == "llm":
            pairs = list(zip(astuple(total), astuple(totals.get(parent, NO_USAGE)), strict=True))
            if all((now or 0) > (before or 0) for now, before in pairs[:2]):
                call.usage = make_usage(*(now and now - (before or 0) for now, before in pairs))
            totals[parent] = total


def _may_repeat(earlier: MergedCall, call: MergedCall) -> bool:
    """A library that is set up twice records a call twice, alike. Our own SDK never does."""
    ours = any(KIND in node.span.attributes for node in call.nodes)
    return not ours and earlier.get("input") == call.get("input")


def _with_usage_of_parents(calls: list[MergedCall], nodes: list[Node]) -> list[MergedCall]:
    """Where calls report no usage, what is left of a parent's total is theirs."""
    at = {call.node: call for call in calls}
    copies = {node for call in calls for node in call.nodes}
    totals: dict[Node, list[int]] = {}  # Of the calls under a node: their number, then each count.
    lacking: list[MergedCall] = []  # The walk is backwards, so those under a node are at the end.
    for node in reversed(nodes):
        total = totals.pop(node, [0] * 7)
        call, usage = at.get(node), node.fields.get("usage")
        if node.kind == "agent" and not total[0] and _spent(usage):
            calls.append(call := MergedCall(node, usage, False, [node]))
        if call and node.kind != "embedding":
            total = _add(total, [1, *astuple(call.usage or NO_USAGE)])
            lacking += [call] if call.usage is None and not call.failed else []
        elif usage and node not in copies:
            total = _add(total, [0, *astuple(_hand_down(node, usage, total, lacking))])
        if node.parent:
            totals[node.parent] = _add(totals.get(node.parent, [0] * 7), total)
    return calls


def _spent(usage: Usage | None) -> bool:
    return bool(usage and (usage.input_tokens or usage.output_tokens))


def _add(counts: list[int], more: list[Any]) -> list[int]:
    return [one + (other or 0) for one, other in zip(counts, more, strict=True)]


def _hand_down(node: Node, usage: Usage, total: list[int], lacking: list[MergedCall]) -> Usage:
    under = []
    while lacking and lacking[-1].node.index <= node.last:
        under.append(lacking.pop())
    pairs = zip(astuple(usage), total[1:], strict=True)
    rest = make_usage(*(None if whole is None else whole - part for whole, part in pairs))
    if not under or rest is None or not _spent(rest):
        lacking += reversed(under[:_CANDIDATES])
        return NO_USAGE
    for call in under:
        call.covered = True
        call.wrappers.append(node)  # For the model's name, if the call has none.
    max(under, key=_order).usage = rest
    return rest


def _finish(call: MergedCall, prices: Prices, known: KnownMessages) -> ModelCall:
    requested = label(call.get("requested_model"))
    model = label(call.get("model")) or requested or _model_above(call.node)
    provider = label(call.get("provider"))
    usage, span = call.usage or NO_USAGE, call.node.span
    embedding = call.node.kind == "embedding"
    output = () if embedding else _output(call)
    billing = _billing(call, output)
    if billing.compaction:
        usage = add_usage(usage, billing.compaction)
    failure = next((node.span for node in call.nodes if call.failed and node.failed), None)
    unpriced = ModelCall(
        model=model,
        requested_model=requested,
        provider=provider,
        usage=usage,
        billing=None if billing == NO_BILLING else billing,
        counted_elsewhere=call.covered and call.usage is None,
        input=() if embedding else _input(call, known),
        output=output,
        tools=tool_definitions(call.get("tools")),
        stop_reason=_stop_reason(call),
        response_id=label(call.get("response_id")),
        error=call.failed,
        error_type=error_type(failure) if failure else None,
        error_message=error_message(failure) if failure else None,
        embedding=embedding,
        span_id=span.parent_id if call.node.from_log else span.span_id,
    )
    return replace(unpriced, cost_usd=prices.of_call(unpriced, span.start_ns))


def _stop_reason(call: MergedCall) -> str | None:
    """It is an attribute of the span, or else a field of the reply or the whole response."""
    if reason := parsed(call.get("stop_reason")):
        return label(reason[0] if isinstance(reason, list) else reason)
    for key in ("output", "response"):
        held = parsed(call.get(key)) if call.node.kind == "llm" else None
        held = first(mapping(held), "choices", "candidates") or held
        reply = mapping(held[-1] if held and isinstance(held, list) else held)
        if isinstance(reason := first(reply, *_STOP_KEYS), str) and reason:
            return label(reason)
    return None


def _model_above(node: Node) -> str | None:
    """An agent may name its model once, and not on each call."""
    if node.kind != "llm":
        return None
    above = (ancestor.fields for ancestor in islice(node.ancestors(), _MAX_ANCESTORS))
    return next(filter(None, (label(first(f, "model", "requested_model")) for f in above)), None)


def _billing(call: MergedCall, output: tuple[Message, ...]) -> Billing:
    responses = [r for node in call.nodes if isinstance(r := node.fields.get("response"), dict)]
    records = [from_attributes(node.span.attributes) for node in call.nodes]
    records += map(from_response, responses)
    # Without the provider's own count, each search among the messages is taken as billed.
    hosted = [c for message in output for c in message.tool_calls if c.hosted]
    if hosted and not any("output" in response for response in responses):
        searches = [c.name for c in hosted if mapping(c.arguments).get("type") not in _PAGE_ACTIONS]
        web, files = (sum(kind in name for name in searches) for kind in _SEARCH_TOOLS)
        records.append(Billing(web_searches=web or None, file_searches=files or None))
    return merge_billing(records)


def _recording(call: MergedCall) -> list[Node]:
    return [node for node in (*call.nodes, *call.wrappers) if node.kind == "llm"] or call.nodes


def _output(call: MergedCall) -> tuple[Message, ...]:
    versions = (
        node.fields.get("recovered_output") or call_messages(node.fields.get("output"), "assistant")
        for node in _recording(call)
    )
    return next(filter(None, versions), ())


def _input(call: MergedCall, known: KnownMessages) -> tuple[Message, ...]:
    """The fullest version: one library may record only the messages that are new."""
    versions = (
        node.fields.get("recovered_input") or call_messages(node.fields.get("input"), "user", known)
        for node in _recording(call)
    )
    messages = max(versions, key=len)
    if any(message.role == "system" for message in messages):
        return messages
    return call_messages(call.get("system"), "system") + messages
