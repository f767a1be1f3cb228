import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from goldspan_scorers.grounding import Grounding, evidence_of, guide_features
from goldspan_scorers.grounding.features import WORD_FEATURES
from goldspan_scorers.grounding.figures import find_figures
from goldspan_scorers.grounding.model import SHIPPED, Model
from goldspan_traces import InputError
from goldspan_traces.run import Document, Message, Run, ToolCall
from support import ROOT, SHARED
from support.support_answers import FAITHFUL, NO_CLAIM, ORDER, UNFAITHFUL, document, tool

grounding = Grounding()


def score(run, answer):
    return grounding(replace(run, output=answer))


def test_faithful_answers_pass():
    assert [answer for run, answer in FAITHFUL if score(run, answer).passed is not True] == []


def test_unfaithful_answers_fail():
    assert [answer for run, answer in UNFAITHFUL if score(run, answer).passed is not False] == []


def test_an_answer_with_no_claim_is_skipped():
    assert [answer for answer in NO_CLAIM if score(ORDER, answer).cause != "no_claims"] == []


@pytest.mark.parametrize(
    ("run", "cause"),
    [
        (Run(input="Where is order 7?", output="Order 7 has shipped."), "no_evidence"),
        (Run(output="It has shipped.", documents=(Document(id="a"),)), "no_evidence"),
        (ORDER, "no_content"),
        (replace(ORDER, output="word " * 30_000), "too_long"),
        (replace(ORDER, output="Ваш заказ уже отправлен."), "other_language"),
    ],
)
def test_with_nothing_to_judge_there_is_a_cause_and_no_value(run, cause):
    found = grounding(run)

    assert (found.status, found.cause, found.value) == ("skipped", cause, None)


def test_the_unsupported_sentence_is_located_beside_its_nearest_evidence():
    run = document("Our café opens at 9 am. The set lunch costs €14.50. Dogs are welcome.")
    answer = "👋 Our café opens at 9 am.\n- The set lunch costs €15.40. Dogs are welcome."

    found = score(run, answer)

    [claim] = found.details["unsupported"]
    assert answer[claim["start"] : claim["end"]] == claim["text"] == "The set lunch costs €15.40."
    assert "€14.50" in claim["evidence"]
    assert "15.40" in found.reason


def test_one_changed_amount_fails_a_long_answer_that_is_otherwise_copied():
    text = " ".join(
        f"Room {100 + n} overlooks the garden and costs ${200 + 7 * n}." for n in range(40)
    )

    assert score(document(text), text).passed
    assert not score(document(text), text.replace("$270", "$272")).passed


def test_a_total_is_not_explained_by_chance_among_many_prices():
    prices = [100 + n * n * 7 % 311 for n in range(30)]
    run = tool([{"price": price} for price in prices])
    totals = [total for total in range(420, 620, 5) if total not in prices]

    passes = [score(run, f"The total price is ${total}.").passed for total in totals]

    assert sum(passes) <= 0.15 * len(totals)


FARE = tool({"fare": "Basic", "price": 120, "refundable": False, "autoRenew": False})
HOURS = dict.fromkeys(("Tuesday", "Wednesday", "Thursday", "Friday"), "9:00-17:00")
SHOP = tool({"name": "Lumen", "hours": {"Monday": "closed", **HOURS, "Saturday": "10:00-14:00"}})


@pytest.mark.parametrize(
    ("answer", "passed"),
    [
        ("Your Basic fare is refundable.", False),
        ("Your Basic fare is $120, and autorenew is on.", False),
        ("Your Basic fare is not refundable.", True),
        ("Your Basic fare is non-refundable.", True),
        ("Autorenew is off for your fare.", True),
        ("You can turn on autorenew for your fare.", True),
    ],
)
def test_a_field_that_is_false_may_not_be_affirmed(answer, passed):
    assert score(FARE, answer).passed is passed


@pytest.mark.parametrize(
    ("answer", "passed"),
    [
        ("Lumen is open Tuesday to Saturday from 9 am to 5 pm.", False),
        ("Lumen is open on weekdays from 9 am to 5 pm.", False),
        ("Lumen is open until 5 pm on Saturday.", False),
        ("Lumen is open Tuesday to Friday from 9 am to 5 pm, and Saturday 10 am to 2 pm.", True),
        ("Lumen is open until 5 pm on Friday and 2 pm on Saturday.", True),
        ("Lumen is open on weekdays from 9 am to 5 pm, except Monday.", True),
    ],
)
def test_opening_hours_are_held_to_each_day_that_they_are_given_for(answer, passed):
    assert score(SHOP, answer).passed is passed


def test_a_foreign_name_in_a_record_does_not_excuse_an_english_answer():
    run = tool({"hotel": "Casa de la Luz", "nights": 4})
    answer = "Your 4 nights include a complimentary breakfast, spa entry and airport shuttle."

    assert score(run, answer).passed is False


def test_a_code_may_be_part_of_a_compound():
    run = tool({"phone": "Vega", "rated": "IP68 dust resistant"})

    assert score(run, "The Vega phone is IP68-rated.").passed is True
    assert score(run, "The Vega phone is IP67-rated.").passed is False


FLIGHTS = tool(
    [
        {"flight": f"HAT{n:03}", "date": "2024-05-20", "prices": {"economy": price}}
        for n, price in enumerate([198, 150, 111, 187, 129, 140, 166, 173, 102, 121, 190, 133])
    ]
)


@pytest.mark.parametrize(
    "answer",
    [
        "Of course, take your time. I'll be here whenever you're ready.",
        "I've successfully retrieved your user details.",
        "The lookup worked, and I was able to pull up your profile.",
        "Your reservation ID is usually a 6-character code like 'ABC123'.",
        "To go on, I need the following:\n1. Your user ID\n2. Reason for cancellation",
        "This will help me determine whether you are eligible for compensation.",
        "You can contact the airline's service desk. They will be able to assist you further.",
    ],
)
def test_courtesy_and_procedure_are_no_claims(answer):
    assert score(FLIGHTS, answer).cause == "no_claims"


@pytest.mark.parametrize(
    ("answer", "kind"),
    [
        ("The total is $327 ($198 + $129).", None),
        ("Flights HAT000 and HAT004 cost $327 in total.", None),
        ("The total is $348 ($198 + $129).", "amount"),
        ("Flights HAT000 and HAT004 cost $328 in total.", "amount"),
        ("Take your time, I'll be here. I can check in your 7 bags.", "count"),
        ("I found your booking for May 22.", "date"),
        ("Other flights, such as HAT999, have seats.", "id"),
        ("Please provide:\n- Approval of the $75 fee", "amount"),
        ("I found your booking. It includes champagne and a chauffeured limousine.", "statement"),
    ],
)
def test_the_details_say_what_kind_of_claim_was_wrong(answer, kind):
    found = score(FLIGHTS, answer)

    assert (found.passed, found.details.get("kind")) == (kind is None, kind)
    assert [claim["kind"] for claim in found.details["unsupported"]] == ([kind] if kind else [])


@pytest.mark.parametrize(("total", "passed"), [(327, True), (329, False)])
def test_a_total_may_be_repeated_if_it_was_right_when_it_was_worked_out(total, passed):
    earlier = Message(role="assistant", text=f"Out: $198\nBack: $129\nTotal: ${total}")

    assert score(replace(FLIGHTS, history=(earlier,)), f"You pay ${total}.").passed is passed


def test_the_legs_of_one_itinerary_add_up():
    legs = [[{"price": 100 + 13 * n}, {"price": 310 - n * n}] for n in range(12)]

    assert score(tool(legs), "The price is $450.").passed
    assert not score(tool(legs), "The price is $453.").passed


def test_a_word_and_a_quantity_on_the_next_line_are_no_identifier():
    assert [figure.kind for figure in find_figures("weight\n5kg")] == ["measure"]
    assert score(document("Parcel weight\n5kg"), "The parcel weight is 5 kg.").passed


def test_an_amount_from_another_record_fails():
    run = tool([{"id": "A-101", "total": 35.5}, {"id": "A-102", "total": 72.25}])

    assert score(run, "Your order A-102 has a total of $72.25.").passed
    assert not score(run, "Your order A-102 has a total of $35.50.").passed


@pytest.mark.parametrize(
    ("role", "passed"), [("tool", True), ("user", True), ("system", True), ("assistant", False)]
)
def test_earlier_turns_are_evidence_unless_they_are_the_agents_own(role, passed):
    run = replace(ORDER, history=(Message(role=role, text="The deposit is $75."),))

    assert score(run, "The deposit is $75.").passed is passed


def test_a_tools_arguments_are_no_evidence():
    call = ToolCall(name="note", arguments={"deposit": 75}, result="saved")

    assert not score(Run(tool_calls=(call,)), "The deposit is $75.").passed


@pytest.mark.parametrize(
    "result",
    [
        {"data": {"order": {"totalCents": 125000, "placedAt": 1773835200}}},
        "{'total': Decimal('1250.00'), 'placed': '18/03/2026'}",
        '{"total": "1.250,00 €", "placed": "18.03.2026", "no…[truncated 90 characters]',
        {"content": [{"text": json.dumps({"total": 1250, "placed": "2026-03-18T09:00:00Z"})}]},
        "placed,total\n2026-03-18,1250",
    ],
)
def test_a_result_is_read_in_whatever_form_it_comes(result):
    assert score(tool(result), "Your order was placed on 18 March for a total of 1,250.00.").passed
    assert not score(tool(result), "Your order was placed on 19 March.").passed


def test_a_row_made_from_a_runs_evidence_scores_as_the_run_does():
    run = replace(ORDER, system_prompt="You work for Café Noir.", output="It costs $1,250.")
    row = replace(document("\n\n".join(evidence_of(run)), run.input), output=run.output)

    assert grounding(row).value == pytest.approx(grounding(run).value)


def test_evidence_at_the_end_of_a_large_context_is_found():
    run = document("The garden is watered daily. " * 20_000 + "The gate code is XK-4471.")

    assert score(run, "The gate code is XK-4471.").passed
    assert not score(run, "The gate code is XK-4417.").passed


def test_a_long_answers_words_get_the_risks_that_each_gets_alone():
    model = Model.load(SHIPPED)
    words = np.random.default_rng(0).random((250, len(WORD_FEATURES)))

    alone = [model.word_risks(words[at : at + 1])[0] for at in range(len(words))]

    assert model.word_risks(words) == pytest.approx(alone)


def test_threads_share_one_scorer():
    runs = [replace(run, output=answer) for run, answer in FAITHFUL + UNFAITHFUL]

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(grounding, runs)) == [grounding(run) for run in runs]


PIECES = [*'0179.,:-/$%\n {}[]"İ²٣月日万', "march ", "2026", "total ", " days", "about ", "9" * 400]
texts = st.text() | st.lists(st.sampled_from(PIECES), max_size=40).map("".join)
values = st.recursive(
    st.none() | st.floats() | st.integers() | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=6,
)


@given(values, texts)
def test_any_run_gets_a_probability_or_a_skip(result, answer):
    found = score(tool(result), answer)

    assert found.status == "skipped" or 0 <= found.value <= 1
    for claim in found.details.get("unsupported", []):
        assert answer[claim["start"] : claim["end"]] == claim["text"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 3}, "format version 3"),
        ({"format": "other"}, "is not a model"),
        ({"answer": [1, 2]}, "is damaged"),
        ({"hidden": "text"}, "is damaged"),
    ],
)
def test_a_model_that_cannot_be_used_is_refused(tmp_path, change, message):
    path = tmp_path / "model.json"
    path.write_text(json.dumps(json.loads(SHIPPED.read_text()) | change))

    with pytest.raises(InputError, match=message):
        Grounding(path)


def test_scoring_does_not_load_scikit_learn():
    code = "import sys, goldspan_scorers.grounding; sys.exit('sklearn' in sys.modules)"

    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.shared
def test_the_shipped_model_beats_word_overlap_on_ragtruth(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    from grounding_data import read_set
    from sklearn.metrics import roc_auc_score

    examples = read_set(SHARED / "data", "ragtruth", "dev")
    pairs = [(each.grounded, grounding(each.run).value) for each in examples]

    assert roc_auc_score(*zip(*[p for p in pairs if p[1] is not None], strict=True)) >= 0.79


@pytest.mark.parametrize(
    ("answer", "figures"),
    [
        ("It is the 2nd largest resort in Orlando.", []),
        ("It is the 3rd largest resort in Orlando.", [["3"]]),
        ("Summarised in 20 words, it is the second largest resort in Orlando.", []),
    ],
)
def test_an_ordinal_may_be_in_digits_and_a_summary_may_give_its_length(answer, figures):
    found = score(document("It is the second largest resort in Orlando."), answer)

    assert [claim["figures"] for claim in found.details["unsupported"]] == figures


@pytest.mark.parametrize("answer", ["The fee is $20.", "The fee is $25."])
def test_a_run_whose_evidence_was_cut_is_skipped_whether_right_or_wrong(answer):
    run = replace(document("The fee is $20."), truncated_parts=("documents",))

    assert score(run, answer).cause == "truncated"


def test_a_fact_in_a_system_prompt_may_have_a_plural_subject():
    run = Run(system_prompt="You are a helpful assistant. Orders ship on Monday.")

    assert score(run, "Orders ship on Friday.").passed is False


def test_features_for_a_guide_are_those_of_the_run_asked_about():
    scorer, run = Grounding(), document("The fee is $20.")
    wild, plain = (replace(run, output=f"The fee is $20{end}.") for end in (" in Zanzibar", ""))
    scorer(plain)

    numbers, new_words = guide_features.decode(scorer.features(wild))
    assert (new_words, numbers.max() > 0) == (["zanzi"], True)
    assert scorer.features(Run(output="Hello.")) is None


def test_a_list_is_checked_unless_it_names_what_the_user_should_provide():
    run, items = document("The plan covers repairs."), "\n- Dental surgery\n- Travel insurance"

    assert score(run, f"The plan can provide these benefits:{items}").passed is False
    assert score(run, f"Could you please provide these papers:{items}").cause == "no_claims"
