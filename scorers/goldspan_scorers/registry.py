"""From names and the configuration to scorers."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, Field, ValidationError, field_validator

from goldspan_files.config import Section, explain, unknown
from goldspan_scorers.cases.case import Case
from goldspan_scorers.checks import fields, figures, personal_data, text, tools
from goldspan_scorers.checks.base import Check, OneOrMore, Share
from goldspan_scorers.custom import custom_scorer
from goldspan_scorers.judge import standards
from goldspan_scorers.judge.client import Judge, JudgeConfig
from goldspan_scorers.judge.hallucination import Hallucination
from goldspan_scorers.judge.question import Question
from goldspan_scorers.judge.rubric import Rubric
from goldspan_scorers.judge.transcript import GUIDE
from goldspan_scorers.scorer import Scorer, fingerprint
from goldspan_traces import InputError, Run
from goldspan_traces.prices import Price, Prices
from goldspan_traces.redaction.redactor import Redaction


class ScorerConfig(Section):
    """A table `[scorers.NAME]`. Its other keys are the settings of the scorer that it uses."""

    model_config = ConfigDict(extra="allow")

    use: str | None = None  # A built-in name or module:function; by default NAME itself.
    enabled: bool = True
    version: str | int | None = None
    sampled: bool | None = None
    guide: str | None = None
    per_conversation: bool | None = None
    threshold: Share | None = None
    service: OneOrMore[str] = ()
    intent: OneOrMore[str] = ()
    attributes: dict[str, OneOrMore[str | bool | int | float]] = Field(default_factory=dict)

    @field_validator("attributes", mode="before")
    @classmethod
    def _join_dotted_keys(cls, table: Any) -> Any:
        """TOML reads an unquoted `app.tier = 2` as a table inside a table."""
        if not isinstance(table, dict):
            return table
        flat: dict[str, Any] = {}
        for key, value in table.items():
            if isinstance(value, dict):
                flat |= cls._join_dotted_keys({f"{key}.{k}": v for k, v in value.items()})
            else:
                flat[key] = value
        return flat


class ClassifierConfig(Section):
    model: Path | None = None


class ScoringConfig(Section):
    prices: dict[str, Price] = Field(default_factory=dict)
    judge: JudgeConfig = JudgeConfig()
    scorers: dict[str, ScorerConfig] = Field(default_factory=dict)
    intent: ClassifierConfig = ClassifierConfig()
    redaction: Redaction = Redaction()

    @cached_property
    def judge_client(self) -> Judge:
        """One for all scorers, which so share its verdicts and its limit on concurrent calls."""
        return Judge(self.judge, Prices(self.prices), self.redaction)


_BUILT_IN: dict[str, type[Section]] = {
    "grounding": ClassifierConfig,
    "intent": ClassifierConfig,
    "hallucination": Hallucination,
    "answer_relevance": standards.AnswerRelevance,
    "context_relevance": standards.ContextRelevance,
    "task_completion": standards.TaskCompletion,
    "safety": standards.Safety,
    "politeness": standards.Politeness,
    "conversation_success": standards.ConversationSuccess,
    "golden_output": standards.GoldenOutput,
    "rubric": standards.RubricOfCase,
    "exact_match": text.ExactMatch,
    "token_f1": text.TokenF1,
    "keyword_precision": text.KeywordPrecision,
    "regex": text.Regex,
    "structure": text.Structure,
    "refusal": text.Refusal,
    "json_schema": fields.JsonSchema,
    "field_accuracy": fields.FieldAccuracy,
    "expected_tools": tools.ExpectedTools,
    "forbidden_tools": tools.ForbiddenTools,
    "tool_errors": tools.ToolErrors,
    "loops": tools.Loops,
    "termination": tools.Termination,
    "retrieval_precision": figures.RetrievalPrecision,
    "retrieval_recall": figures.RetrievalRecall,
    "retrieval_mrr": figures.RetrievalMrr,
    "expected_intent": figures.ExpectedIntent,
    "latency": figures.Latency,
    "cost": figures.Cost,
    "personal_data": personal_data.PersonalData,
}
_OF_CASES = (
    *("expected_intent", "keyword_precision", "expected_tools", "forbidden_tools"),
    *("field_accuracy", "retrieval_recall", "rubric", "golden_output"),
)
# What carries over from a case to another user's run that resembles it, and with which settings.
_OF_MATCHED_CASES: dict[str, dict[str, Any]] = {
    "expected_intent": {},
    "expected_tools": {"whole_conversation": True, "arguments": False},
    "forbidden_tools": {"whole_conversation": True},
    "rubric": {"behaviour_only": True},
    "golden_output": {"behaviour_only": True},
}


def build_scorers(config: ScoringConfig, names: Iterable[str]) -> list[Scorer]:
    """By built-in name, configured name or module:function. Those turned off are left out."""
    return _build_all(config, {name: {} for name in names})


def online_scorers(config: ScoringConfig) -> list[Scorer]:
    """Those for runs that have no case: the defaults, and those of the configuration."""
    intent = ["intent"] if config.intent.model else []
    scorers = build_scorers(config, ["grounding", "hallucination", *intent, *config.scorers])
    scorers = [scorer for scorer in scorers if not scorer.needs_case]
    guides = [scorer.name for scorer in scorers if not scorer.sampled]
    for scorer in scorers:
        if scorer.guide and scorer.guide not in guides:
            raise InputError(
                f"scorers.{scorer.name}: the guide {scorer.guide!r} is not a scorer that sees "
                f"every run; those are: {', '.join(guides) or 'none'}"
            )
    return scorers


def case_scorers(config: ScoringConfig, *, matched: bool = False) -> list[Scorer]:
    """Those that hold a run to a case, each skipped where the case expects nothing of its kind.

    With `matched`, only to what transfers to a production run that resembles the case.
    """
    if matched:
        scorers = _build_all(config, _OF_MATCHED_CASES)
    else:
        scorers = build_scorers(config, [*_OF_CASES, *config.scorers])
    return [scorer for scorer in scorers if scorer.needs_case]


def judge_notice(config: ScoringConfig) -> str:
    """One line that says where the content of judged runs will go."""
    judge = config.judge_client
    if judge.unavailable:
        return f"The judge is off, and no content is sent to it: {judge.unavailable}."
    return f"The content of judged runs is sent to {config.judge.model} at {judge.address}."


def judge_is_priced(config: ScoringConfig) -> bool:
    """Whether verdicts have a cost, without which no budget can be kept."""
    return config.judge_client.priced


def _build_all(config: ScoringConfig, presets: Mapping[str, Mapping[str, Any]]) -> list[Scorer]:
    scorers = []
    for name, preset in presets.items():
        if ":" not in name and name not in (known := [*_BUILT_IN, *config.scorers]):
            raise InputError(unknown("scorer", name, known))
        table = config.scorers.get(name, ScorerConfig())
        try:
            if table.enabled:
                scorers.append(_adjust(_build(name, table, preset, config), table, config))
        except (InputError, ValidationError) as error:
            fault = explain(error) if isinstance(error, ValidationError) else str(error)
            if name in config.scorers:
                fault = f"scorers.{name}: {fault}"
            elif isinstance(error, ValidationError):
                fault = f"{name} needs settings under [scorers.{name}] in --config: {fault}"
            raise InputError(fault) from error
    return scorers


def _build(
    name: str, table: ScorerConfig, preset: Mapping[str, Any], config: ScoringConfig
) -> Scorer:
    use, settings = table.use or name, dict(table.model_extra or {})
    common = list(ScorerConfig.model_fields)
    if ":" in use:
        return replace(custom_scorer(name, use, settings, common), threshold=table.threshold)
    kind = _kind(name, table)
    known = [key.rstrip("_") for key in kind.model_fields]
    for key in settings.keys() - known:
        raise InputError(unknown("key", key, [*known, *common]))
    if "rubric" in settings:  # A standard of the user's own replaces the built-in criteria too.
        settings.setdefault("criteria", {})
    own_threshold = "threshold" in known and table.threshold is not None
    if own_threshold:
        settings["threshold"] = table.threshold
    preset = {key: value for key, value in preset.items() if key in known}
    parsed = kind.model_validate({**preset, **settings})
    if isinstance(parsed, Question):
        scorer = _of_question(name, parsed, config.judge_client)
    elif isinstance(parsed, Check):
        version = fingerprint(use, parsed.revision, parsed.model_dump(mode="json"))
        function = _always_with_case(parsed)
        scorer = Scorer(name=name, version=version, function=function, needs_case=parsed.needs_case)
    else:
        assert isinstance(parsed, ClassifierConfig)
        scorer = _of_classifier(name, use, parsed.model, config)
    return scorer if own_threshold else replace(scorer, threshold=table.threshold)


def _kind(name: str, table: ScorerConfig) -> type[Section]:
    """The built-in scorer that a table uses. A new name with settings alone is a rubric."""
    settings = table.model_extra or {}
    if table.use == "rubric" and settings.keys() & {"rubric", "criteria"}:
        return Rubric
    if (table.use or name) in _BUILT_IN:
        return _BUILT_IN[table.use or name]
    if not table.use and any(get_close_matches(key, Rubric.model_fields) for key in settings):
        return Rubric
    hint = "; a new name needs `use`, `rubric` or `criteria`" if settings and not table.use else ""
    raise InputError(unknown("scorer", table.use or name, list(_BUILT_IN)) + hint)


def _of_question(name: str, question: Question, judge: Judge) -> Scorer:
    asked = (GUIDE, question.task(), question.reply_schema(), question.model_dump(mode="json"))
    model = (judge.config.model, judge.config.effort, judge.config.max_characters)
    return Scorer(
        name=name,
        version=fingerprint(question.revision, asked, model),
        function=_always_with_case(lambda run, case: question.ask(judge, run, case)),
        sampled=True,
        paid=True,
        per_conversation=isinstance(question, standards.ConversationSuccess),
        needs_case=question.needs_case,
        unavailable=judge.unavailable,
    )


def _of_classifier(name: str, use: str, model: Path | None, config: ScoringConfig) -> Scorer:
    # Imported here, since most commands need neither numpy nor scikit-learn.
    classifier: Any
    if use == "grounding":
        from goldspan_scorers.grounding import Grounding

        classifier = Grounding(model)
    elif path := model or config.intent.model:
        from goldspan_scorers.intent import IntentAgreement, IntentRouter

        classifier = IntentAgreement(IntentRouter.load(path))
    else:
        raise InputError("intent needs `model` under [intent], made by `goldspan intent train`")
    return Scorer(name=name, version=classifier.version, function=lambda run, _: classifier(run))


def _always_with_case(
    function: Callable[[Run, Case], object],
) -> Callable[[Run, Case | None], object]:
    return lambda run, case: function(run, case or Case(input=run.input or ""))


def _adjust(scorer: Scorer, table: ScorerConfig, config: ScoringConfig) -> Scorer:
    """Adds what any table can say. A replaced built-in scorer keeps its place in the pipeline."""
    guided = "hallucination" in (scorer.name, table.use)
    sampled = (scorer.sampled or guided) if table.sampled is None else table.sampled
    grounding = config.scorers.get("grounding", ScorerConfig())
    usual_guide = "grounding" if guided and grounding.enabled and not grounding.sampled else None
    guide = usual_guide if table.guide is None else table.guide
    conversation = scorer.per_conversation or scorer.name == "conversation_success"
    version = scorer.version
    if scorer.threshold is not None:
        version = fingerprint(version, scorer.threshold)
    if table.version is not None:  # No label can hide a change of the judge's model or rubric.
        version = f"{table.version}-{version}" if scorer.paid else str(table.version)
    return replace(
        scorer,
        version=version,
        sampled=sampled,
        guide=guide if sampled and guide else None,
        per_conversation=conversation if table.per_conversation is None else table.per_conversation,
        services=table.service,
        intents=table.intent,
        attributes=table.attributes,
    )
