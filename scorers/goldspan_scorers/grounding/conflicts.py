"""Claims that a record contradicts, although none of their figures is missing from it."""

import re
from collections.abc import Iterator, Sequence

from goldspan_scorers.grounding.claims import Claim
from goldspan_scorers.grounding.facts import usual_forms
from goldspan_scorers.grounding.figures import Figure, find_figures
from goldspan_scorers.grounding.lexicon import NEGATIONS
from goldspan_scorers.grounding.text import word_set, words

# For each state, the words by which the evidence may say or imply it.
_STATES = {
    "cancelled|canceled": "cancel|void",
    "delivered": "delivered|complete|fulfil|received|arrived",
    "shipped|dispatched": "shipped|dispatched|transit|deliver| sent|fulfil|complete",
    "approved|accepted": "approv|accept|confirmed|succe|complete|issued|processed|refunded|: ok",
    "denied|rejected|declined": "denied|reject|declin|refus|fail|error|ineligible",
    "refunded": "refund|credited|revers",
    "delayed": "delay| late|postpon",
    "expired": "expired|lapsed|inactive",
}
_STATE = re.compile(f" (?:{'|'.join(_STATES)})")  # Far quicker to rule out than what follows.
_ASSERTED = re.compile(
    rf"\b(?:is|was|were|been|has|have|'s|'ve) (?:now |already |\w+ly )?({'|'.join(_STATES)})\b"
)
_SUPPOSING = NEGATIONS | word_set("if once when until after before unless whether soon")
_STATUS = re.compile(r"""(?:status|state)["']?[:=]""")
_FIELD = re.compile(r"([a-z_ ]{1,40}): ([^,]*\d[^,]*)")
_NAMED = re.compile(r"\b(total|balance|tax|shipping|discount)(?: is| was| of| comes to|:) \W?$")
_NUMERIC_FIELD = re.compile(r"\b([a-z_]{1,40}): (\d+(?:\.\d+)?)(?:, |$)", re.MULTILINE)
_MOST_RECORDS = 300


def wrong_states(claim: Claim, evidence: str) -> list[Figure]:
    """A claim that "it was cancelled", where the evidence gives a status that does not say so."""
    asserted = _ASSERTED.search(claim.text) if _STATE.search(claim.text) and claim.words else None
    if not asserted or not _SUPPOSING.isdisjoint(words(claim.text)):
        return []
    signs = next(signs for state, signs in _STATES.items() if asserted[1] in state.split("|"))
    if any(sign in evidence for sign in signs.split("|")) or not _STATUS.search(evidence):
        return []
    return [Figure("state", *asserted.span(1))]


def wrong_fields(claim: Claim, evidence: str) -> Iterator[Figure]:
    """A "total" that is the value of another field, where the evidence has a total of its own."""
    for figure in claim.figures:
        named = figure.kind == "amount" and _NAMED.search(claim.text[: figure.start][-40:])
        if not named or f"{named[1]}: " not in evidence:
            continue
        fields = [(key, float(value)) for key, value in _NUMERIC_FIELD.findall(evidence[:50_000])]
        holders = [key for key, value in fields if value in figure.values]
        is_given = any(key.endswith(named[1]) for key, _ in fields)
        if is_given and holders and not any(named[1] in key for key in holders):
            yield figure


def misplaced(claim: Claim, passages: Sequence[str]) -> Iterator[Figure]:
    """An amount or date that is given for one record, and is another record's in that field."""
    codes = {claim.text[each.start : each.end] for each in claim.figures if each.kind == "id"}
    figures = [each for each in claim.figures if each.kind in ("amount", "date")]
    if len(codes) != 1 or not figures or len(passages) > _MOST_RECORDS:
        return
    value = f": {codes.pop()},"
    own = [passage for passage in passages if value in f"{passage.lower()},"]
    if len(own) != 1:
        return
    record = f"{own[0].lower()}, "
    if all(any(map(record.__contains__, usual_forms(claim.text, each))) for each in figures):
        return
    fields = _fields(own[0])
    held = set().union(*fields.values())
    said = {reading for figure in figures for reading in _readings(figure)}
    alike = [passage for passage in passages if passage[:4] == own[0][:4]]
    for figure in figures:
        if (readings := _readings(figure)) & held:
            continue
        others = (other for other in map(_fields, alike) if other.keys() == fields.keys())
        if any(readings & o[key] and not said & fields[key] for o in others for key in fields):
            yield figure


def _fields(passage: str) -> dict[str, set[object]]:
    return {
        key.strip(): {reading for figure in find_figures(value) for reading in _readings(figure)}
        for key, value in _FIELD.findall(passage.lower())
    }


def _readings(figure: Figure) -> set[object]:
    return set() if figure.kind == "time" else {*figure.values, *(d[1:] for d in figure.dates)}
