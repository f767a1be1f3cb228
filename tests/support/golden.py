"""Small cases, agents and configurations for tests of evaluation."""

import goldspan
from goldspan_replay.config import EvalConfig
from goldspan_scorers import Case


def cases(count, **fields):
    """Inputs "0", "1", ... which pass if the answer says "yes"."""
    fields = {"expected_keywords": ("yes",), **fields}
    return [Case(id=str(n), input=str(n), **fields) for n in range(count)]


def failing(*numbers):
    return lambda question: "no" if int(question) in numbers else "yes"


def config(**tables):
    return EvalConfig.model_validate(tables)


def failed_checks(evaluation):
    return {check.name: check.detail for check in evaluation.checks if not check.passed}


@goldspan.llm(model="claude-haiku-4-5")
def scripted_model(prompt):
    """Costs $0.0015 a call."""
    goldspan.record_usage(input_tokens=1000, output_tokens=100)
    return "yes"
