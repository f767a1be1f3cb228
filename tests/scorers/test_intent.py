import json
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from goldspan_scorers import Run
from goldspan_scorers.intent import IntentAgreement, IntentRouter, Prediction
from goldspan_scorers.intent.evaluation import evaluate
from goldspan_scorers.intent.plot import write_plot
from goldspan_scorers.offline.labelled import read_examples
from goldspan_traces import InputError
from goldspan_traces.run import Message
from support import SHARED
from support.intents import INTENTS, OFF_TOPIC, TEXTS, UNSEEN


@pytest.fixture(scope="module")
def router():
    return IntentRouter.train(TEXTS, INTENTS)


def measure(predictions, intents, wanted=0.98):
    return evaluate(predictions, intents, wanted_accuracy=wanted, call_cost_usd=0.002)


@pytest.mark.parametrize(("text", "intent"), UNSEEN.items())
def test_a_few_dozen_rows_give_confident_right_answers(router, text, intent):
    found = router.predict(text)
    assert (found.label, found.out_of_scope) == (intent, False)
    assert found.confidence > 0.7


@pytest.mark.parametrize("text", [*OFF_TOPIC, "", "???", "xqzzy vvkj", "天气怎么样"])
def test_an_unfamiliar_text_is_out_of_scope_and_falls_back(router, text):
    found = router.predict(text)
    assert (found.label, found.out_of_scope) == ("oos", True)
    assert found.confidence < 0.5


def test_a_text_of_two_intents_is_unsure(router):
    assert router.predict("password refund").confidence < 0.8 < router.predict("refund").confidence


def test_rare_intents_hold_their_own_against_a_common_one():
    common = [f"{text} {item}" for text in TEXTS[:8] for item in "abcdefghijklmnopqrst"]
    rare = {"I forgot my password": "password", "Send me an invoice": "invoice"}
    router = IntentRouter.train([*common, *rare], ["order"] * len(common) + [*rare.values()])
    assert router.predict("forgot the password").label == "password"
    assert router.predict("I need an invoice").label == "invoice"
    assert router.predict("purple elephants").out_of_scope


def test_two_rows_are_enough_to_train_but_not_to_measure():
    router = IntentRouter.train(["退款申请", "पासवर्ड भूल गया"], ["refund", "password"])
    assert router.predict("我要退款申请").intent == "refund"
    assert router.predict("मैं पासवर्ड भूल गया").label == "password"
    assert router.held_out == {}


def test_oos_rows_teach_what_is_out_of_scope_and_are_no_intent(router):
    near = ["Where can I order a pizza?", "Order me a pizza", "Track my pizza order"]
    taught = IntentRouter.train([*TEXTS, *near], [*INTENTS, "oos", "OOS", "out of scope"])
    assert taught.intents == router.intents
    assert not router.predict("where is my pizza order").out_of_scope
    assert taught.predict("where can i order pizza for me").out_of_scope


def test_copies_of_a_row_do_not_vouch_for_each_other():
    chance = random.Random(0)
    noise = ["".join(chance.choices("abcdefghijklmnop", k=8)) for _ in range(40)]
    intents = chance.choices("abcd", k=40)
    router = IntentRouter.train(noise * 5, intents * 5)
    found = measure(list(router.held_out.values()), [(intents * 5)[n] for n in router.held_out])
    assert found.accuracy < 0.5


@pytest.mark.parametrize(
    ("texts", "intents", "message"),
    [
        ([], [], "at least two intents"),
        (["a", "b"], ["Card arrival", "card_arrival"], "at least two intents"),
        (["a"], ["x", "y"], "1 texts, but 2 intents"),
        (["a", "b"], ["x", " "], "blank"),
        (["?", "!"], ["x", "y"], "no words"),
        (["a"] * 2001, list(map(str, range(2001))), "the limit is 2000"),
    ],
)
def test_unusable_training_rows_are_refused(texts, intents, message):
    with pytest.raises(InputError, match=message):
        IntentRouter.train(texts, intents)


@given(st.text(st.characters(exclude_categories=())))
def test_any_text_gets_a_probability(router, text):
    assert 0 <= router.predict(text).confidence <= 1
    assert router.trained_on(text) is False


def test_a_batch_and_threads_give_what_single_calls_give(router):
    texts = [*UNSEEN, "", *OFF_TOPIC, "refund " * 100_000]
    with ThreadPoolExecutor(4) as pool:
        single = list(pool.map(router.predict, texts))
    batch = router.predict_many(texts)
    assert [p.label for p in batch] == [p.label for p in single]
    assert [p.confidence for p in batch] == pytest.approx([p.confidence for p in single])
    assert router.predict_many([]) == []


def test_a_saved_model_is_one_file_that_predicts_the_same(router, tmp_path):
    router.save(tmp_path / "router.joblib")
    loaded = IntentRouter.load(str(tmp_path / "router.joblib"))
    assert [path.name for path in tmp_path.iterdir()] == ["router.joblib"]
    assert loaded.predict_many([*UNSEEN]) == router.predict_many([*UNSEEN])
    assert loaded.trained_on("i FORGOT my password!")
    assert not loaded.trained_on("I forgot my umbrella")
    assert loaded.version == IntentRouter.train(TEXTS, INTENTS).version
    assert loaded.version != IntentRouter.train(TEXTS[1:], INTENTS[1:]).version


def header(arrays, **changes):
    changed = json.loads(bytes(arrays["header"])) | changes
    return {"header": np.frombuffer(json.dumps(changed).encode(), dtype=np.uint8)}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda arrays: header(arrays, version=2), "has format 2"),
        (lambda arrays: header(arrays, intents=["one"]), "damaged"),
        (lambda arrays: {"columns": arrays["columns"] + 99}, "damaged"),
        (lambda arrays: {"bias": arrays["bias"] * np.nan}, "damaged"),
        (lambda arrays: {"bias": arrays["bias"].astype(object)}, "damaged"),  # Would be unpickled.
    ],
)
def test_a_newer_or_altered_model_is_refused(router, tmp_path, change, message):
    router.save(path := tmp_path / "model.npz")
    with np.load(path) as file:
        arrays = dict(file)
    np.savez(path, **arrays | change(arrays))
    with pytest.raises(InputError, match=message):
        IntentRouter.load(path)


def test_a_missing_cut_or_foreign_file_is_refused(router, tmp_path):
    with pytest.raises(InputError, match="No such file"):
        IntentRouter.load(path := tmp_path / "model")
    router.save(path)
    for content in (path.read_bytes()[:-200], b"", b"text,intent\n"):
        path.write_bytes(content)
        with pytest.raises(InputError, match="not an intent model"):
            IntentRouter.load(path)


def test_an_encoder_folder_without_a_model_is_named(tmp_path):
    with pytest.raises(InputError, match=r"no file .*tokenizer\.json"):
        IntentRouter.train(TEXTS, INTENTS, encoder=tmp_path)


@pytest.mark.live("GOLDSPAN_TEST_HUB")
def test_embeddings_from_the_hub_or_a_folder_understand_new_words(router, tmp_path):
    from huggingface_hub import hf_hub_download

    name, text = "Xenova/all-MiniLM-L6-v2", "I demand reimbursement"
    neural = IntentRouter.train(TEXTS, INTENTS, encoder=name)
    assert router.predict(text).out_of_scope
    assert neural.predict(text).label == "refund"
    assert all(found.confidence < 0.7 for found in neural.predict_many([*OFF_TOPIC, "", "?"]))
    neural.save(tmp_path / "model")
    for file in ("tokenizer.json", "onnx/model.onnx"):
        (tmp_path / file.removeprefix("onnx/")).symlink_to(hf_hub_download(name, file))
    for encoder in (None, tmp_path):
        loaded = IntentRouter.load(tmp_path / "model", encoder=encoder)
        assert loaded.predict(text) == neural.predict(text)
    with np.load(tmp_path / "model") as file:
        np.savez(tmp_path / "other.npz", **{**file, "probe": -file["probe"]})
    with pytest.raises(InputError, match="not the encoder"):
        IntentRouter.load(tmp_path / "other.npz")


@pytest.mark.shared
def test_confidence_is_calibrated_on_real_queries_and_strangers_are_detected():
    def part(name):
        rows = zip(*read_examples(SHARED / f"data/intent/clinc150.{name}.jsonl.gz"), strict=True)
        return zip(*(row for row in rows if row[1] == "oos" or row[1] < "ca"), strict=True)

    router = IntentRouter.train(*part("train"))
    texts, intents = part("dev")
    found = measure(router.predict_many(texts), intents)
    assert found.accuracy > 0.95
    assert found.calibration_error < 0.06
    assert found.out_of_scope.recall > 0.8


SURE_AND_UNSURE = [
    *[(Prediction("a", 0.95, False), "A")] * 6,
    (Prediction("a", 0.8, False), "oos"),
    (Prediction("a", 0.6, False), "b"),
    (Prediction("b", 0.3, True), "b"),
    (Prediction("b", 0.1, True), "oos"),
]


def test_oos_rows_stay_out_of_accuracy_and_count_as_wrong_on_the_curve():
    found = measure(*zip(*SURE_AND_UNSURE, strict=True))
    assert (found.accuracy, found.accuracy_with_oos) == (7 / 8, 7 / 10)
    assert (found.out_of_scope.recall, found.out_of_scope.false_alarms) == (1 / 2, 1 / 8)
    assert found.calibration_error == pytest.approx((0.3 + 0.8 + 0.6 + 0.7 + 0.1) / 10)
    at = {p.threshold: (p.coverage, p.accuracy, p.cost_per_1000_usd) for p in found.curve}
    assert [at[0], at[0.7], at[0.99]] == [(1, 0.7, 0), (0.7, 6 / 7, 0.6), (0, None, 2)]


@pytest.mark.parametrize(("wanted", "threshold"), [(0.98, 0.95), (0.85, 0.8), (0.7, 0.6)])
def test_the_advisor_recommends_the_most_coverage_at_the_wanted_accuracy(wanted, threshold):
    assert measure(*zip(*SURE_AND_UNSURE, strict=True), wanted).recommended.threshold == threshold


def test_the_advisor_recommends_nothing_where_no_threshold_is_good_enough():
    assert measure([Prediction("a", 0.995, False)] * 2, ["a", "b"]).recommended is None


@pytest.mark.browser
def test_the_plot_draws_without_a_network(page, tmp_path):
    write_plot(measure(*zip(*SURE_AND_UNSURE, strict=True)), tmp_path / "curve.html")
    page.goto((tmp_path / "curve.html").as_uri())
    assert "60.0% need no model" in page.locator(".gtitle").text_content()
    assert page.locator(".scatterlayer .trace").count() == 4


def test_agreement_passes_in_any_spelling_and_names_a_disagreement(router):
    check = IntentAgreement(router)
    assert check(Run(input="Where is order 5?", intent="Order-Status")).passed
    score = check(Run(input="Where is my order 5?", intent="refund"))
    assert (score.passed, score.details["intent"]) == (False, "order_status")
    assert "reports 'refund', but the router reads 'order_status'" in score.reason


@pytest.mark.parametrize(
    ("run", "cause"),
    [
        (Run(intent="refund"), "no_content"),
        (Run(input="Yes, please", intent="refund"), "no_request"),
        (Run(input="I want a refund"), "no_intent"),
        (Run(input="I want a refund", intent="refund", intent_predicted=True), "no_intent"),
        (Run(input="I want a refund", intent="billing"), "unknown_intent"),
        (Run(input=OFF_TOPIC[0], intent="refund"), "unsure"),
    ],
)
def test_agreement_is_skipped_where_there_is_nothing_to_compare(router, run, cause):
    score = IntentAgreement(router)(run)
    assert (score.status, score.cause) == ("skipped", cause)


def test_a_follow_up_is_labelled_by_the_latest_request(router):
    history = tuple(Message(role="user", text=text) for text in (TEXTS[0], "I want a refund"))
    run = Run(input="Yes, please", history=history, intent="password")
    assert IntentAgreement(router).predict(run).label == "refund"
    assert IntentAgreement(router)(run).cause == "no_request"
