"""A scripted Messages API on loopback, for the real anthropic client to talk to.

    with AnthropicServer(reply({"claims": []}), failure(429)) as server:  # In order, once each.
        server.install(monkeypatch)  # Or pass `server.env` to a process.

Once the script is used up, `otherwise(request)` answers. By default that is `approve`.
"""

import json
import threading
from collections import deque
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Response:
    body: object  # None closes the connection with no answer.
    status: int = 200
    headers: dict = field(default_factory=dict)
    delay: float = 0


def reply(content, *, stop_reason="end_turn", input_tokens=1000, output_tokens=100, delay=0):
    """A message of text, of an object as JSON text, or of a list of content blocks."""
    if not isinstance(content, list):
        text = content if isinstance(content, str) else json.dumps(content)
        thinking = {"type": "thinking", "thinking": "Scripted.", "signature": "x"}
        content = [thinking, {"type": "text", "text": text}]
    message = {
        "id": "msg_scripted",
        "type": "message",
        "role": "assistant",
        "content": content,
        "stop_reason": stop_reason,
        "stop_sequence": None,
        "usage": {"input_tokens": input_tokens, "output_tokens": output_tokens},
    }
    return Response(message, delay=delay)


def refusal(category):
    response = reply([], stop_reason="refusal")
    response.body["stop_details"] = {"type": "refusal", "category": category}
    return response


def failure(status, message="scripted failure", *, retry_after=0.001):
    body = {"type": "error", "error": {"type": "api_error", "message": message}}
    return Response(body, status, {"retry-after-ms": str(retry_after * 1000)})


def fill(schema, good):
    """A value that fits the schema: all true and 95, or all false and 10."""
    if schema["type"] == "object":
        return {key: fill(inner, good) for key, inner in schema["properties"].items()}
    if schema["type"] == "array":
        return [] if good and schema["items"]["type"] == "string" else [fill(schema["items"], good)]
    return {"boolean": good, "integer": 95 if good else 10, "string": "scripted"}[schema["type"]]


def objects_of(schema):
    """Each object in a schema, the outermost first."""
    if "properties" in schema:
        yield schema
    for inner in (*schema.get("properties", {}).values(), *filter(None, [schema.get("items")])):
        yield from objects_of(inner)


def keywords_of(schema):
    inner = (*schema.get("properties", {}).values(), *filter(None, [schema.get("items")]))
    return set(schema).union(*map(keywords_of, inner))


def verdict(request, good, **options):
    """The reply that passes or fails the run, whichever judge scorer is asking."""
    return reply(fill(request["output_config"]["format"]["schema"], good), **options)


def approve(request):
    return verdict(request, True)


def reject(request):
    return verdict(request, False)


def prompt_of(request):
    """The record of the run that the judge was shown."""
    return request["messages"][0]["content"]


class AnthropicServer:
    def __init__(self, *script, otherwise=approve):
        self.script = deque(script)  # Responses, or functions of the request that give one.
        self.otherwise = otherwise
        self.requests = []
        self.paths, self.headers = [], []  # Those of each request.
        self.models = None  # The names that GET lists. With None, there is no such route.
        self.most_at_once = 0
        self._active = 0
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self._http = _Server(("127.0.0.1", 0), _Handler)
        self._http.owner = self
        self.url = f"http://127.0.0.1:{self._http.server_port}"
        self.env = {"ANTHROPIC_API_KEY": "scripted-key", "ANTHROPIC_BASE_URL": self.url}

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closing.set()
        self._http.shutdown()
        self._http.server_close()

    def install(self, monkeypatch):
        for name, value in self.env.items():
            monkeypatch.setenv(name, value)

    def objection(self, request):
        """What the real API answers to a request that it does not take."""
        if "messages" in request and (bad := request.keys() & {"temperature", "response_format"}):
            return failure(400, f"{min(bad)}: Extra inputs are not permitted")
        schema = request.get("output_config", {}).get("format", {}).get("schema", {})
        if bad := keywords_of(schema) & {"maxItems", "maxLength", "minimum", "maximum"}:
            return failure(400, f"output_config.format.schema: {min(bad)} is not supported")
        if any(each.get("additionalProperties") is not False for each in objects_of(schema)):
            return failure(400, "output_config.format.schema: additionalProperties must be false")
        if any("reasoning" in name for each in objects_of(schema) for name in each["properties"]):
            return refusal("reasoning_extraction")
        return None

    def answer(self, request, path, headers):
        with self._lock:
            self.requests.append(request)
            self.paths.append(path)
            self.headers.append(headers)
            step = self.objection(request)
            step = step or (self.script.popleft() if self.script else self.otherwise)
            self._active += 1
            self.most_at_once = max(self.most_at_once, self._active)
        try:
            response = step(request) if callable(step) else step
            self._closing.wait(response.delay)
            return response
        finally:
            with self._lock:
                self._active -= 1


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        models = self.server.owner.models
        listed = {"data": [{"id": name} for name in models or ()]}
        self.send(Response(listed) if models else failure(404), {})

    def do_POST(self):
        length = int(self.headers["content-length"])
        if len(body := self.rfile.read(length)) == length:  # Or its sender was killed.
            request = json.loads(body)
            self.send(self.server.owner.answer(request, self.path, self.headers), request)

    def send(self, response, request):
        if response.body is None:
            return
        body, kind = response.body, "text/html"
        if isinstance(body, dict):
            model = {"model": request.get("model", "scripted")} if response.status == 200 else {}
            body, kind = json.dumps({**model, **body}), "application/json"
        data = body.encode()
        headers = {"content-type": kind, "content-length": len(data), **response.headers}
        try:
            self.send_response(response.status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(data)
        except ConnectionError:
            pass  # The client's deadline came first.

    def log_message(self, *_):
        pass
