import contextlib
import re
import sys
import tomllib
import uuid
from dataclasses import replace

import pytest

from goldspan_scorers import Case, Run
from goldspan_scorers.config import ScoringConfig
from goldspan_scorers.registry import build_scorers, case_scorers, online_scorers
from goldspan_scorers.scorer import apply
from goldspan_traces import InputError
from support import ROOT
from support.scoring import RUN, score_with, scorer_named
from support.servers.anthropic_server import AnthropicServer

CODE = """
def short(run, limit=100):
    return len(run.output) <= limit

async def same(run, case):
    return run.output == case.golden_output

def maybe(run, case=None):
    return case is None

class Mentions:
    def __init__(self, word):
        self.word = word

    def __call__(self, run):
        return self.word in run.output

def no_arguments():
    return True

NUMBER = 3
"""


@pytest.fixture
def write_module(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def write(code=CODE):
        name = f"checks_{uuid.uuid4().hex}"
        (tmp_path / f"{name}.py").write_text(code)
        return name

    return write


def online(**tables):
    return {scorer.name: scorer for scorer in online_scorers(ScoringConfig(scorers=tables))}


def test_by_default_grounding_sees_every_run_and_guides_the_judge():
    found = [(s.name, s.sampled, s.guide, s.paid) for s in online().values()]
    found = [each for each in found if each[0] in ("grounding", "hallucination")]
    assert found == [("grounding", False, None, False), ("hallucination", True, "grounding", True)]


def test_a_replaced_judge_keeps_its_place_and_needs_no_key(write_module):
    use = f"{write_module()}:short"
    scorer = online(hallucination={"use": use})["hallucination"]
    assert (scorer.sampled, scorer.guide, scorer.paid) == (True, "grounding", False)
    assert (scorer.unavailable, apply(scorer, RUN).passed) == (None, True)
    scorer = online(hallucination={"use": use, "sampled": False})["hallucination"]
    assert (scorer.sampled, scorer.guide) == (False, None)


def test_scorers_are_added_and_turned_off():
    scorers = online(grounding={"enabled": False}, conversation_success={}, exact_match={})
    assert scorers.keys() ^ online().keys() == {"grounding", "conversation_success"}
    assert scorers["hallucination"].guide is None
    assert scorers["conversation_success"].per_conversation


def test_a_guide_must_see_every_run():
    assert online(safety={"guide": "refusal"}, refusal={})["safety"].guide == "refusal"
    with pytest.raises(InputError, match="the guide 'hallucination'"):
        online(safety={"guide": "hallucination"})


def test_custom_scorers_take_settings_and_cases(write_module):
    module, case = write_module(), {"golden_output": RUN.output}
    assert score_with("mine", use=f"{module}:short", limit=5).passed is False
    assert score_with("mine", use=f"{module}.py:Mentions", word="Monday").passed is True
    assert score_with(f"{module}:same", case=case).passed is True
    assert score_with(f"{module}:same").cause == "no_case"
    assert score_with(f"{module}:maybe").passed is True
    assert score_with(f"{module}:maybe", case=case).passed is False


def test_a_custom_version_follows_the_source_and_settings_unless_it_is_given(write_module):
    def version(code=CODE, **table):
        return scorer_named("mine", use=f"{write_module(code)}:short", **table).version

    assert version() == version(CODE + "\nUNRELATED = 1")
    changed = [version(CODE.replace("<=", "<")), version(limit=5), version(threshold=0.9)]
    assert len({version(), *changed}) == 4
    assert version(version=2) == "2"


@pytest.mark.parametrize("label", [{}, {"version": "1"}])
def test_another_judge_model_or_rubric_is_another_version(label):
    def version(judge=None, **table):
        return scorer_named("tone", judge, **{"rubric": "Is warm.", **label, **table}).version

    assert version() == version({"concurrency": 2}, service="shop")
    changed = [version({"model": "claude-opus-5-5"}), version(rubric="Is brief.")]
    assert len({version(), *changed}) == 3


def test_another_pattern_is_another_version():
    assert scorer_named("regex", pattern="a").version != scorer_named("regex", pattern="b").version


@pytest.mark.parametrize(
    ("name", "table", "message"),
    [
        ("halucination", {}, "did you mean 'hallucination'"),
        ("latency", {"max_sm": 3}, "scorers.latency: unknown key 'max_sm'; did you mean 'max_ms'"),
        ("latency", {}, "max_ms: Field required"),
        ("safety", {"sampeld": True}, "did you mean 'sampled'"),
        ("tone", {"rubirc": "Is warm."}, "did you mean 'rubric'"),
        ("tone", {"criteria": {"a": {"description": "x", "wieght": 2}}}, "did you mean 'weight'"),
        ("regex", {"pattern": "("}, "valid regular expression"),
        ("json_schema", {"schema": {"type": "strng"}}, "not a JSON schema"),
        ("json_schema", {"schema": "absent.json"}, "absent.json: No such file"),
        ("intent", {}, "goldspan intent train"),
        ("mine", {"use": "MODULE:short", "limt": 1}, "did you mean 'limit'"),
        ("mine", {"use": "MODULE:absent"}, "has no 'absent'"),
        ("mine", {"use": "MODULE:NUMBER"}, "not a function"),
        ("mine", {"use": "MODULE:no_arguments"}, r"must take \(run\)"),
        ("mine", {"use": "MODULE:Mentions"}, "word"),
        ("mine", {"use": "no_such_module:f"}, "cannot import no_such_module"),
    ],
)
def test_a_slip_in_the_configuration_is_named(write_module, name, table, message):
    if "use" in table:
        table = {**table, "use": table["use"].replace("MODULE", write_module())}
    with pytest.raises(InputError, match=message):
        scorer_named(name, **table)


def test_a_module_that_exits_on_import_is_bad_input(write_module):
    with pytest.raises(InputError, match="SystemExit"):
        scorer_named(f"{write_module('raise SystemExit(0)')}:f")


def test_a_scorer_can_be_limited_to_a_service_an_intent_and_attribute_values():
    limits = {"service": "shop", "intent": ["refund", "return"]}
    scorer = scorer_named("refusal", **limits, attributes={"app": {"tier": 2}, "beta": True})
    run = replace(RUN, service="shop", intent="return", attributes={"app.tier": 2})
    run = replace(run, dimensions={"beta": "true"})
    assert apply(scorer, run).status == "ok"
    for change in ({"service": None}, {"intent": "buy"}, {"attributes": {}}, {"dimensions": {}}):
        assert apply(scorer, replace(run, **change)).cause == "filtered"


@pytest.mark.parametrize("matched", [False, True])
def test_case_scorers_skip_what_the_case_does_not_expect(matched):
    scorers = case_scorers(ScoringConfig(), matched=matched)
    assert len(scorers) == (5 if matched else 9)
    assert {apply(s, Run(), Case(input="x")).cause for s in scorers} == {"no_expectation"}


def test_the_manual_lists_every_scorer_and_its_examples_work(write_module, tmp_path):
    manual = (ROOT / "docs/scorers.md").read_text()
    with pytest.raises(InputError, match="known: ") as refusal:
        scorer_named("zzz")
    for name in set(str(refusal.value).partition("known: ")[2].split(", ")) - {"zzz"}:
        assert f"`{name}`" in manual
    (code,) = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    module = write_module(code)
    tables = "\n".join(re.findall(r"```toml\n(.*?)```", manual, re.DOTALL))
    config = ScoringConfig(**tomllib.loads(tables.replace("my_checks", module)))
    scores = {scorer.name: apply(scorer, RUN) for scorer in build_scorers(config, config.scorers)}
    assert list(scores) == ["latency", "has_ticket_number", "no_promises", "quality", "brief"]
    assert scores["brief"].passed
    assert score_with(f"{module}:names_the_category", case={"category": "Order"}).passed


def test_scorers_of_one_configuration_share_the_judge(monkeypatch):
    with AnthropicServer() as judge:
        judge.install(monkeypatch)
        config = ScoringConfig()
        scores = [apply(build_scorers(config, ["politeness"])[0], RUN) for _ in range(2)]
    assert [score.details["cached"] for score in scores] == [False, True]
    assert len(judge.requests) == 1


@pytest.mark.parametrize("absolute", [False, True])
def test_a_file_outside_the_current_folder_can_be_named(write_module, tmp_path, absolute):
    module = write_module()
    (tmp_path / "below").mkdir()
    with contextlib.chdir(tmp_path / "below"):
        assert score_with(f"{tmp_path if absolute else '..'}/{module}.py:short").passed
