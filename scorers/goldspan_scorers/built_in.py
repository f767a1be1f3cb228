"""The base class of the scorers that ship with goldspan."""

from abc import abstractmethod
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any, ClassVar

from goldspan_files.config import Section
from goldspan_scorers.cases.case import Case
from goldspan_scorers.scorer import Scorer, Traits
from goldspan_traces import Run

if TYPE_CHECKING:
    from goldspan_scorers.config import ScoringConfig


class BuiltIn(Section):
    """A type of scorer. Its fields are the settings that its table in the configuration takes."""

    traits: ClassVar[Traits] = Traits()
    revision: ClassVar[int] = 1  # Raise it when a change to the code can change a verdict.

    @property
    def needs_case(self) -> bool:
        """Whether the scorer needs a golden case. Override this where the settings decide it."""
        return self.traits.needs_case

    @abstractmethod
    def build(self, kind: str, config: "ScoringConfig") -> Scorer:
        """Returns the scorer with these settings. `kind` is the type's name in the catalog."""

    def _scorer(self, kind: str, **fields: Any) -> Scorer:
        """Returns a scorer that has this type's traits."""
        traits = asdict(replace(self.traits, needs_case=self.needs_case))
        return Scorer(name=kind, **traits, **fields)


def case_or_blank(run: Run, case: Case | None) -> Case:
    """Returns the case, or one that expects nothing, so that scorers need not test for None."""
    return case or Case(input=run.input or "")
