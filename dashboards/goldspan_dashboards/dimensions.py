"""A run's value in any dimension, in SQL, for the filters and breakdowns of the API and panels.

Arguments are trusted SQL. A run can have several values in one dimension: each model that it
called, say.
"""

from collections.abc import Callable

from goldspan_traces import InputError

NONE = "(none)"  # As a label, and as a filter's value: the runs that have no value.

# The dimensions by which an alert's culprit is named, besides the custom ones.
SLICES = {
    **{name: f"[{name}]" for name in ("version", "prompt_version", "intent")},
    "model": "calls.model",
    "tool": "tools.name",
    "agent": "arrayFilter((name, kind) -> kind = 'agent', steps.name, steps.kind)",
}


def parse_slice(text: str) -> tuple[str, str]:
    dimension, _, value = text.partition("=")
    if not (dimension and value):
        raise InputError(f"Write a slice as DIMENSION=VALUE, not {text[:60]!r}.")
    return dimension, value


def named(column: str) -> str:
    """A dimension as a label, which cannot be NULL."""
    return f"toString(ifNull(nullIf({column}, ''), '{NONE}'))"


MODELS = f"arrayMap(_one -> {named('_one')}, if(calls.model = [], [model], calls.model))"
BUILT_IN = {
    "service": "[service]",
    "environment": "[environment]",
    **SLICES,
    "model": MODELS,
    "user": "[user_id]",
    "session": "[session_id]",
}
LABELS = ("service", "environment", "version", "prompt_version", "intent")  # One short value each.


def labels_of(dimension: str) -> str:
    """`values_of` for one of `LABELS` or a custom dimension, in a fraction of the time."""
    branches = "".join(f"{dimension} = '{name}', ifNull({name}, ''), " for name in LABELS)
    own, custom = f"toString(multiIf({branches}''))", f"dimensions[{dimension}]"
    return f"""multiIf({own} = '', [{named(custom)}],
        {custom} = '' OR {custom} = {own}, [{own}], [{own}, {custom}])"""


def values_of(dimension: str) -> str:
    """An array of a run's distinct values in the dimension that an expression names."""
    branches = "".join(f"{dimension} = '{name}', {sql}, " for name, sql in BUILT_IN.items())
    found = f"""arrayDistinct(arrayFilter(_text -> _text != '', arrayMap(
        _each -> toString(ifNull(_each, '')),
        arrayPushBack(multiIf({branches}[NULL]), dimensions[{dimension}]))))"""
    # Resizing pads an empty array and leaves any other as it is.
    return f"""arrayMap(
        _all -> arrayResize(_all, greatest(length(_all), 1), '{NONE}'), [{found}])[1]"""


def in_slices(slices: str, period: str) -> str:
    """Whether a run, or a score's run, is in the slices: texts DIMENSION=VALUE, joined by commas.

    It must have one of the values given for each dimension that is named. Custom dimensions are on
    the row itself. The subquery for the others reads nothing unless one of them is named.
    """
    names = f"arrayMap(_slice -> splitByChar('=', _slice)[1], [{slices}])"
    custom = f"""arrayAll(_name -> has({list(BUILT_IN)}, _name)
        OR has([{slices}], concat(_name, '=', {named("dimensions[_name]")})), {names})"""
    asked = f"match(arrayStringConcat(['', {slices}], ' '), ' ({'|'.join(BUILT_IN)})=')"
    outside = f"""{asked} AND NOT arrayAll(_name -> hasAny(
        arrayMap(_held -> concat(_name, '=', _held), {values_of("_name")}), [{slices}]), {names})"""
    return f"({custom} AND NOT ({of_runs(outside, period)}))"


def of_runs(condition: str, period: str) -> str:
    """A condition on a run's calls or steps, as one that also works on its scores."""
    return f"run_id IN (SELECT run_id FROM runs WHERE {period} AND {condition})"


def with_usage_of(
    is_chosen: Callable[[str], str],
    every_model: str,
    runs: str = "runs",
    when_needed: Callable[[str], str] = str,
) -> str:
    """The runs, with calls, tokens and cost narrowed to the calls of the chosen models.

    `is_chosen` makes a condition on a model's name. Where `every_model` holds, nothing changes,
    and `when_needed` may replace a narrowed figure with any number.
    """
    chosen = is_chosen(named("_model"))
    chat = f"{chosen} AND position(_pricing, '\"embedding\":true') = 0"

    def total(column: str, kept: str) -> str:
        return f"""arrayReduce('sumOrNull', arrayFilter((_amount, _model, _pricing) -> {kept},
            calls.{column}, calls.model, calls.pricing))"""

    tokens = ("input_tokens", "output_tokens", "cache_read_tokens")
    narrowed = {
        **{column: total(column, chat) for column in tokens},
        "cost_usd": total("cost_usd", chosen),
        "llm_calls": f"arrayCount((_model, _pricing) -> {chat}, calls.model, calls.pricing)",
        "unpriced_calls": f"""arrayCount((_model, _cost, _failed, _in, _out) -> {chosen}
            AND _cost IS NULL AND NOT (_failed AND coalesce(_in, _out) IS NULL),
            calls.model, calls.cost_usd, calls.error, calls.input_tokens, calls.output_tokens)""",
    }
    columns = (
        f"if({every_model}, {name}, {when_needed(sql)}) AS {name}" for name, sql in narrowed.items()
    )
    return f"(SELECT * REPLACE ({', '.join(columns)}) FROM {runs})"
