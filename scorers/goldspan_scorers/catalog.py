"""The built-in scorers by name, and which of them run without being asked for."""

from typing import Any

from goldspan_scorers import classifiers
from goldspan_scorers.built_in import BuiltIn
from goldspan_scorers.checks import (
    answers,
    assertions,
    fields,
    measurements,
    personal_data,
    text,
    tools,
)
from goldspan_scorers.judge import built_in_rubrics
from goldspan_scorers.judge.hallucination import Hallucination

BUILT_IN: dict[str, type[BuiltIn]] = {
    "grounding": classifiers.GroundingScorer,
    "intent": classifiers.IntentScorer,
    "hallucination": Hallucination,
    "answer_relevance": built_in_rubrics.AnswerRelevance,
    "context_relevance": built_in_rubrics.ContextRelevance,
    "task_completion": built_in_rubrics.TaskCompletion,
    "factual_accuracy": built_in_rubrics.FactualAccuracy,
    "safety": built_in_rubrics.Safety,
    "politeness": built_in_rubrics.Politeness,
    "conversation_success": built_in_rubrics.ConversationSuccess,
    "golden_output": built_in_rubrics.GoldenOutput,
    "rubric": built_in_rubrics.RubricOfCase,
    "exact_match": text.ExactMatch,
    "token_f1": text.TokenF1,
    "keyword_precision": text.KeywordPrecision,
    "assertions": assertions.Assertions,
    "regex": text.Regex,
    "structure": text.Structure,
    "refusal": text.Refusal,
    "no_answer": answers.NoAnswer,
    "model_errors": answers.ModelErrors,
    "json_schema": fields.JsonSchema,
    "field_accuracy": fields.FieldAccuracy,
    "expected_tools": tools.ExpectedTools,
    "forbidden_tools": tools.ForbiddenTools,
    "tool_errors": tools.ToolErrors,
    "loops": tools.Loops,
    "termination": tools.Termination,
    "retrieval_precision": measurements.RetrievalPrecision,
    "retrieval_recall": measurements.RetrievalRecall,
    "retrieval_mrr": measurements.RetrievalMrr,
    "expected_intent": measurements.ExpectedIntent,
    "latency": measurements.Latency,
    "cost": measurements.Cost,
    "personal_data": personal_data.PersonalData,
}

# The collector runs these on production traffic.
ONLINE_DEFAULTS = (
    "grounding",
    "hallucination",
    "no_answer",
    "model_errors",
    "tool_errors",
    "loops",
)

# An evaluation runs these on each case. Each is skipped where the case expects nothing of its kind.
CASE_DEFAULTS = (
    *("expected_intent", "keyword_precision", "expected_tools", "forbidden_tools"),
    *("field_accuracy", "retrieval_recall", "assertions", "rubric", "golden_output"),
)

# The collector runs these, with these settings, on a production run that resembles a case. They
# cover only the expectations that also hold for another user's request.
MATCHED_CASE_DEFAULTS: dict[str, dict[str, Any]] = {
    "expected_intent": {},
    "expected_tools": {"whole_conversation": True, "arguments": False},
    "forbidden_tools": {"whole_conversation": True},
    "rubric": {"behaviour_only": True},
    "golden_output": {"behaviour_only": True},
}
