"""Recovers the messages that a model's span lost to OpenTelemetry's limit of 128 attributes.

OpenInference writes several attributes for each message, so a long conversation pushes out the
reply. A graph's node around the call still has both sides, each as a single attribute.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import islice, takewhile

from goldspan_traces.assembly.input_output import last_user_index
from goldspan_traces.assembly.messages import KnownMessages, call_messages, find_messages
from goldspan_traces.assembly.tree import Node
from goldspan_traces.run import Message
from goldspan_traces.values import parsed

_MAX_ANCESTORS = 8


def recover_messages(nodes: Sequence[Node], known: KnownMessages) -> None:
    """Sets `recovered_input` and `recovered_output` on the model spans that lost those."""
    models = [node for node in nodes if node.kind == "llm"]
    places = [node.index for node in models]
    for node in models:
        if node.span.dropped_attributes:
            _recover(node, list(_around_it_alone(node, places)), known)


def _around_it_alone(node: Node, places: list[int]) -> Iterator[Node]:
    def models_in(outer: Node) -> int:
        return bisect_right(places, outer.last) - bisect_left(places, outer.index)

    above = islice(node.ancestors(), _MAX_ANCESTORS)
    return takewhile(lambda outer: models_in(outer) == models_in(node), above)


def _recover(node: Node, around: list[Node], known: KnownMessages) -> None:
    node.fields = fields = node.fields.copy()  # The span keeps what it says itself.
    if fields.get("partial_input"):
        left = call_messages(fields.get("input"), "user", known)
        states = (find_messages(parsed(n.fields.get("input")), "user", known) for n in around)
        if state := next((each for each in states if _was_sent(each, left)), None):
            system = [m for m in left if m.role == "system"]
            others = (m for m in state if not (system and m.role == "system"))
            fields["recovered_input"], fields["partial_input"] = (*system, *others), None
    if not (node.failed or fields.get("response")):
        for outer in around:
            replies = find_messages(parsed(outer.fields.get("output")), "assistant")
            if replies and replies[-1].role == "assistant":
                fields["recovered_output"] = (replies[-1],)
                break


def _was_sent(state: Sequence[Message], left: Sequence[Message]) -> bool:
    """A node may rewrite its state into a prompt, which the messages that are left then show."""
    said = {message.text for message in state}
    texts = [message.text for message in left if message.role == "user" and message.text]
    return bool(texts) and last_user_index(state) >= 0 and said.issuperset(texts)
