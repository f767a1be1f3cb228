"""The local classifiers as scorers.

They are imported only when built, since most commands need neither numpy nor scikit-learn.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import ClassVar

from goldspan_scorers.built_in import BuiltIn
from goldspan_scorers.cases.case import Case
from goldspan_scorers.config import ScoringConfig
from goldspan_scorers.score import Score
from goldspan_scorers.scorer import Scorer, Traits
from goldspan_traces import InputError, Run


class GroundingScorer(BuiltIn):
    traits: ClassVar[Traits] = Traits(advisory=True)
    model: Path | None = None

    def build(self, kind: str, config: ScoringConfig) -> Scorer:
        from goldspan_scorers.grounding import Grounding

        grounding = Grounding(self.model)
        return self._scorer(
            kind,
            version=grounding.version,
            function=partial(_classify, grounding),
            features=grounding.features,
            prepare=grounding.prepare,
            pure=True,
        )


class IntentScorer(BuiltIn):
    traits: ClassVar[Traits] = Traits(advisory=True)
    model: Path | None = None

    def build(self, kind: str, config: ScoringConfig) -> Scorer:
        from goldspan_scorers.intent import IntentAgreement, IntentRouter

        path = self.model or config.intent.model
        if path is None:
            raise InputError(
                "The intent scorer needs a model. Make one with `goldspan intent train`, and name "
                "it as `model` under [intent]."
            )
        agreement = IntentAgreement(IntentRouter.load(path))
        return self._scorer(kind, version=agreement.version, function=partial(_classify, agreement))


def _classify(classifier: Callable[[Run], Score], run: Run, case: Case | None) -> Score:
    return classifier(run)
