"""Opening hours. Each time in "Monday to Sunday, 9 am to 5 pm" may be some other day's."""

import re
from collections.abc import Iterator, Sequence

from goldspan_scorers.grounding.claims import Claim
from goldspan_scorers.grounding.figures import WEEKDAYS, Figure, find_figures
from goldspan_scorers.grounding.lexicon import NEGATIONS
from goldspan_scorers.grounding.text import word_set, words

Week = dict[int, list[float]]  # For each day that is listed, its times in minutes after midnight.

_DAY = "|".join(WEEKDAYS)
_ENTRY = re.compile(rf"\b({_DAY}): ([^,]*)")
_DAYS = re.compile(
    rf"(?P<first>{_DAY})s?(?:(?: ?- ?| to | through | thru )(?P<last>{_DAY})s?)?"
    r"|(?P<weekdays>weekdays?)|(?P<weekend>weekends?)|every ?day|daily|(?:seven|7) days a week"
)
_OPENING = word_set("open opens hours operates operating")
_EXCEPTING = NEGATIONS | word_set("except excluding apart closed vary varies varying most some if")
_NAMED_TIMES = {"midnight": 0, "noon": 720}
_FEWEST_DAYS, _MOST_WEEKS = 4, 50


def read_weeks(passages: Sequence[str]) -> list[Week]:
    """The records that give times for most days of the week, under the days' names."""
    weeks = []
    for passage in (each.lower() for each in passages if "day: " in each):
        week = {WEEKDAYS.index(day): _times(hours) for day, hours in _ENTRY.findall(passage)}
        if sum(len(times) > 1 for times in week.values()) >= _FEWEST_DAYS:
            weeks.append(week)
    return weeks if len(weeks) <= _MOST_WEEKS else []


def wrong_hours(claim: Claim, weeks: Sequence[Week], evidence: str) -> Iterator[Figure]:
    """The days for which a claim gives opening hours that fit none of the weeks."""
    said = set(words(claim.text))
    if not claim.words or said.isdisjoint(_OPENING) or not said.isdisjoint(_EXCEPTING):
        return
    times = {value for figure in claim.figures if figure.kind == "time" for value in figure.values}
    times.update(_NAMED_TIMES[name] for name in said & _NAMED_TIMES.keys())
    for found in _DAYS.finditer(claim.text):
        if not any(all(_fits(w, day, times, evidence) for day in _days(found)) for w in weeks):
            yield Figure("weekday", *found.span())
            return


def _fits(week: Week, day: int, times: set[float], evidence: str) -> bool:
    if day not in week:
        return WEEKDAYS[day] in evidence
    if len(set(week[day])) < 2:  # Words, or 0:00-0:00, which is used for both always and never.
        return f"{WEEKDAYS[day]}: closed" not in evidence
    # A claim may give only the opening times, or only the closing ones.
    ranges = [each for each in week.values() if len(set(each)) > 1]
    return all(
        week[day][side] in times or times.isdisjoint(each[side] for each in ranges)
        for side in (0, -1)
    )


def _days(found: re.Match[str]) -> list[int]:
    if not found["first"]:
        return list(range(5) if found["weekdays"] else range(5 * bool(found["weekend"]), 7))
    first, last = (WEEKDAYS.index(day) for day in (found["first"], found["last"] or found["first"]))
    return [(first + ahead) % 7 for ahead in range((last - first) % 7 + 1)]


def _times(hours: str) -> list[float]:
    return [figure.values[0] for figure in find_figures(hours) if figure.kind == "time"]
