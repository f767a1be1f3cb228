"""Writes the reports of `eval`, `compare` and `replay` to the terminal and to files."""

import json
from pathlib import Path
from typing import TextIO

from goldspan_replay import to_html, to_junit, to_markdown
from goldspan_replay.reports.tables import Report
from goldspan_replay.reports.text import print_report
from goldspan_traces import InputError


def publish(
    report: Report,
    out: TextIO,
    *,
    as_json: bool,
    html: Path | None,
    junit: Path | None,
    markdown: Path | None,
) -> None:
    if as_json:
        print(json.dumps(report.to_json()), file=out)
    else:
        print_report(report, out)
    out.flush()
    for path, render in ((html, to_html), (junit, to_junit), (markdown, to_markdown)):
        try:
            if path:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(render(report), encoding="utf-8")
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}") from error
