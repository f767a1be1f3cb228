"""The grounding scorer."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from goldspan_scorers.grounding import guide_features
from goldspan_scorers.grounding.comparison import CheckedClaim, EvidenceComparison, compare
from goldspan_scorers.grounding.features import Floats
from goldspan_scorers.grounding.figures import CLAIM_KINDS, ClaimKind
from goldspan_scorers.grounding.model import SHIPPED, Model, answer_features
from goldspan_scorers.score import Score
from goldspan_traces import Run

_MOST_REPORTED = 20
_LONGEST_QUOTE = 300
_LONGEST_PREPARED = 5000  # An analysis takes a hundred times the memory of its answer.


class _Analysis(NamedTuple):
    comparison: EvidenceComparison
    word_risks: Floats
    answer_features: Floats


class Grounding:
    """Gives the probability that a run's answer is supported by its evidence.

    `model` is a file from `goldspan grounding train`; without one, the shipped weights are used.
    """

    def __init__(self, model: Path | None = None) -> None:
        self._model = Model.load(Path(model or SHIPPED))
        self.version = f"2-{self._model.digest}"
        self._analysed: dict[int, tuple[Run, _Analysis | Score]] = {}  # By the run's `id()`.
        self._latest: tuple[Run, _Analysis] | None = None

    def prepare(self, runs: Sequence[Run]) -> None:
        """Analyses the runs that come next. The model's work on all of them at once costs less."""
        runs = [run for run in runs if len(run.output or "") <= _LONGEST_PREPARED]
        analyses = list(map(self._weigh, [_compare(run) for run in runs]))
        self._analysed = {id(run): (run, each) for run, each in zip(runs, analyses, strict=True)}

    def __call__(self, run: Run) -> Score:
        analysis = self._analysed.pop(id(run), (run, None))[1] or self._weigh(_compare(run))
        if isinstance(analysis, Score):
            return analysis
        self._latest = run, analysis
        comparison, risks, features = analysis
        value = self._model.grounded(features)
        passed = value >= 0.5
        blamed = [] if passed else _to_blame(comparison.findings, risks.tolist())
        answer = run.output or ""
        unsupported = [
            {
                "text": answer[finding.claim.start : finding.claim.end],
                "start": finding.claim.start,
                "end": finding.claim.end,
                "kind": _kind(finding),
                "figures": _wrong_figures(finding),
                "evidence": finding.passage[:_LONGEST_QUOTE],
            }
            for finding in sorted(blamed, key=lambda finding: finding.claim.start)
        ]
        reason = _reason(answer, blamed) if blamed else "the evidence supports the answer"
        details: dict[str, object] = {"unsupported": unsupported}
        if blamed:
            details["kind"] = _kind(blamed[0])
        return Score(value=value, passed=passed, reason=reason, details=details)

    def features(self, run: Run) -> str | None:
        """What a learned guide reads of a run. It costs least right after the run was scored."""
        latest, self._latest = self._latest, None
        analysis = latest[1] if latest and latest[0] is run else self._weigh(_compare(run))
        return None if isinstance(analysis, Score) else guide_features.encode(*analysis)

    def _weigh(self, comparison: EvidenceComparison | Score) -> _Analysis | Score:
        if isinstance(comparison, Score):
            return comparison
        risks = self._model.word_risks(comparison.words)
        return _Analysis(comparison, risks, answer_features(comparison, risks))


def _compare(run: Run) -> EvidenceComparison | Score:
    # Passes are skipped as well as failures, or the rate would be biased.
    if run.lacks("output", "input", "documents", "tool_results", "history", "system_prompt"):
        return Score.skipped("the sender dropped some of the evidence", cause="truncated")
    return compare(run)


def _to_blame(findings: list[CheckedClaim], word_risks: list[float]) -> list[CheckedClaim]:
    """The claims with a wrong figure, and those nearly as risky as the worst; the worst first."""
    risks = [sum(word_risks[finding.rows]) for finding in findings]
    bar = 0.6 * max(risks)
    if any(finding.wrong for finding in findings):
        bar = max(bar, 1.5)
    ranked = sorted(zip(findings, risks, strict=True), key=lambda p: (not p[0].wrong, -p[1]))
    return [finding for finding, risk in ranked if finding.wrong or risk >= bar][:_MOST_REPORTED]


def _kind(finding: CheckedClaim) -> ClaimKind:
    if not finding.wrong:
        return "statement"
    figure = finding.wrong[0]
    return "amount" if figure.step == 0.01 and not figure.unit else CLAIM_KINDS[figure.kind]


def _wrong_figures(finding: CheckedClaim) -> list[str]:
    return [finding.claim.text[each.start : each.end][:40] for each in finding.wrong[:5]]


def _reason(answer: str, blamed: list[CheckedClaim]) -> str:
    worst = blamed[0]
    quote = answer[worst.claim.start : worst.claim.end][:_LONGEST_QUOTE]
    others = f" (and {len(blamed) - 1} more)" if len(blamed) > 1 else ""
    if not worst.wrong:
        return f'the evidence does not support "{quote}"{others}'
    figures = ", ".join(_wrong_figures(worst))
    return f'the evidence does not have {figures}: "{quote}"{others}'
