"""The collector calls a judge only when it was asked to, never because a key happens to be set."""

from collections.abc import Sequence
from dataclasses import replace

from goldspan_collector.config import Config
from goldspan_scorers.registry import judge_notice, models_of
from goldspan_scorers.scorer import Scorer

NOT_ASKED = (
    "judging was not asked for; start the collector with `goldspan serve --judge`, "
    "or add a [judge] table to its configuration"
)


def with_consent(scorers: list[Scorer], config: Config) -> list[Scorer]:
    """Returns the scorers, with judged ones turned off unless the configuration asks for one."""
    has_table = not config.model_fields_set.isdisjoint(("judge", "sampling"))
    if has_table or any(scorer.model and scorer.name in config.scorers for scorer in scorers):
        return scorers
    return [replace(each, unavailable=NOT_ASKED) if each.model else each for each in scorers]


def notice(scorers: Sequence[Scorer], config: Config) -> str:
    """Tells the operator where conversations will be sent and within what limit, or why nowhere."""
    if not any(scorer.model for scorer in scorers):
        return "No scorer uses the judge, and no content is sent to it."
    sampling = config.sampling
    limits = dict.fromkeys(
        f"a limit of {sampling.daily_local_calls:,} calls"
        if model.local
        else f"a budget of ${sampling.daily_budget_usd:.2f}"
        for model in models_of(scorers)
    )
    terms = f" It sees {sampling.rate:.4g} of runs, with {' and '.join(limits)} a day."
    return judge_notice(scorers) + (terms if limits else "")
