"""Scoring one run as a user would: by a scorer's name and its table in the configuration."""

from goldspan_scorers import Case, Run
from goldspan_scorers.config import ScoringConfig
from goldspan_scorers.registry import build_scorers
from goldspan_scorers.scorer import apply
from goldspan_traces import Document

RUN = Run(
    input="When will order 7 arrive?",
    output="Order 7 ships on Monday. It costs $40.",
    documents=(Document(text="Order 7 ships on Monday.", id="orders"),),
)


def scorer_named(name, judge=None, **table):
    config = ScoringConfig.model_validate({"scorers": {name: table}, "judge": judge or {}})
    return build_scorers(config, [name])[0]


def score_with(name, run=RUN, case=None, **table):
    """`run` may be just the answer, and `case` just its expectations."""
    run = Run(input="A question", output=run) if isinstance(run, str) else run
    case = Case(input="A question", **case) if isinstance(case, dict) else case
    return apply(scorer_named(name, **table), run, case)
