"""The option `--margin`, of a backtest and of `versions compare`."""

from typing import Annotated

import typer

from goldspan_traces import InputError

Margin = Annotated[
    str | None,
    typer.Option(
        "--margin",
        metavar="SHARE",
        help="How many more runs may fail, as 0.02 or 2%, and still be no worse. Default: 5%.",
    ),
]


def parse_margin(text: str | None) -> float:
    from goldspan_stats.noninferiority import DEFAULT_MARGIN

    if text is None:
        return DEFAULT_MARGIN
    number, percent, rest = text.partition("%")
    try:
        margin = float(number) / (100 if percent else 1)
    except ValueError:
        margin = -1.0
    if rest.strip() or not 0 <= margin < 1:
        raise InputError(f"--margin takes a share below 1, such as 0.05 or 5%, and not {text!r}.")
    return margin
