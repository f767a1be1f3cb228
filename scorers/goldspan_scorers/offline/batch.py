"""Scoring many runs at once, and summing their scores up."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from statistics import fmean

from goldspan_scorers.cases.case import Case
from goldspan_scorers.checks.base import as_text
from goldspan_scorers.score import Score
from goldspan_scorers.scorer import Scorer, apply
from goldspan_traces import Message, Run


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
    wholes = _conversations(runs) if any(scorer.per_conversation for scorer in scorers) else {}
    pool = ThreadPoolExecutor(workers)
    waiting: deque[Score | Future[Score]] = deque()
    try:
        for index, (turn, case) in enumerate(zip(runs, cases, strict=True)):
            for scorer in scorers:
                run = wholes.get(index) if scorer.per_conversation else turn
                if run is None:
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


def _conversations(runs: Sequence[Run]) -> dict[int, Run]:
    """The last turn of each conversation by its index, with a history if it has none."""
    turns: dict[object, list[int]] = {}
    for index, run in sorted(enumerate(runs), key=lambda pair: pair[1].start_ns):
        key = (run.service, run.origin, run.session_id) if run.session_id else index
        turns.setdefault(key, []).append(index)
    return {
        last: replace(
            runs[last], history=runs[last].history or as_history(runs[i] for i in earlier)
        )
        for *earlier, last in turns.values()
    }


def as_history(turns: Iterable[Run]) -> tuple[Message, ...]:
    """What was said, with the tool results and documents that are evidence for later turns."""
    return tuple(message for run in turns for message in _messages(run))


def _messages(run: Run) -> Iterator[Message]:
    yield Message(role="user", text=run.input)
    for call in run.tool_calls:
        yield Message(role="assistant", tool_calls=(replace(call, result=None),))
        if call.result is not None:
            yield Message(role="tool", text=as_text(call.result), call_id=call.call_id)
    yield from (Message(role="tool", text=document.text) for document in run.documents)
    yield Message(role="assistant", text=run.output)
