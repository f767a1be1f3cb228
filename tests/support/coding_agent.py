"""A scripted coding agent: one run, in which each model call repeats all that came before it.

What it reads and writes is real source code, from Python's standard library.
"""

import json
import random
import sysconfig
from pathlib import Path

from support import otlp

QUESTION = "The nightly build fails. Find out why, and fix it."
ANSWER = "The build is fixed, and its tests pass."
KEY = "sk-" + "proj-4fT9xQ2mZ7bK1vLp8sWd3YhN"  # Made up.
OUTPUT_TOKENS = 80
DIALECTS = ("genai", "openinference", "events")


def input_tokens(call):
    return 2000 + 1500 * call


def turns(calls, history_bytes, dialect="genai", *, trace_id=otlp.TRACE_ID, epoch_ns=otlp.EPOCH_NS):
    """The spans and log records of each model call and its tool. The last turn has the root span.

    The first file that the agent reads holds a key.
    """
    rng, code = random.Random(0), _source_code(history_bytes)
    root = otlp.agent(
        QUESTION, ANSWER, name="coder", trace_id=trace_id, end=2 * calls, epoch_ns=epoch_ns
    )
    history = [_says("system", content="You edit code."), _says("user", content=QUESTION)]
    size = int(0.88 * history_bytes / calls)  # JSON's escapes and the other parts are the rest.
    for call in range(calls):
        placed = {"parent": root, "epoch_ns": epoch_ns}
        text, call_id = code[call * size : (call + 1) * size], f"call_{rng.getrandbits(64):016x}"
        name, arguments, result = "read_file", {"path": f"src/part_{call}.py"}, text
        if call == 0:
            result = f"# Café\nOPENAI_API_KEY={KEY}\n{text}"
        elif call % 4 == 0:
            name, arguments, result = "write_file", arguments | {"content": text}, "Written."
        reply = _says("assistant", type="tool_call", id=call_id, name=name, arguments=arguments)
        if call == calls - 1:
            reply = _says("assistant", content=ANSWER)
        tokens = input_tokens(call), OUTPUT_TOKENS
        ran = {"start": 2 * call + 1, "attributes": {"gen_ai.tool.call.id": call_id}}
        yield [
            *_CALLS[dialect](history, reply, tokens, start=2 * call, **placed),
            root if call == calls - 1 else otlp.tool(name, arguments, result, **ran, **placed),
        ]
        history += [reply, _says("tool", type="tool_call_response", id=call_id, response=result)]


def _source_code(characters):
    code = ""
    for path in sorted(Path(sysconfig.get_path("stdlib")).glob("*.py")):
        if len(code := code + path.read_text("utf-8")) >= characters:
            return code
    return code * (characters // len(code) + 1)


def _says(role, **part):
    return {"role": role, "parts": [{"type": "text"} | part]}


def _genai(history, reply, tokens, **placed):
    """The history is one attribute, in JSON."""
    return [otlp.chat(history, [reply], tokens=tokens, **placed)]


def _events(history, reply, tokens, **placed):
    """The history is a structured attribute of a log record."""
    span = otlp.chat(tokens=tokens, **placed)
    content = {"gen_ai.input.messages": history, "gen_ai.output.messages": [reply]}
    return [otlp.log("gen_ai.client.inference.operation.details", None, content, parent=span), span]


def _openinference(history, reply, tokens, **placed):
    """Each message is a few attributes, as from a sender whose limit on their number is raised."""
    attributes = {
        "openinference.span.kind": "LLM",
        "llm.model_name": "claude-haiku-4-5",
        "llm.token_count.prompt": tokens[0],
        "llm.token_count.completion": tokens[1],
    }
    for side, messages in (("input", history), ("output", [reply])):
        for place, message in enumerate(messages):
            prefix = f"llm.{side}_messages.{place}.message."
            attributes |= {prefix + key: value for key, value in _flattened(message).items()}
    return [otlp.span("ChatCompletion", attributes, **placed)]


def _flattened(message):
    (part,), fields = message["parts"], {"role": message["role"]}
    if part["type"] == "text":
        return fields | {"content": part["content"]}
    if part["type"] == "tool_call_response":
        return fields | {"tool_call_id": part["id"], "content": part["response"]}
    return fields | {
        "tool_calls.0.tool_call.id": part["id"],
        "tool_calls.0.tool_call.function.name": part["name"],
        "tool_calls.0.tool_call.function.arguments": json.dumps(part["arguments"]),
    }


_CALLS = {"genai": _genai, "openinference": _openinference, "events": _events}
