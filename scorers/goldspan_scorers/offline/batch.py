"""Scoring many runs at once, and summing their scores up."""

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from statistics import fmean

from goldspan_scorers.cases.case import Case
from goldspan_scorers.score import Score
from goldspan_scorers.scorer import Scorer, apply
from goldspan_traces import Run
from goldspan_traces.history import MAX_TURNS, WINDOW_NS, with_history


@dataclass(frozen=True, kw_only=True)
class Tally:
    scored: int
    passed: int
    mean: float | None  # Of the scored runs only; the others are counted beside it.
    skipped: dict[str, int]  # By cause.
    errors: dict[str, int]
    cost_usd: float | None


def tally(scores: Sequence[Score]) -> Tally:
    values = [score.value for score in scores if score.value is not None]
    costs = [score.cost_usd for score in scores if score.cost_usd is not None]
    return Tally(
        scored=len(values),
        passed=sum(score.passed is True for score in scores),
        mean=fmean(values) if values else None,
        skipped=dict(Counter(str(s.cause) for s in scores if s.status == "skipped")),
        errors=dict(Counter(str(s.cause) for s in scores if s.status == "error")),
        cost_usd=sum(costs) if costs else None,
    )


def score_all(
    scorers: Sequence[Scorer], runs: Sequence[Run], cases: Sequence[Case | None], workers: int
) -> Iterator[Score]:
    """A score for each run and scorer, in that order. Paid and sampled scorers work in threads."""
    places = {index: (earlier, is_last) for index, earlier, is_last in _conversations(runs)}
    pool = ThreadPoolExecutor(workers)
    waiting: deque[Score | Future[Score]] = deque()
    try:
        for index, (turn, case) in enumerate(zip(runs, cases, strict=True)):
            earlier, is_last = places[index]
            for scorer in scorers:
                is_due = is_last or not scorer.per_conversation
                run = with_history(turn, earlier) if is_due and scorer.reads_history else turn
                if not is_due:
                    later = Score.skipped("the conversation went on", cause="not_last_turn")
                    waiting.append(replace(later, name=scorer.name, version=scorer.version))
                elif scorer.paid or scorer.sampled:
                    waiting.append(pool.submit(apply, scorer, run, case))
                else:
                    waiting.append(apply(scorer, run, case))
            while len(waiting) > 4 * workers * len(scorers):
                yield _result(waiting.popleft())
        yield from map(_result, waiting)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # An interrupt must stop the spending.


def _result(score: Score | Future[Score]) -> Score:
    return score if isinstance(score, Score) else score.result()


def _conversations(runs: Sequence[Run]) -> Iterator[tuple[int, list[Run], bool]]:
    """Gives each run's index, the earlier turns of its conversation, and whether it is the last."""
    turns: dict[object, list[int]] = {}
    for index, run in sorted(enumerate(runs), key=lambda pair: pair[1].start_ns):
        key = (run.service, run.origin, run.session_id) if run.session_id else index
        turns.setdefault(key, []).append(index)
    for indexes in turns.values():
        ordered = [runs[index] for index in indexes]
        for place, (index, later) in enumerate(zip(indexes, [*ordered[1:], None], strict=True)):
            is_last = later is None or later.start_ns - runs[index].start_ns > WINDOW_NS
            yield index, ordered[max(place - MAX_TURNS, 0) : place], is_last
