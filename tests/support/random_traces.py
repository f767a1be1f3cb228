"""Random trees of spans from three services, for tests of how traces are split into runs."""

import json

from support.otlp import agent, chat, log, records, span, tool

_KINDS = ("plain",) * 3 + ("agent",) * 3 + ("chat",) * 3 + ("tool", "chain", "node", "step")
_CHAIN = {"openinference.span.kind": "CHAIN"}
_ATTRIBUTES = {
    "plain": {},
    "chain": _CHAIN,
    "node": _CHAIN | {"metadata": json.dumps({"langgraph_node": "model"})},
    "step": {"goldspan.kind": "step"},
}


def random_trace(rng, trace_id, size):
    """The records of one trace. Some have several roots, lost parents, logs and feedback."""
    found, parents = [], []
    tidy = rng.random() < 0.5  # Every model call is in an agent, as most programs have it.
    for number in range(size):
        parent, service, in_agent = rng.choice(parents) if parents else (None, "front", False)
        if parents and rng.random() < 0.3:
            parent, service, in_agent = parents[0]
        if rng.random() < (0.04 if parents else 0.4):
            parent, in_agent = rng.choice([b"a socket", b"one lost", None]), False
        if rng.random() < 0.1:
            service, in_agent = rng.choice(["front", "back", "third"]), False
        kind = rng.choice(_KINDS if parents else ("plain", "plain", "agent"))
        kind = "agent" if tidy and kind == "chat" and not in_agent else kind
        made = _span(rng, kind, number, parent=parent, trace_id=trace_id)
        items = [made]
        if kind == "chat":
            items += [log("gen_ai.user.message", {"content": "Hi"}, parent=made)] * (number % 2)
        else:
            parents.append((made, service, in_agent or kind == "agent"))
        if rng.random() < 0.05:
            rated = {"gen_ai.evaluation.name": f"thumbs {number}"}
            items.append(log("gen_ai.evaluation.result", attributes=rated, parent=made))
            if number % 2:  # It names only the trace.
                items[-1].span_id = b""
        found += records(*items, resource={"service.name": service})
    return found


def _span(rng, kind, number, **place):
    named = {"user.id": rng.choice("abc")} if rng.random() < 0.3 else {}
    place |= {"start": rng.randrange(20), "error": rng.random() < 0.2, "span_id": rng.randbytes(8)}
    if kind == "agent":
        return agent(f"Q{number}", f"A{number}", attributes=named, **place)
    if kind == "chat":
        return chat(tokens=(2 ** (number % 30), number + 1), attributes=named, **place)
    if kind == "tool":
        return tool("find", attributes=named, **place)
    return span(kind, _ATTRIBUTES[kind] | named, **place)
