"""The same as `export`, through a running Grafana's API. Pushing again changes nothing more."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import unquote

from grafana_client.api import GrafanaApi
from grafana_client.client import GrafanaException, GrafanaTimeoutError

from goldspan_dashboards.boards import DASHBOARDS
from goldspan_dashboards.grafana.dashboards import dashboard_json
from goldspan_dashboards.grafana.rules import GROUP, rules
from goldspan_dashboards.grafana.setup import FOLDER, Setup, split_url
from goldspan_traces import InputError

TOKEN_VARIABLE = "GRAFANA_TOKEN"


def push(url: str, setup: Setup, *, token: str | None, password: str | None) -> Iterator[str]:
    """Yields a line for each thing done. `password` is the data source's, or it keeps its own."""
    try:
        yield from _push(url, setup, token, password)
    except InputError as error:  # Grafana, or a proxy before it, may quote what it was sent.
        message = str(error)
        for secret in filter(None, (token, password)):
            message = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "[secret]", message)
        raise InputError(message) from None


def _push(url: str, setup: Setup, token: str | None, password: str | None) -> Iterator[str]:
    grafana, address = _connect(url, token)
    kind, read = ("Infinity", "the collector") if setup.collector else ("ClickHouse", "ClickHouse")
    needed = setup.source["type"]
    with grafana.client.s:
        with _step(address, "list its plugins"):
            plugins = grafana.plugin.list()
        if not isinstance(plugins, list):
            raise InputError(f"{address} did not answer as Grafana does. Check --url.")
        if not any(plugin.get("id") == needed for plugin in plugins):
            raise InputError(
                f"Grafana at {address} lacks the {kind} plugin. Run "
                f"`grafana cli plugins install {needed}` there, and restart it."
            )
        with _step(address, "save the data source"):
            yield _push_data_source(grafana, setup, password)
        with _step(address, "make the folder"):
            if not _exists(grafana.folder.get_folder, FOLDER):
                grafana.folder.create_folder(FOLDER, uid=FOLDER)
        for dashboard in DASHBOARDS:
            body = {"dashboard": dashboard_json(dashboard, setup), "folderUid": FOLDER}
            with _step(address, f"save the dashboard {dashboard.title}"):
                grafana.dashboard.update_dashboard(body | {"overwrite": True})
            yield f"Saved the dashboard {dashboard.title}"
        with _step(address, "save the alert rules"):
            yield from _push_rules(grafana, setup)
        with _step(address, f"reach {read} with the data source, though everything is saved"):
            grafana.datasource.health(setup.data_source()["uid"])
        yield f"Grafana reaches {read}. The dashboards are at {address}/dashboards/f/{FOLDER}"


def _connect(url: str, token: str | None) -> tuple[Any, str]:
    """The client, and its address without any password."""
    parts = split_url(url, "--url", "http://127.0.0.1:3000")
    if token and not (token.isascii() and token.isprintable()):
        raise InputError(f"{TOKEN_VARIABLE} holds characters that no token has.")
    user = parts.username and (unquote(parts.username), unquote(parts.password or ""))
    host, path = parts.netloc.rpartition("@")[2], parts.path.rstrip("/")
    grafana = GrafanaApi(
        user or token or None,
        protocol=parts.scheme,
        host=host,
        url_path_prefix=f"{path}/".lstrip("/"),
        timeout=30,
    )
    return grafana, f"{parts.scheme}://{host}{path}"


def _push_data_source(grafana: Any, setup: Setup, password: str | None) -> str:
    source = setup.data_source()
    if setup.secret and password is not None:
        source["secureJsonData"] = {setup.secret[0]: password}
    if _exists(grafana.datasource.get_datasource_by_uid, source["uid"]):
        grafana.datasource.update_datasource_by_uid(source["uid"], source)
        return "Updated the data source"
    if setup.secret and password is None:
        what = "the password of Grafana's ClickHouse user"
        what = "the collector's key for figures, or pass --no-key" if setup.collector else what
        raise InputError(f"Set {setup.secret[1]} to {what}.")
    grafana.datasource.create_datasource(source)
    return "Created the data source"


def _push_rules(grafana: Any, setup: Setup) -> Iterator[str]:
    api = grafana.alertingprovisioning
    for rule in rules(setup):
        rule |= {"folderUID": FOLDER, "ruleGroup": GROUP}
        # Without provenance, people can still edit or pause the rule in Grafana.
        if _exists(api.get_alertrule, rule["uid"]):
            api.update_alertrule(rule["uid"], rule, disable_provenance=True)
        else:
            api.create_alertrule(rule, disable_provenance=True)
        yield f"Saved the alert rule {rule['title']!r}"


def _exists(get: Callable[[str], object], uid: str) -> bool:
    try:
        get(uid)
    except GrafanaException as error:
        if error.status_code == 404:
            return False
        raise
    return True


@contextmanager
def _step(address: str, doing: str) -> Iterator[None]:
    try:
        yield
    except GrafanaTimeoutError as error:
        raise InputError(f"Grafana at {address} took too long to {doing}.") from error
    except GrafanaException as error:
        if error.status_code == 401:
            raise InputError(
                f"Grafana at {address} refused the credentials. Set {TOKEN_VARIABLE} to the token "
                "of a service account with the Admin role."
            ) from error
        said = error.response.get("message") if isinstance(error.response, dict) else None
        advice = "; the token needs the Admin role" if error.status_code == 403 else ""
        raise InputError(
            f"Grafana at {address} could not {doing} "
            f"(HTTP {error.status_code}{f': {str(said)[:300]}' if said else ''}){advice}."
        ) from error
    except OSError as error:  # The errors of the client's HTTP library derive from it.
        raise InputError(
            f"Cannot reach Grafana at {address} ({type(error).__name__}). Check --url."
        ) from error
