"""Where the report of `eval`, `compare` or `replay` goes."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from goldspan_replay import to_html, to_junit, to_markdown
from goldspan_replay.reports.tables import Report
from goldspan_replay.reports.text import print_report
from goldspan_traces import InputError


@dataclass(frozen=True)
class Outputs:
    as_json: bool
    html: Path | None = None
    junit: Path | None = None
    markdown: Path | None = None

    def __post_init__(self) -> None:
        """A path that cannot be written is refused before anything is paid for."""
        for path in filter(None, (self.html, self.junit, self.markdown)):
            folder = next(parent for parent in path.absolute().parents if parent.exists())
            if path.is_dir() or not (folder.is_dir() and os.access(folder, os.W_OK)):
                raise InputError(f"{path}: cannot write a report there")

    def publish(self, report: Report, out: TextIO) -> None:
        if self.as_json:
            print(json.dumps(report.to_json()), file=out)
        else:
            print_report(report, out)
        out.flush()
        files = ((self.html, to_html), (self.junit, to_junit), (self.markdown, to_markdown))
        for path, render in files:
            try:
                if path:
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.write_text(render(report), encoding="utf-8")
            except OSError as error:
                raise InputError(f"{path}: {error.strerror}") from error
