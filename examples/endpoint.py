"""A scripted HTTP agent to try `goldspan eval` on. No model is involved.

    python examples/endpoint.py PORT

It answers a query in JSON, or as events if asked to stream, and finds an uploaded invoice's total.
"""

import json
import re
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

ANSWER = "You can return any unused item within 30 days."
asked_before = set()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.reply(200, {"status": "ok"})

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        if total := re.search(rb"Total: ([\d.]+)", body):
            return self.reply(200, {"total": float(total[1])})
        request = json.loads(body)
        question = request.get("query", "")
        if not 0 < len(question) <= 2000:
            return self.reply(422, {"error": "a query has 1 to 2,000 characters"})
        meta = {"cached": question in asked_before, "quality": 0.9, "attempts": 1}
        asked_before.add(question)
        if not request.get("stream"):
            return self.reply(200, {"text": ANSWER, "meta": meta})
        events = [*({"token": word} for word in re.findall(r"\s*\S+", ANSWER)), {"meta": meta}]
        text = "".join(f"data: {json.dumps(event)}\n\n" for event in events)
        return self.reply(200, text, "text/event-stream")

    def reply(self, status, body, kind="application/json"):
        self.send_response(status)
        self.send_header("content-type", kind)
        self.end_headers()
        self.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())


if __name__ == "__main__":
    with ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler) as server:
        print(f"Listening on http://127.0.0.1:{server.server_port}", flush=True)
        server.serve_forever()
