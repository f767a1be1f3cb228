"""The collector's own log."""

import logging
from typing import Literal

LogFormat = Literal["text", "json"]


def start_logging(log_format: LogFormat) -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("goldspan_collector").setLevel(logging.INFO)
