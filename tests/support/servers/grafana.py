"""Stand-ins for Grafana, which cannot run here: what its plugin would send, and its API."""

import json
import re
import threading
from base64 import b64encode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import yaml

from goldspan_dashboards import macros
from support import ROOT

PROVISIONING = ROOT / "deploy" / "grafana"
PLUGIN = "grafana-clickhouse-datasource"


def dashboards():
    paths = sorted((PROVISIONING / "dashboards" / "goldspan").glob("*.json"))
    return {path.stem: json.loads(path.read_text(encoding="utf-8")) for path in paths}


def by_title(dashboard):
    return {p["title"].removesuffix(" ${group:text}"): p for p in dashboard["panels"]}


def rules():
    (group,) = yaml.safe_load((PROVISIONING / "alerting" / "goldspan.yaml").read_text())["groups"]
    return {rule["uid"]: rule for rule in group["rules"]}


def as_sent(dashboard, sql, from_ms, to_ms, interval=1800, **chosen):
    """A query as it leaves the plugin. A variable that the dashboard lacks is a KeyError."""
    variables = {}
    for variable in dashboard["templating"]["list"]:
        value = chosen.get(variable["name"], variable["current"]["value"])
        variables[variable["name"]] = [value] if isinstance(value, str) else value
    return macros.expand_times(macros.expand_variables(sql, variables), from_ms, to_ms, interval)


def every_query(from_ms, to_ms, **chosen):
    """By title: the SQL of each panel, variable, annotation and rule in the checked-in files."""
    found = {uid: rule["data"][0]["model"]["rawSql"] for uid, rule in rules().items()}
    for dashboard in dashboards().values():
        written = {title: p["targets"][0]["rawSql"] for title, p in by_title(dashboard).items()}
        written |= {a["name"]: a["target"]["rawSql"] for a in dashboard["annotations"]["list"]}
        listed = [v for v in dashboard["templating"]["list"] if v["type"] == "query"]
        written |= {variable["name"]: variable["query"] for variable in listed}
        for title, sql in written.items():
            sql = as_sent(dashboard, sql, from_ms, to_ms, **chosen)
            assert found.setdefault(title, sql) == sql, f"two queries have the title {title}"
    return found


class GrafanaServer(ThreadingHTTPServer):
    """The routes that a push uses. It creates nothing twice, and updates only what exists."""

    token = "glsa_admin"
    viewer_token = "glsa_viewer"

    def __init__(self, prefix=""):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.prefix, self.url = prefix, f"http://127.0.0.1:{self.server_port}{prefix}"
        self.plugins = ["prometheus", PLUGIN]
        self.database_fault = None
        self.saved = {"datasources": {}, "folders": {}, "dashboards": {}, "alert-rules": {}}

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def answer(self, method, path, authorization, body):
        basic = f"Basic {b64encode(b'admin:p@ss').decode()}"
        if authorization not in (f"Bearer {self.token}", f"Bearer {self.viewer_token}", basic):
            return 401, {"message": "Invalid API key"}
        if method != "GET" and self.viewer_token in authorization:
            return 403, {"message": "You'll need additional permissions to perform this action."}
        route = re.fullmatch(
            rf"{self.prefix}/api/(?:v1/provisioning/)?([\w-]+)(?:/uid)?(?:/([\w-]+))?(/health)?",
            path.partition("?")[0],
        )
        kind, uid, health = route.groups() if route else (None, None, None)
        if kind == "plugins":
            return 200, [{"id": plugin} for plugin in self.plugins]
        if health:
            fault = self.database_fault
            return (
                (400, {"status": "ERROR", "message": fault}) if fault else (200, {"status": "OK"})
            )
        if kind not in self.saved or (method != "POST" and uid not in self.saved[kind]):
            return 404, {"message": "Not found"}
        return (200, self.saved[kind][uid]) if method == "GET" else self.save(method, kind, body)

    def save(self, method, kind, body):
        folder = body.get("folderUid") or body.get("folderUID")
        if kind in ("dashboards", "alert-rules") and folder not in self.saved["folders"]:
            return 400, {"message": "folder not found"}
        item = body.get("dashboard", body)
        earlier = self.saved[kind].get(item["uid"])
        if earlier and method == "POST" and not body.get("overwrite"):
            return 409, {"message": "already exists"}
        secrets = {k: v for k, v in (earlier or {}).items() if k == "secureJsonData"}
        self.saved[kind][item["uid"]] = secrets | item
        return 200, item


class _Handler(BaseHTTPRequestHandler):
    def serve(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        status, reply = self.server.answer(
            self.command, self.path, self.headers["authorization"], body and json.loads(body)
        )
        data = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = do_PUT = serve  # noqa: N815

    def log_message(self, *_):
        pass
