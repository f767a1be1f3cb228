"""Points and ranges of time, as people write them in an address or on the command line."""

import re
import time
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from goldspan_traces import InputError

DAY_SECONDS = 86_400

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_LAST_NS = 2**63 - 1
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": DAY_SECONDS, "w": 7 * DAY_SECONDS}
_AMOUNT = r"(\d{1,9}(?:,\d{3}){0,2}(?:\.\d{1,3})?) ?(min|days?|[smhdw])"


@dataclass(frozen=True)
class Period:
    """From `since_ns`, up to but without `until_ns`."""

    since_ns: int = 0
    until_ns: int = _LAST_NS

    @classmethod
    def parse(cls, since: str | None = None, until: str | None = None) -> "Period":
        period = cls(parse_time(since) if since else 0, parse_time(until) if until else _LAST_NS)
        if period.since_ns > period.until_ns:
            raise InputError(f"since ({since}) is later than until ({until}).")
        return period

    @property
    def sql(self) -> str:
        """A condition on the column `time`."""
        return self.of("time")

    def of(self, column: str) -> str:
        """An open end is left out: ClickHouse 25.8 would prune weekly partitions wrongly by it."""
        bounds = ((">=", self.since_ns, 0), ("<", self.until_ns, _LAST_NS))
        conditions = [
            f"{column} {operator} fromUnixTimestamp64Nano(toInt64({time_ns:d}))"
            for operator, time_ns, open_end in bounds
            if time_ns != open_end
        ]
        return " AND ".join(conditions) or "true"


class ArrivalPeriod(Period):
    """A period that selects runs by when they arrived, whatever their senders' clocks said."""

    @property
    def sql(self) -> str:
        return self.of("arrived")


def parse_time(text: str) -> int:
    """Nanoseconds, from ISO 8601 (UTC unless it says otherwise), Unix time or an age like `6h`.

    It also reads times and ages as the pages print them: "2026-03-18 09:00 UTC (2 h 5 min ago)".
    """
    text = " ".join(text.split())
    if (seconds := _age(text.lower())) is not None:
        time_ns = time.time_ns() - round(seconds * 10**9)
    elif re.fullmatch(r"\d{1,12}(\.\d+)?", text):
        time_ns = round(float(text) * 1e6) * 1000
    elif re.fullmatch(r"\d{13}", text):  # Milliseconds, as Grafana writes them.
        time_ns = int(text) * 10**6
    else:
        time_ns = (_moment(text) - _EPOCH) // timedelta(microseconds=1) * 1000
    return min(max(time_ns, 0), _LAST_NS)


def midnight(seconds: float) -> int:
    """The start of a moment's day in UTC, in Unix seconds like the moment."""
    return max(int(seconds) // DAY_SECONDS * DAY_SECONDS, 0)


def iso(time_ns: int) -> str:
    moment = _EPOCH + timedelta(microseconds=time_ns // 1000)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _age(text: str) -> float | None:
    if text in ("now", "just now"):
        return 0
    age = re.fullmatch(rf"\(?(?:now-|-)?(?P<parts>(?:{_AMOUNT} ?){{1,4}})(ago|ahead)?\)?", text)
    if not age:
        return None
    parts = re.findall(_AMOUNT, age["parts"])
    seconds = sum(float(number.replace(",", "")) * _UNITS[unit[0]] for number, unit in parts)
    return -seconds if "ahead" in text else seconds


def _moment(text: str) -> datetime:
    bare = re.sub(r" ?UTC( \(.*\))?$", "", text, flags=re.IGNORECASE)
    try:
        # In an address, the "+" before an offset reads as a space.
        moment = datetime.fromisoformat(re.sub(r"(:\d\d(?:\.\d+)?) (\d\d:?\d\d)$", r"\1+\2", bare))
    except ValueError:
        raise InputError(
            f"{text[:60]!r} is not a time. Write 2026-03-18T09:00Z, Unix seconds or an age like 6h."
        ) from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
