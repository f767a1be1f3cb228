"""Scripted Anthropic and OpenAI APIs on loopback, streams included, for the real clients.

Every answer is `pieces` and, if the request offers tools, a call of find_order(order_id="7"). It
uses 1,000 tokens in (700 read from the cache; for Anthropic also 200 written) and 50 out.
"""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

ARGUMENTS = ['{"order_id"', ': "7"}']


class Loopback:
    """A server that keeps each POST as (path, headers, body), and lets `answer` reply to it."""

    def __init__(self, port=0):
        self.requests = []
        self.closing = threading.Event()
        owner = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["content-length"]))
                headers = {name.lower(): value for name, value in self.headers.items()}
                owner.requests.append((self.path, headers, body))
                status, kind, chunks = owner.answer(self.path, body)
                try:
                    self.send_response(status)
                    self.send_header("content-type", kind)
                    self.end_headers()
                    for chunk in chunks:
                        self.wfile.write(chunk if isinstance(chunk, bytes) else chunk.encode())
                except ConnectionError:
                    self.close_connection = True  # The client left early.

            def log_message(self, *_):
                pass

        self._http = ThreadingHTTPServer(("127.0.0.1", port), Handler)
        self.url = f"http://127.0.0.1:{self._http.server_port}"

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self._http.shutdown()
        self._http.server_close()


class ModelServer(Loopback):
    pieces = ("It ships ", "on ", "Monday.")
    status = 200
    stall_after = None  # A stream goes silent after this many events.
    fail_after = None  # A stream sends an error event after this many.

    def answer(self, path, body):
        request = json.loads(body)
        if self.status != 200:
            error = {"type": "error", "error": {"type": "rate_limit_error", "message": "Slow down"}}
            return self.status, "application/json", [json.dumps(error)]
        if "count_tokens" in path:
            return 200, "application/json", ['{"input_tokens": 9}']
        script = _anthropic if "/messages" in path else _chat if "/chat" in path else _responses
        whole, events = script(request["model"], self.pieces, bool(request.get("tools")))
        if request.get("stream"):
            return 200, "text/event-stream", self._stream(events, done=script is _chat)
        return 200, "application/json", [json.dumps(whole)]

    def _stream(self, events, done):
        for sent, event in enumerate(events):
            if sent == self.stall_after:
                self.closing.wait()
            if sent == self.fail_after:
                error = {"type": "error", "error": {"type": "overloaded_error", "message": "Busy"}}
                yield f"event: error\ndata: {json.dumps(error)}\n\n"
                return
            name = f"event: {event['type']}\n" if "type" in event else ""
            yield f"{name}data: {json.dumps(event)}\n\n"
        if done:
            yield "data: [DONE]\n\n"


def _anthropic(model, pieces, tools):
    usage = {
        "input_tokens": 100,
        "cache_read_input_tokens": 700,
        "cache_creation_input_tokens": 200,
        "cache_creation": {"ephemeral_5m_input_tokens": 50, "ephemeral_1h_input_tokens": 150},
        "output_tokens": 1,
    }
    start = {"id": "r1", "type": "message", "role": "assistant", "model": model, "usage": usage}
    content = [{"type": "text", "text": "".join(pieces)}]
    blocks = [({"type": "text", "text": ""}, [{"type": "text_delta", "text": p} for p in pieces])]
    if tools:
        call = {"type": "tool_use", "id": "c1", "name": "find_order", "input": {}}
        content.append(call | {"input": {"order_id": "7"}})
        blocks.append((call, [{"type": "input_json_delta", "partial_json": p} for p in ARGUMENTS]))
    stop = {"stop_reason": "tool_use" if tools else "end_turn"}
    events = [{"type": "message_start", "message": start | {"content": []}}, {"type": "ping"}]
    for index, (block, deltas) in enumerate(blocks):
        events.append({"type": "content_block_start", "index": index, "content_block": block})
        events += [{"type": "content_block_delta", "index": index, "delta": d} for d in deltas]
        events.append({"type": "content_block_stop", "index": index})
    events.append({"type": "message_delta", "delta": stop, "usage": {"output_tokens": 50}})
    events.append({"type": "message_stop"})
    return start | stop | {"content": content, "usage": usage | {"output_tokens": 50}}, events


def _chat(model, pieces, tools):
    usage = {
        "prompt_tokens": 1000,
        "completion_tokens": 50,
        "total_tokens": 1050,
        "prompt_tokens_details": {"cached_tokens": 700},
    }
    message = {"role": "assistant", "content": "".join(pieces)}
    deltas = [{"role": "assistant", "content": ""}, *({"content": piece} for piece in pieces)]
    if tools:
        call = {"id": "c1", "type": "function"}
        function = {"name": "find_order", "arguments": "".join(ARGUMENTS)}
        message["tool_calls"] = [call | {"function": function}]
        steps = [call | {"function": function | {"arguments": ""}}]
        steps += [{"function": {"arguments": piece}} for piece in ARGUMENTS]
        deltas += [{"tool_calls": [{"index": 0, **step}]} for step in steps]
    stop = {"index": 0, "finish_reason": "tool_calls" if tools else "stop"}
    head = {"id": "r1", "created": 1, "model": model, "object": "chat.completion.chunk"}
    events = [head | {"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
    events += [head | {"choices": [stop | {"delta": {}}]}, head | {"choices": [], "usage": usage}]
    whole = {"object": "chat.completion", "choices": [stop | {"message": message}], "usage": usage}
    return head | whole, events


def _responses(model, pieces, tools):
    part = {"type": "output_text", "text": "".join(pieces), "annotations": []}
    item = {"type": "message", "id": "m1", "role": "assistant", "status": "completed"}
    output = [item | {"content": [part]}]
    if tools:
        call = {"call_id": "c1", "name": "find_order", "arguments": "".join(ARGUMENTS)}
        output.append({"type": "function_call", **call})
    usage = {
        "input_tokens": 1000,
        "output_tokens": 50,
        "input_tokens_details": {"cached_tokens": 700},
    }
    start = {
        "id": "r1",
        "object": "response",
        "model": model,
        "status": "in_progress",
        "output": [],
    }
    whole = start | {"status": "completed", "output": output, "usage": usage}
    at = {"item_id": "m1", "output_index": 0, "content_index": 0}
    events = [
        {"type": "response.created", "response": start},
        {"type": "response.output_item.added", "output_index": 0, "item": item | {"content": []}},
        {"type": "response.content_part.added", **at, "part": part | {"text": ""}},
        *({"type": "response.output_text.delta", **at, "delta": p, "logprobs": []} for p in pieces),
        {"type": "response.completed", "response": whole},
    ]
    return whole, [event | {"sequence_number": n} for n, event in enumerate(events)]
