"""The macros and variables that our queries use, expanded as Grafana's ClickHouse plugin does.

It follows the plugin's version 4.20: `applyTemplateVariables` in the browser, then `macros.go`.
"""

import re
from collections.abc import Mapping, Sequence

ALL = "$__all"

_CONDITIONAL = "$__conditionalAll("


def escape(value: str) -> str:
    """Any text as a variable's value: Grafana escapes only quotes, and reads macros in values."""
    return re.sub(r"[\\$\x00-\x1f]", lambda found: f"\\x{ord(found[0]):02X}", value)


def expand_variables(sql: str, variables: Mapping[str, Sequence[str]]) -> str:
    """The browser's part, which alert rules go without. Values must be escaped already."""
    while (start := sql.rfind(_CONDITIONAL)) != -1:
        (condition, variable), end = _arguments(sql, start + len(_CONDITIONAL))
        chosen = ",".join(variables[variable.strip().strip("${}")])
        sql = sql[:start] + ("1=1" if chosen in ("", ALL) else condition) + sql[end:]

    def quoted(found: re.Match[str]) -> str:
        return ",".join("'" + value.replace("'", "\\'") + "'" for value in variables[found[1]])

    return re.sub(r"\$\{(\w+):singlequote\}", quoted, sql)


def expand_times(sql: str, from_ms: int, to_ms: int, interval_seconds: int) -> str:
    """The server's part."""
    seconds = f"{max(interval_seconds, 1):d}"
    bucket = rf"toStartOfInterval(toDateTime(\1), INTERVAL {seconds} second)"
    sql = sql.replace("$__interval_s", seconds)
    sql = re.sub(r"\$__timeInterval\((\w+)\)", bucket, sql)
    sql = sql.replace("$__fromTime_ms", f"fromUnixTimestamp64Milli({from_ms:d})")
    return sql.replace("$__toTime_ms", f"fromUnixTimestamp64Milli({to_ms:d})")


def _arguments(sql: str, start: int) -> tuple[list[str], int]:
    """A macro's arguments and its end. Like the plugin, this knows brackets but no quotes."""
    arguments, depth = [], 1
    for mark in re.compile(r"[(),]").finditer(sql, start):
        depth += {"(": 1, ")": -1, ",": 0}[mark[0]]
        if depth == 0 or (depth == 1 and mark[0] == ","):
            arguments.append(sql[start : mark.start()])
            start = mark.end()
        if depth == 0:
            break
    return arguments, start
