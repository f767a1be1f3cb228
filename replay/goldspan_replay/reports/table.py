"""The table of plain text from which every report is built."""

from collections.abc import Sequence
from dataclasses import dataclass

from goldspan_replay.results.gate import GateCheck


@dataclass(frozen=True)
class ReportTable:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


def cut_short(
    title: str, header: Sequence[str], rows: Sequence[Sequence[str]], most: int
) -> ReportTable:
    """The first rows, and one that counts the rest."""
    more = [f"and {len(rows) - most} more", *[""] * (len(header) - 1)]
    return ReportTable(title, header, [*rows[:most], more] if len(rows) > most else rows)


def gate_table(checks: Sequence[GateCheck]) -> ReportTable:
    rows = [(c.name, "passed" if c.passed else "failed", shorten(c.detail, 600)) for c in checks]
    return ReportTable("Gate", ("check", "result", "detail"), rows)


def shorten(text: str, length: int = 200) -> str:
    line = " ".join(text[: 4 * length].split())
    return line if len(line) <= length else line[: length - 1] + "…"
