"""What differs from one installation to the next, and the data source that follows from it."""

import re
from dataclasses import dataclass
from typing import Any
from urllib.parse import SplitResult, unquote, urlsplit

from goldspan_dashboards.grafana import infinity
from goldspan_dashboards.grafana.queries import GrafanaQuery
from goldspan_traces import InputError

Json = dict[str, Any]

PLUGIN = "grafana-clickhouse-datasource"
PLUGIN_VERSION = "4.20.0"
DATA_SOURCE = {"type": PLUGIN, "uid": "goldspan"}
FOLDER = "goldspan"
PASSWORD_VARIABLE = "GOLDSPAN_READER_PASSWORD"

# The plugin's protocol, whether it is encrypted, and its usual port.
_SCHEMES = {
    "clickhouse": ("native", False, 9000),
    "clickhouses": ("native", True, 9440),
    "http": ("http", False, 8123),
    "https": ("http", True, 8443),
}


@dataclass(frozen=True, kw_only=True)
class Setup:
    clickhouse: str  # A DSN, as Grafana's server reaches it.
    page_url: str  # The collector, as a browser reaches it.
    daily_budget_usd: float
    collector: str | None = (
        None  # As Grafana's server reaches it. It is read in ClickHouse's place.
    )
    with_key: bool = True  # Whether that collector needs a key.

    def __post_init__(self) -> None:
        for option, url in (("--collector", self.collector), ("--page-url", self.page_url)):
            if url is not None:
                split_url(url, option, "http://127.0.0.1:4318")
                if re.search(r"[\s$?#@{}]", url):
                    raise InputError(
                        f"{option} takes a plain address, with no password, query or space."
                    )
        self.data_source()

    def page(self, path: str) -> str:
        return self.page_url.rstrip("/") + path

    @property
    def source(self) -> Json:
        """How a panel or a rule refers to the data source."""
        return infinity.DATA_SOURCE if self.collector else DATA_SOURCE

    @property
    def secret(self) -> tuple[str, str] | None:
        """The name of the data source's secret, and the environment variable that holds it."""
        if not self.collector:
            return "password", PASSWORD_VARIABLE
        return ("bearerToken", infinity.KEY_VARIABLE) if self.with_key else None

    def target(self, query: GrafanaQuery) -> Json:
        return infinity.target(query) if self.collector else _sql_target(query.sql, query.shape)

    def variable_query(self, query: GrafanaQuery) -> Json | str:
        return infinity.variable_query(query) if self.collector else _tidy(query.sql)

    def data_source(self) -> Json:
        """Without its secret."""
        if self.collector:
            return infinity.data_source(self.collector.rstrip("/"), with_key=self.with_key)
        example = "clickhouse://grafana@host:9000/goldspan"
        dsn = split_url(self.clickhouse, "--clickhouse", example, tuple(_SCHEMES))
        if dsn.password is not None:
            raise InputError(f"Leave the password out of --clickhouse. Set {PASSWORD_VARIABLE}.")
        protocol, secure, port = _SCHEMES[dsn.scheme]
        return DATA_SOURCE | {
            "name": "goldspan",
            "access": "proxy",
            "jsonData": {
                "host": dsn.hostname,
                "port": dsn.port or port,
                "protocol": protocol,
                "secure": secure,
                "username": unquote(dsn.username or "grafana"),
                "defaultDatabase": dsn.path.strip("/") or "goldspan",
                # The plugin's own links lead to OpenTelemetry tables, which we do not have.
                "traces": {"showTraceLinks": False},
                "logs": {"showLogLinks": False},
            },
        }


def split_url(
    url: str, option: str, example: str, schemes: tuple[str, ...] = ("http", "https")
) -> SplitResult:
    try:
        parts = urlsplit(url)
        if parts.scheme in schemes and parts.hostname and parts.port != 0:
            return parts
    except ValueError:
        pass
    raise InputError(f"{option} takes an address such as {example}.")  # Ours may hold a password.


def _sql_target(sql: str, shape: str) -> Json:
    """A query of the plugin. Its editor reads `queryType`, and its server `format`."""
    return {
        "refId": "A",
        "datasource": DATA_SOURCE,
        "pluginVersion": PLUGIN_VERSION,
        "editorType": "sql",
        "queryType": shape,
        "format": {"timeseries": 0, "table": 1, "traces": 3}[shape],
        "rawSql": _tidy(sql),
    }


def _tidy(sql: str) -> str:
    """Pieces from several places have no common indentation, so none is kept."""
    return "\n".join(line.strip() for line in sql.splitlines() if line.strip())
