"""The judge of hallucination: each claim of the answer against the evidence."""

from dataclasses import replace
from typing import Any, ClassVar

from goldspan_scorers.cases.case import Case
from goldspan_scorers.checks.base import answer_of, skip
from goldspan_scorers.judge.scorer import JudgeScorer, described, object_of
from goldspan_scorers.judge.transcript import NOT_RECORDED, SOURCE_CHARACTERS, Part, parts_of
from goldspan_scorers.score import Score
from goldspan_scorers.scorer import Traits
from goldspan_traces import Run

_TASK = """\
List each claim of fact in <answer>, and decide whether the evidence supports it.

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

_SOURCES = {
    *("document", "context", "system_prompt", "model_prompt"),
    *("tool_result", "tool_error", "earlier_tool_result"),
}


class Hallucination(JudgeScorer):
    """The value is the share of the claims that are supported; one that is not fails the run."""

    traits: ClassVar[Traits] = replace(JudgeScorer.traits, guide="grounding")

    def task(self) -> str:
        return _TASK

    def reply_schema(self) -> dict[str, Any]:
        claim = {
            "text": described("string", "The claim, in the answer's own words."),
            "reasoning": described("string", "What the evidence says of it, in a sentence."),
            "supported": described("boolean", "True if the evidence supports the claim."),
        }
        return object_of({"claims": {"type": "array", "items": object_of(claim)}})

    def material(self, run: Run, case: Case) -> list[Part]:
        if not answer_of(run).strip():
            raise skip("the answer is empty", "no_claims")
        # The golden output is no evidence: the agent never saw it.
        parts = parts_of(run, replace(case, golden_output=None))
        sources = {part.text.strip() for part in parts if part.tag in _SOURCES} - {"", NOT_RECORDED}
        if not sources and len(run.input or "") < SOURCE_CHARACTERS:
            raise skip("there is no evidence to check the answer against", "no_evidence")
        return parts

    def read(self, verdict: dict[str, Any], run: Run) -> Score:
        claims = verdict["claims"]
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


def _locate(claim: dict[str, Any], answer: str) -> dict[str, Any]:
    """With its offsets in the answer, where the judge quoted it to the letter."""
    text = claim["text"] if claim["text"] in answer else claim["text"].replace("&lt;", "<")
    start = answer.find(text) if text else -1
    span = {"start": start, "end": start + len(text)} if start >= 0 else {}
    return {"text": text, "reason": claim["reasoning"], **span}
