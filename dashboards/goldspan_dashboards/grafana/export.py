"""Grafana's provisioning folder."""

import json
from pathlib import Path

import yaml

from goldspan_dashboards.boards import DASHBOARDS
from goldspan_dashboards.grafana.dashboards import dashboard_json
from goldspan_dashboards.grafana.rules import GROUP, rules
from goldspan_dashboards.grafana.setup import FOLDER, Json, Setup
from goldspan_traces import InputError

_HEADER = "# Written by `goldspan dashboards export`, which overwrites any edits.\n"
_INSTALLED_AT = "/etc/grafana/provisioning"


def export(folder: Path, setup: Setup) -> list[Path]:
    """Every file is named for goldspan, so the folder may hold others' provisioning too."""
    written = []
    for name, text in _files(setup).items():
        path = folder / name
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8", newline="\n")
        except OSError as error:
            raise InputError(f"Cannot write {path}: {error.strerror}.") from error
        written.append(path)
    return written


def _files(setup: Setup) -> dict[str, str]:
    source = setup.data_source()
    if setup.secret:  # Grafana fills it in from its own environment, so that no file holds it.
        name, variable = setup.secret
        source["secureJsonData"] = {name: f"${variable}"}
    provider = {
        "name": "goldspan",
        "folder": FOLDER,
        "type": "file",
        "options": {"path": f"{_INSTALLED_AT}/dashboards/goldspan"},
    }
    group = {"orgId": 1, "name": GROUP, "folder": FOLDER, "interval": "1m", "rules": rules(setup)}
    return {
        "datasources/goldspan.yaml": _yaml(datasources=[source]),
        "alerting/goldspan.yaml": _yaml(groups=[group]),
        "dashboards/goldspan.yaml": _yaml(providers=[provider]),
    } | {
        f"dashboards/goldspan/{dashboard.id}.json": (
            json.dumps(dashboard_json(dashboard, setup), indent=2, ensure_ascii=False) + "\n"
        )
        for dashboard in DASHBOARDS
    }


class _Dumper(yaml.SafeDumper):
    """Writes SQL as a block that can be read, and repeats a value in place of an anchor."""

    def ignore_aliases(self, data: object) -> bool:
        return True

    def represent_scalar(self, tag: str, value: str, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)


def _yaml(**tables: list[Json]) -> str:
    document = {"apiVersion": 1, **tables}
    return _HEADER + yaml.dump(document, Dumper=_Dumper, sort_keys=False, width=100)
