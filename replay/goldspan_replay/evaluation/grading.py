"""Grades a case: chooses its scorers, and combines their scores into an outcome."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from goldspan_replay.config import EvalConfig
from goldspan_replay.evaluation.fixes import RUN_ERROR, abstained, as_required, error_score
from goldspan_replay.results.result import UNCHECKED, Outcome, Status
from goldspan_replay.results.workflow import edges_of
from goldspan_replay.targets.reply import Conversation, Reply, Target
from goldspan_scorers.cases.case import Case
from goldspan_scorers.registry import build_scorers, case_scorers
from goldspan_scorers.score import Score
from goldspan_scorers.scorer import Scorer, apply
from goldspan_traces import Document, InputError, Message, Run
from goldspan_traces.history import as_history

_NOT_ASKED = ("no_expectation", "filtered")
NO_JUDGE = "To compare the words instead, pass --scorer exact_match or --scorer token_f1"


@dataclass(frozen=True)
class Grader:
    deciding: Sequence[Scorer]
    advisory: Sequence[Scorer] = ()
    required: Sequence[Scorer] = ()  # Each decides only the cases that name it in `must_pass`.

    @classmethod
    def of(cls, config: EvalConfig) -> "Grader":
        """The scorers of the cases' expectations, of the configuration, and those asked for."""
        asked = config.eval.scorers
        named = build_scorers(config, [*config.scorers, *asked, "grounding"])
        scorers = {scorer.name: scorer for scorer in (*case_scorers(config), *named)}
        if any(scorer.compares_output == "literally" for scorer in scorers.values()):
            # Asking for a literal comparison replaces the judge's, unless both were asked for.
            chosen = {*asked, *config.scorers}
            scorers = {
                name: scorer
                for name, scorer in scorers.items()
                if scorer.compares_output != "by_judge" or name in chosen
            }
        advisory = [each for name, each in scorers.items() if each.advisory and name not in asked]
        return cls([each for each in scorers.values() if each not in advisory], advisory)

    def for_cases(self, cases: Sequence[Case], config: EvalConfig) -> "Grader":
        """Adds the scorers that the cases have to pass."""
        names = {name: case for case in cases for name in _must_pass(case) if name != RUN_ERROR}
        required = []
        for name, case in names.items():
            try:
                required += build_scorers(config, [name])
            except InputError as error:
                raise InputError(f"The must_pass of case {case.id}: {error}") from error
        return replace(self, required=required)

    def grade(self, case: Case, replies: Sequence[Reply]) -> Outcome:
        """Scores the replies to a case's turns. A run that failed is not scored."""
        whole = _whole(replies)
        outcome = Outcome.of(whole.run, "error" if whole.error else "unscored")
        outcome = replace(
            outcome,
            error=whole.error,
            numbers=whole.numbers,
            llm_calls=outcome.llm_calls if whole.shows_models else None,
            tool_calls=outcome.tool_calls if whole.shows_tools else None,
            edges=tuple(edge for reply in replies for edge in edges_of(reply.run)),
            replies=tuple(reply.run.output for reply in replies) if case.turns else (),
        )
        if whole.error:
            return outcome
        scores = list(self._required_scores(case, whole))
        for turn, reply in zip(case.turns, replies, strict=False):
            scores += self._required_scores(turn, reply)
        if abstained(scores):  # It is a fix, though it leaves out the facts of the bad answer.
            case = replace(case, expected_keywords=())
        deciding, advisory = (
            [scorer for scorer in scorers if scorer.name not in case.must_pass]
            for scorers in (self.deciding, self.advisory)
        )
        scores += self._scores(deciding, case, replies, whole)
        reported = self._scores(advisory, case, replies, whole)
        reported = (score for score in reported if score.status != "skipped")
        return replace(outcome, status=_status(scores), scores=(*scores,), advisory=(*reported,))

    def _required_scores(self, case: Case, reply: Reply) -> Iterator[Score]:
        if RUN_ERROR in case.must_pass:
            yield error_score(reply.run)
        for scorer in self.required:
            if scorer.name in case.must_pass:
                # A replayed run may lack the service or intent to which the scorer is limited.
                scorer = replace(scorer, services=(), intents=(), attributes={})
                for score in self._score(scorer, case, reply):
                    yield as_required(score, scorer, reply.run, case)

    def _scores(
        self, scorers: Sequence[Scorer], case: Case, replies: Sequence[Reply], whole: Reply
    ) -> Iterator[Score]:
        for scorer in scorers:
            for number, (turn, reply) in enumerate(zip(case.turns, replies, strict=False), 1):
                if not scorer.per_conversation and (
                    turn.expects_something or not scorer.needs_case
                ):
                    turn = replace(turn, context=turn.context or case.context)
                    for score in self._score(scorer, turn, reply):
                        yield replace(score, reason=f"turn {number}: {score.reason}")
            if not case.turns or scorer.needs_case or scorer.per_conversation:
                yield from self._score(scorer, case, whole)

    def _score(self, scorer: Scorer, case: Case, reply: Reply) -> Iterator[Score]:
        """The score, unless the case asks nothing of this scorer."""
        run = replace(reply.run, output=reply.run.output or "")  # Silence is a wrong answer.
        if case.context and not run.documents and not scorer.needs_case:
            run = replace(run, documents=(Document(text=case.context),))
        score = apply(scorer, run, case)
        if score.cause in _NOT_ASKED:
            return
        if scorer.needs_tool_calls and not reply.shows_tools:
            reason = (
                "the reply lists no tools; say where they are with `tools` under [target.paths]"
            )
            score = Score.skipped(reason, cause=UNCHECKED)
        elif score.cause == "no_api_key":
            score = _without_judge(scorer, run, case)
        elif score.status == "skipped" and scorer.needs_case and score.cause != "not_applicable":
            score = replace(score, cause=UNCHECKED)
        yield replace(score, name=scorer.name, version=scorer.version)


def _must_pass(case: Case) -> list[str]:
    return [name for each in (case, *case.turns) for name in each.must_pass]


def converse(target: Target, case: Case) -> list[Reply]:
    """Plays a case's turns, up to the first that fails."""
    conversation = Conversation(case)
    history: tuple[Message, ...] = ()
    replies = []
    for turn in case.turns or [case]:
        reply = target.ask(turn, conversation)
        replies.append(replace(reply, run=replace(reply.run, history=history or reply.run.history)))
        if reply.error:
            break
        answer = reply.run.output or ""
        conversation.history.append({"role": "user", "content": turn.input})
        conversation.history.append({"role": "assistant", "content": answer})
        history += as_history([reply.run])
    return replies


def _whole(replies: Sequence[Reply]) -> Reply:
    """A conversation as one run: the last answer, with the calls and the time of every turn."""
    runs = [reply.run for reply in replies]
    run = replace(
        runs[-1],
        start_ns=runs[0].start_ns,
        latency_ms=sum(run.latency_ms or 0.0 for run in runs),
        intent=next((run.intent for run in runs if run.intent), None),
        tool_calls=tuple(call for run in runs for call in run.tool_calls),
        model_calls=tuple(call for run in runs for call in run.model_calls),
        documents=tuple(document for run in runs for document in run.documents),
    )
    if len(runs) > 1:  # The calls are listed above, and the judge must not see them twice.
        said = (message for message in run.history if message.role != "tool" and message.text)
        run = replace(run, history=tuple(said))
    return replace(
        replies[-1],
        run=run,
        shows_tools=any(reply.shows_tools for reply in replies),
        shows_models=any(reply.shows_models for reply in replies),
    )


def _without_judge(scorer: Scorer, run: Run, case: Case) -> Score:
    if scorer.compares_output != "by_judge":
        return Score.error(f"it takes the judge, but {scorer.unavailable}", cause="no_api_key")
    words = (run.output or "").casefold().split()
    if any(words == golden.casefold().split() for golden in case.golden_outputs):
        return Score(value=1.0, passed=True, reason="the same words as the golden output")
    reason = f"it takes the judge to compare these, but {scorer.unavailable}. {NO_JUDGE}"
    return Score.error(reason, cause="no_api_key")


def _status(scores: Sequence[Score]) -> Status:
    if any(score.passed is False or score.cause == UNCHECKED for score in scores):
        return "failed"
    statuses = {score.status for score in scores}
    return "passed" if "ok" in statuses and "error" not in statuses else "unscored"
