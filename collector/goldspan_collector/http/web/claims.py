"""The sentences of an answer that scorers found unsupported, and where they stand in it."""

import itertools
import json
from dataclasses import dataclass, field
from typing import Any

from goldspan_collector.http.web.formats import MAX_CHARS, left_out
from goldspan_collector.queries.lookup import StoredRun

_MAX_CLAIMS = 50


@dataclass
class UnsupportedClaim:
    text: str
    positions: range  # Empty if the scorer did not quote the answer to the letter.
    scorers: list[str] = field(default_factory=list)
    evidence: str | None = None  # The nearest passage.
    reason: str | None = None


@dataclass(frozen=True)
class Exchange:
    """What the user said and the agent answered."""

    expired: bool
    input: str | None
    pieces: list[tuple[str, bool]]  # The answer, each piece with whether it is unsupported.
    claims: list[UnsupportedClaim]


def exchange(found: StoredRun, *, blind: bool = False) -> Exchange:
    """`blind` leaves out all that a scorer said."""
    if found.run is None:
        return Exchange(True, None, [], [])
    asked, answer = found.run.input, found.run.output or ""
    claims = [] if blind else _claims(found, answer)
    shown = answer[:MAX_CHARS] + left_out(answer)
    edges = {edge for claim in claims for edge in (claim.positions.start, claim.positions.stop)}
    cuts = sorted({0, len(shown), *(min(edge, len(answer), MAX_CHARS) for edge in edges)})
    pieces = [
        (shown[start:end], start < MAX_CHARS and any(start in claim.positions for claim in claims))
        for start, end in itertools.pairwise(cuts)
    ]
    return Exchange(False, asked, pieces, claims)


def _claims(found: StoredRun, answer: str) -> list[UnsupportedClaim]:
    claims: dict[tuple[str, range], UnsupportedClaim] = {}
    for score in found.scores:
        for entry in _unsupported(score.details):
            text, positions = entry["text"], _positions(entry, answer)
            claim = claims.setdefault((text, positions), UnsupportedClaim(text, positions))
            claim.scorers.append(score.name)
            claim.evidence = claim.evidence or entry.get("evidence")
            claim.reason = claim.reason or entry.get("reason")
    return sorted(claims.values(), key=lambda claim: claim.positions.start)


def _unsupported(details: str | None) -> list[dict[str, Any]]:
    """A user's own scorer may have put anything under this name."""
    listed = json.loads(details or "{}").get("unsupported")
    entries = listed[:_MAX_CLAIMS] if isinstance(listed, list) else []
    entries = [each if isinstance(each, dict) else {"text": each} for each in entries]
    return [each for each in entries if isinstance(each.get("text"), str) and each["text"]]


def _positions(entry: dict[str, Any], answer: str) -> range:
    text, start = entry["text"], entry.get("start")
    if not (isinstance(start, int) and start >= 0 and answer.startswith(text, start)):
        start = answer.find(text)
    return range(start, start + len(text)) if start >= 0 else range(0)
