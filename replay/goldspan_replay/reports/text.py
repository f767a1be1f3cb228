"""The reports that are text: for a terminal, a pull request and a CI server."""

import re
from typing import TextIO
from xml.etree import ElementTree

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from goldspan_replay.backtest.result import Backtest
from goldspan_replay.reports.backtest_tables import AMOUNTS_TITLE, RATES_TITLE
from goldspan_replay.reports.tables import Report, headline, notes, subject, tables
from goldspan_replay.results.comparison import Comparison

# Control characters steer a terminal, and XML cannot hold them.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
_SUMMARIES = ("Gate", RATES_TITLE, AMOUNTS_TITLE)  # In Markdown they come first.
_COLOURS = {
    **dict.fromkeys(("passed", "better", "no worse", "same"), "green"),
    **dict.fromkeys(("failed", "error", "regression", "worse", "diverged"), "red"),
    **dict.fromkeys(("unscored", "not_run", "changed", "unclear"), "yellow"),
}


def printable(text: str) -> str:
    return _UNPRINTABLE.sub("\ufffd", text)


def print_report(report: Report, file: TextIO) -> None:
    console = Console(file=file, width=None if file.isatty() else 120)
    console.print(Text(printable(subject(report)), "bold"), end="\n\n", soft_wrap=True)
    for table in tables(report):
        columns = (Column(Text(printable(name)), overflow="fold") for name in table.header)
        grid = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False)
        for row in table.rows:
            grid.add_row(*(Text(printable(cell), _COLOURS.get(cell, "")) for cell in row))
        console.print(Text(printable(table.title), "bold"), grid, "")
    for note in notes(report):
        console.print(Text(printable(note)), soft_wrap=True)
    console.print(Text(headline(report), "bold green" if report.ok else "bold red"))


def to_markdown(report: Report) -> str:
    def escape(text: str) -> str:
        line = " ".join(printable(text).split())
        line = re.sub(r"[\\`*\[\]<>|~&$#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", line)
        return line.replace("@", "@&#8203;")  # An answer must not notify anyone.

    lines = [f"## {headline(report)}", "", escape(subject(report)), ""]
    lines += [f"- {escape(note)}" for note in notes(report)]
    for table in sorted(tables(report), key=lambda table: table.title not in _SUMMARIES):
        lines += ["", f"### {escape(table.title)}", ""]
        for row in (table.header, ["---"] * len(table.header), *table.rows):
            lines.append(f"| {' | '.join(map(escape, row))} |")
    return "\n".join(lines) + "\n"


def to_junit(report: Report) -> str:
    """A suite of cases for each agent, and a suite of the gate's checks."""
    root = ElementTree.Element("testsuites", name="goldspan")
    for evaluation in report.evaluations if isinstance(report, Comparison) else [report]:
        agent = printable(evaluation.agent)
        suite = ElementTree.SubElement(root, "testsuite", name=agent)
        # A backtest is decided by its rates, and not by any one run.
        for result in () if isinstance(evaluation, Backtest) else evaluation.results:
            run = result.outcome
            kind = None if run.passed else "failure" if run.status == "failed" else "error"
            test = _add_test(suite, result.id, kind, run.explanation)
            test.set("time", f"{(run.latency_ms or 0) / 1000:.3f}")
            ElementTree.SubElement(test, "system-out").text = printable(run.output or "")
        suite = ElementTree.SubElement(root, "testsuite", name=f"{agent} gate")
        for check in evaluation.checks:
            _add_test(suite, check.name, None if check.passed else "failure", check.detail)
    for element in (root, *root):
        for count, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error")):
            element.set(count, str(len(element.findall(f".//{tag}"))))
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="utf-8", xml_declaration=True).decode() + "\n"  # type: ignore[no-any-return]


def _add_test(
    suite: ElementTree.Element, name: str, fault: str | None, why: str
) -> ElementTree.Element:
    test = ElementTree.SubElement(
        suite, "testcase", classname=suite.attrib["name"], name=printable(name)
    )
    if fault:
        ElementTree.SubElement(test, fault, message=printable(why)).text = printable(why)
    return test
