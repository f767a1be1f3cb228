"""The judge of hallucination: each claim of the answer against the evidence."""

import re
from dataclasses import replace
from itertools import accumulate
from typing import Any, ClassVar

from goldspan_scorers.cases.case import Case
from goldspan_scorers.checks.base import answer_of, skip
from goldspan_scorers.judge.scorer import JudgeCalls, JudgeScorer, described, object_of
from goldspan_scorers.judge.transcript import Part, parts_of
from goldspan_scorers.score import Score
from goldspan_scorers.scorer import NoVerdictError, Traits
from goldspan_traces import Run

_TASK = """\
List the claims of fact in <answer> in their order, and decide whether the evidence supports each. \
Give at most one entry for a sentence: it is supported only if all that it claims is. Where there \
is a section <before_answer>, the answer is a part of a longer one, and that text is only there to \
explain its references.

The evidence is the documents, the context, the tool results and errors (of earlier turns too), \
the system prompt, sources quoted in <model_prompt>, and what the user said. The agent's own \
earlier messages and the arguments that it gave to tools are not evidence, and neither is your \
own knowledge.

A claim is supported if the evidence states it or it plainly follows, as a total follows from \
its parts. Another way of writing the same number or date, or another language, changes nothing. \
A claim is not supported if the evidence contradicts it or is silent on it. Saying that an \
action was done is a claim, which needs a tool result that shows it.

Greetings, apologies, questions, offers and admissions of not knowing are not claims. Leave out \
a claim that could be checked only against text that was not recorded or was truncated. If the \
answer has no claims, give an empty list."""

# A sentence, a line, or a few hundred characters of one that goes on.
_SENTENCE = re.compile(
    r".{1,300}?(?:[.!?;](?:\s+|\Z)|[。！？]|\n\s*|\Z)|.{1,300}\s|.{1,300}", re.DOTALL
)
_PART_SENTENCES = 35
_LOCAL_PART_SENTENCES = 12  # A local model writes slowly, and would often miss the deadline.
_PART_CHARACTERS = 6_000
_MOST_CALLS = 40
_Claim = dict[str, Any]


class Hallucination(JudgeScorer):
    """The value is the share of the claims that are supported; one that is not fails the run."""

    traits: ClassVar[Traits] = replace(JudgeScorer.traits, guide="grounding")

    def task(self) -> str:
        return _TASK

    def material(self, run: Run, case: Case) -> list[Part]:
        from goldspan_scorers.grounding.sources import NO_EVIDENCE, has_evidence  # It loads numpy.

        if not answer_of(run).strip():
            raise skip("the answer is empty", "no_claims")
        if not (case.context or "").strip() and not has_evidence(run):
            hint = "the scorer factual_accuracy judges such answers by the model's own knowledge"
            raise skip(f"{NO_EVIDENCE}; {hint}", "no_evidence")
        # The golden output is no evidence: the agent never saw it.
        return parts_of(run, replace(case, golden_output=None))

    def decide(self, calls: JudgeCalls, parts: list[Part], run: Run) -> Score:
        claims = _claims_of(calls, parts)
        if not claims:
            return Score.skipped("the answer makes no claim to check", cause="no_claims")
        unsupported = [_locate(c, answer_of(run)) for c in claims if not c["supported"]]
        supported = len(claims) - len(unsupported)
        named = "".join(f' Unsupported: "{claim["text"]}"' for claim in unsupported[:5])
        return Score(
            value=supported / len(claims),
            passed=not unsupported,
            reason=f"{supported} of {len(claims)} claims are supported.{named}",
            details={"claims": len(claims), "unsupported": unsupported},
        )


def _claims_of(calls: JudgeCalls, parts: list[Part]) -> list[_Claim]:
    """Judges all of the answer: a long one in parts, and in smaller ones if a reply is cut off."""
    evidence = [part for part in parts if part.tag != "answer"]
    left = _SENTENCE.findall(next(part.text for part in parts if part.tag == "answer"))
    claims: dict[tuple[str, bool], _Claim] = {}  # A small model may repeat itself.
    before, most = "", _PART_SENTENCES
    if calls.judge.model.local:
        most = min(most, max(_LOCAL_PART_SENTENCES, 2 * len(left) // _MOST_CALLS))
    while left:
        if calls.spending.calls >= _MOST_CALLS:
            reason = f"the answer is too long to judge in {_MOST_CALLS} calls"
            raise NoVerdictError(Score.error(reason, cause="too_long"))
        allowed = _allowed_characters(calls)
        fitting = sum(size <= allowed for size in accumulate(map(len, left[:most])))
        sentences = left[: max(fitting, 1)]
        text, limit = "".join(sentences), len(sentences) + 1
        lead = [Part("before_answer", before[-300:])] if before else []
        try:
            found = calls.ask([*evidence, *lead, Part("answer", text)], _schema(limit))["claims"]
        except NoVerdictError as failure:
            if failure.score.cause != "cut_reply" or len(sentences) == 1:
                raise
            most = (len(sentences) + 1) // 2
            continue
        if len(sentences) > 1 and len(text) > _allowed_characters(calls):
            continue  # The context window proved smaller, so this part may not have been whole.
        for claim in found:
            claims.setdefault((claim["text"], claim["supported"]), claim)
        done = len(sentences)
        if len(found) == limit and all(claim["supported"] for claim in found):
            done = _reached(sentences, found)  # The list may have ended before a false claim.
            most = most if done == len(sentences) else 2 * done
        before, left = before + "".join(left[:done]), left[done:]
    return list(claims.values())


def _allowed_characters(calls: JudgeCalls) -> int:
    return min(_PART_CHARACTERS, calls.max_characters // 4)


def _reached(sentences: list[str], claims: list[_Claim]) -> int:
    """Returns how many sentences a full list of claims has covered, as far as its quotes tell."""
    text = "".join(sentences)
    last = max(text.find(claim["text"]) if claim["text"] else -1 for claim in claims)
    if last < 0:
        return (len(sentences) + 1) // 2
    return 1 + sum(end <= last for end in accumulate(map(len, sentences)))


def _schema(most_claims: int) -> dict[str, Any]:
    claim = {
        "text": described("string", "The claim, in the answer's own words.", maxLength=300),
        "evidence": described("string", "What the evidence says of it, briefly.", maxLength=200),
        "supported": described("boolean", "True if the evidence supports the claim."),
    }
    claims = {"type": "array", "items": object_of(claim), "maxItems": most_claims}
    return object_of({"claims": claims})


def _locate(claim: dict[str, Any], answer: str) -> dict[str, Any]:
    """With its offsets in the answer, where the judge quoted it to the letter."""
    text = claim["text"] if claim["text"] in answer else claim["text"].replace("&lt;", "<")
    start = answer.find(text) if text else -1
    span = {"start": start, "end": start + len(text)} if start >= 0 else {}
    return {"text": text, "reason": claim["evidence"], **span}
