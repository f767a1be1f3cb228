"""Recovers the messages that a model's span lost to OpenTelemetry's limit of 128 attributes.

OpenInference writes several attributes for each message, so a long conversation pushes out the
reply. A graph's node around the call still has both sides, each as a single attribute.
"""

from collections.abc import Sequence
from dataclasses import replace

from goldspan_traces.assembly.input_output import last_user_index
from goldspan_traces.assembly.messages import find_messages
from goldspan_traces.assembly.tree import Node
from goldspan_traces.run import Message, ModelCall, Run
from goldspan_traces.values import parsed

ModelCalls = Sequence[tuple[Node, ModelCall]]


def with_dropped_messages(models: ModelCalls) -> ModelCalls:
    return [(node, _recovered(node, call, models)) for node, call in models]


def with_dropped_history(run: Run, models: ModelCalls) -> Run:
    """The run with the history that its first recovered request holds, if it has none."""
    if run.history or not run.lacks("history"):
        return run
    for _, call in models:
        latest = last_user_index(call.input)
        if latest >= 0 and call.input[latest].text == run.input:
            return replace(run, history=tuple(m for m in call.input[:latest] if m.role != "system"))
    return run


def _recovered(node: Node, call: ModelCall, models: ModelCalls) -> ModelCall:
    if not node.span.dropped_attributes:
        return call
    sent: Sequence[Message] = ()
    replies: Sequence[Message] = ()
    for above in node.ancestors():
        if sum(above.index <= other.index <= above.last for other, _ in models) > 1:
            break
        sent = max(sent, find_messages(parsed(above.fields.get("input")), "user"), key=len)
        replies = replies or find_messages(parsed(above.fields.get("output")), "assistant")
    if node.fields.get("partial_input") and last_user_index(sent) >= 0:
        system = (message for message in call.input if message.role == "system")
        call = replace(call, input=(*system, *(m for m in sent if m.role != "system")))
    if replies and replies[-1].role == "assistant" and not call.error:
        call = replace(call, output=(replies[-1],))
    return call
