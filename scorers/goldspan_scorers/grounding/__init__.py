"""The local classifier that holds every answer to its evidence."""

from goldspan_scorers.grounding.evidence import evidence_of
from goldspan_scorers.grounding.scorer import Grounding

__all__ = ["Grounding", "evidence_of"]
