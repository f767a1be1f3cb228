"""Builds scorers from their names and the configuration."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches
from typing import Any

from pydantic import ValidationError

from goldspan_files.config import explain, unknown
from goldspan_scorers.built_in import BuiltIn
from goldspan_scorers.catalog import BUILT_IN, CASE_DEFAULTS, MATCHED_CASE_DEFAULTS, ONLINE_DEFAULTS
from goldspan_scorers.config import ScorerConfig, ScoringConfig
from goldspan_scorers.custom import custom_scorer
from goldspan_scorers.failures.check import failure_check
from goldspan_scorers.judge.rubric import Rubric
from goldspan_scorers.providers.client import ModelClient
from goldspan_scorers.scorer import Scorer, Traits, fingerprint
from goldspan_traces import InputError

_RUBRIC_KEYS = ("rubric", "criteria")


def build_scorers(config: ScoringConfig, names: Iterable[str]) -> list[Scorer]:
    """Returns the enabled scorers among `names`: built-in, configured or `module:function`."""
    return _build_all(config, {name: {} for name in names})


def online_scorers(config: ScoringConfig) -> list[Scorer]:
    """Returns the scorers for production runs that have no case: default and configured ones."""
    intent = ["intent"] if config.intent.model else []
    scorers = build_scorers(config, [*ONLINE_DEFAULTS, *intent, *config.scorers])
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
    """Returns the scorers that compare a run with a golden case.

    With `matched`, they check only what also holds for a production run that resembles the case.
    """
    if matched:
        scorers = _build_all(config, MATCHED_CASE_DEFAULTS)
    else:
        scorers = build_scorers(config, [*CASE_DEFAULTS, *config.scorers])
    return [scorer for scorer in scorers if scorer.needs_case]


def models_of(scorers: Iterable[Scorer]) -> list[ModelClient]:
    """Returns the models that these scorers will call, each once."""
    return list(dict.fromkeys(s.model for s in scorers if s.model and not s.unavailable))


def judge_notice(scorers: Sequence[Scorer]) -> str:
    """Returns one line that says where the content of judged runs will go."""
    reasons = "; ".join(dict.fromkeys(s.unavailable for s in scorers if s.model and s.unavailable))
    if not (models := dict.fromkeys(map(str, models_of(scorers)))):
        return f"The judge is off, and no content is sent to it: {reasons}."
    notice = f"The content of judged runs is sent to {' and '.join(models)}."
    off = ", ".join(scorer.name for scorer in scorers if scorer.model and scorer.unavailable)
    return f"{notice} These scorers are off: {off} ({reasons})." if off else notice


def require_prices(scorers: Iterable[Scorer]) -> None:
    """Raises InputError for a model that may cost money and has no price to keep a budget by."""
    for model in models_of(scorers):
        if model.priced or model.local:
            continue
        name, is_azure = model.config.model, model.config.provider == "azure"
        what = "Azure deployment" if is_azure else "model"
        which = " of the model that it runs" if is_azure else ""
        own = "" if is_azure else " For a model of your own, set local = true under [judge]."
        raise InputError(
            f"The judge's {what} {name!r} has no known price, so no budget can be kept. Add a "
            f'table [prices."{name}"] with the `input` and `output` prices{which}, in dollars per '
            f"million tokens.{own}."
        )


def _build_all(config: ScoringConfig, presets: Mapping[str, Mapping[str, Any]]) -> list[Scorer]:
    scorers = []
    for name, preset in presets.items():
        if check := failure_check(name):
            scorers.append(check)
            continue
        if ":" not in name and name not in (known := [*BUILT_IN, *config.scorers]):
            raise InputError(unknown("scorer", name, known))
        table = config.scorers.get(name, ScorerConfig())
        try:
            if table.enabled:
                scorer = _with_name(_build(name, table, preset, config), name)
                scorers.append(_with_table(scorer, table, config))
        except (InputError, ValidationError) as error:
            message = explain(error) if isinstance(error, ValidationError) else str(error)
            if name in config.scorers:
                message = f"scorers.{name}: {message}"
            elif isinstance(error, ValidationError):
                message = f"{name} needs settings under [scorers.{name}] in --config: {message}"
            raise InputError(message) from error
    return scorers


def _build(
    name: str, table: ScorerConfig, preset: Mapping[str, Any], config: ScoringConfig
) -> Scorer:
    use, settings = table.use or name, dict(table.model_extra or {})
    common_keys = list(ScorerConfig.model_fields)
    if ":" in use:
        scorer = custom_scorer(name, use, settings, common_keys, config.workers)
        return replace(scorer, threshold=table.threshold)
    kind = _type_of(name, table)
    own_keys = [key.rstrip("_") for key in kind.model_fields]
    for key in settings.keys() - own_keys:
        raise InputError(unknown("key", key, [*own_keys, *common_keys]))
    threshold = table.threshold
    if threshold is not None and "threshold" in own_keys:  # The scorer applies it by itself.
        settings["threshold"], threshold = threshold, None
    preset = {key: value for key, value in preset.items() if key in own_keys}
    scorer = kind.model_validate({**preset, **settings}).build(use, config)
    return replace(scorer, threshold=threshold)


def _type_of(name: str, table: ScorerConfig) -> type[BuiltIn]:
    """Returns the built-in type that a table uses. A new name with a rubric needs no `use`."""
    use, settings = table.use or name, table.model_extra or {}
    is_new_name = not table.use and name not in BUILT_IN
    if (is_new_name or table.use == "rubric") and settings.keys() & _RUBRIC_KEYS:
        return Rubric
    if use in BUILT_IN:
        return BUILT_IN[use]
    message = unknown("scorer", use, list(BUILT_IN))
    if is_new_name and settings:
        message += "; a new name needs `use`, `rubric` or `criteria`"
        for key in settings:
            if get_close_matches(key, _RUBRIC_KEYS):
                message = unknown("key", key, list(_RUBRIC_KEYS))
    raise InputError(message)


def _with_name(scorer: Scorer, name: str) -> Scorer:
    """Names the scorer. One that replaces a built-in scorer takes over its role in the pipeline."""
    role = BUILT_IN[name].traits if name in BUILT_IN else Traits()
    return replace(
        scorer,
        name=name,
        sampled=scorer.sampled or role.guide is not None,
        guide=scorer.guide or role.guide,
        per_conversation=scorer.per_conversation or role.per_conversation,
        request_only=scorer.request_only or role.request_only,
        may_pass_later=scorer.may_pass_later or role.may_pass_later,
        advisory=role.advisory,  # A classifier under a name of the user's own was asked for.
    )


def _with_table(scorer: Scorer, table: ScorerConfig, config: ScoringConfig) -> Scorer:
    """Applies the keys that every scorer's table takes."""
    sampled = scorer.sampled if table.sampled is None else table.sampled
    guide = table.guide
    if guide is None and scorer.guide:
        guide_table = config.scorers.get(scorer.guide, ScorerConfig())
        guide = scorer.guide if guide_table.enabled and not guide_table.sampled else None
    version = scorer.version
    if scorer.threshold is not None:
        version = fingerprint(version, scorer.threshold)
    if table.version is not None:  # No label can hide a change of the judge's model or rubric.
        version = f"{table.version}-{version}" if scorer.paid else str(table.version)
    per_conversation = table.per_conversation
    return replace(
        scorer,
        version=version,
        sampled=sampled,
        guide=guide if sampled else None,
        per_conversation=scorer.per_conversation if per_conversation is None else per_conversation,
        services=table.service,
        intents=table.intent,
        attributes=table.attributes,
    )
