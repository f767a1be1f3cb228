"""A scripted stand-in for OpenAI's Chat Completions and Responses APIs, on loopback."""

import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

MODEL = "gpt-4o-2024-08-06"


def serve(next_reply):
    """Starts the server and returns its base URL.

    `next_reply(input_tokens)` gives a message and its output tokens, or None for a server error.
    """

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            input_tokens = len(self.rfile.read(int(self.headers["content-length"]))) // 4
            body = {"error": {"type": "server_error", "message": "The server had an error."}}
            if reply := next_reply(input_tokens):
                write = _chat if self.path.endswith("/chat/completions") else _response
                body = write(reply[0], input_tokens, reply[1])
            self.send_response(200 if reply else 500)
            self.send_header("content-type", "application/json")
            self.send_header("retry-after-ms", "1")
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}/v1"


def _chat(reply, input_tokens, output_tokens):
    message = {"role": "assistant", "content": reply["content"]}
    if reply["tool_calls"]:
        message["tool_calls"] = reply["tool_calls"]
    reason = "tool_calls" if reply["tool_calls"] else "stop"
    return {
        "id": f"chatcmpl-{uuid.uuid4().hex}",
        "object": "chat.completion",
        "created": 1,
        "model": MODEL,
        "choices": [{"index": 0, "finish_reason": reason, "message": message}],
        "usage": {
            "prompt_tokens": input_tokens,
            "completion_tokens": output_tokens,
            "total_tokens": input_tokens + output_tokens,
        },
    }


def _response(reply, input_tokens, output_tokens):
    output = []
    if reply["content"]:
        text = {"type": "output_text", "text": reply["content"], "annotations": []}
        item = {"type": "message", "id": f"msg_{uuid.uuid4().hex}", "role": "assistant"}
        output.append(item | {"status": "completed", "content": [text]})
    for call in reply["tool_calls"]:
        item = {"type": "function_call", "id": f"fc_{uuid.uuid4().hex}", "status": "completed"}
        output.append(item | {"call_id": call["id"], **call["function"]})
    return {
        "id": f"resp_{uuid.uuid4().hex}",
        "object": "response",
        "created_at": 1,
        "model": MODEL,
        "status": "completed",
        "output": output,
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": input_tokens,
            "output_tokens": output_tokens,
            "total_tokens": input_tokens + output_tokens,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens_details": {"reasoning_tokens": 0},
        },
    }
