"""The local classifier that checks every answer against its evidence."""

from goldspan_scorers.grounding.scorer import Grounding
from goldspan_scorers.grounding.sources import NO_EVIDENCE, evidence_of, has_evidence

__all__ = ["NO_EVIDENCE", "Grounding", "evidence_of", "has_evidence"]
