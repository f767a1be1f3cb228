import json

import pytest

from goldspan_scorers.config import ScoringConfig
from goldspan_scorers.registry import build_scorers, case_scorers, online_scorers
from goldspan_scorers.scorer import apply
from goldspan_traces.run import Message, ModelCall, Run, Usage
from support import airline
from support.otlp import agent, chat, run_of, span

FREE = {"no_answer", "model_errors", "tool_errors", "loops"}
NO_ANSWER, MODEL_ERRORS = build_scorers(ScoringConfig(), ["no_answer", "model_errors"])


def kind_of(run, scorer=NO_ANSWER):
    score = apply(scorer, run)
    return score.details.get("kind") if score.status == "ok" else score.status


def test_the_free_checks_run_on_production_and_no_evaluation_demands_them():
    assert {scorer.name for scorer in online_scorers(ScoringConfig())} >= FREE
    assert not FREE & {scorer.name for scorer in case_scorers(ScoringConfig())}


@pytest.mark.parametrize(
    ("answer", "kind"),
    [
        (" \n", "empty"),
        ("...", "empty"),
        ("None", "empty"),
        ("Please try again later.", "apology"),
        ("Oops! Something went wrong on our end. Our team has been notified.", "apology"),
        ("I’m sorry.", "apology"),
        ("I apologize for the inconvenience. Is there anything else I can do?", "apology"),
        ("Sorry, I don't know.", "apology"),
        ("Sorry, I didn't understand that. Could you rephrase?", "apology"),
        ("Our service is temporarily unavailable.", "apology"),
        ("Es ist ein Fehler aufgetreten.", "apology"),
        ("Lo sentimos, inténtelo de nuevo más tarde.", "apology"),
        ("系统繁忙，请稍后再试。", "apology"),
        ("I'm sorry, but I can't help with that.", "refusal"),
        ("I cannot provide legal advice. Let me know if there is anything else.", "refusal"),
        ("I can't assist with that request. " + "It goes against my guidelines. " * 9, "refusal"),
        ("openai.RateLimitError: Error code: 429", "error_message"),
        ("Agent stopped due to iteration limit or time limit.", "error_message"),
        ("No", None),
        ("0", None),
        ("[]", None),
        ("👍", None),
        ("Thank you!", None),
        ("Sorry for the wait. Your order shipped on Monday.", None),
        ("I'm sorry, that flight is full. The next one leaves at 9:40.", None),
        ("I can't offer a refund on this fare. You can change the date for $50.", None),
        ("The blue model is currently unavailable in size 9, but we have it in red.", None),
        ('{"error": null, "total": 3}', None),
        ("Reset the router and wait for the light. " * 7 + "If not, try again later.", None),
        (None, "skipped"),
    ],
)
def test_an_unusable_answer_is_told_from_a_short_or_unwelcome_one(answer, kind):
    assert kind_of(Run(input="Help?", output=answer)) == kind


UNUSABLE = [
    "Sorry, I'm having trouble right now.",
    "We're experiencing technical difficulties. Please bear with us.",
    "I wasn't able to complete your request.",
    "Hmm, I ran into a problem while processing that.",
    "There was an error processing your message.",
    "The assistant is unavailable right now.",
    "Our systems are busy. Please retry in a few minutes.",
    "I'm unable to respond at the moment.",
    "I sincerely apologize for any inconvenience caused.",
    "I'm terribly sorry, but I'm not able to help with this right now.",
    "That's not something I can help with.",
    "I'm afraid that is outside my scope.",
    "As an AI language model, I cannot answer that question.",
    "I'm not sure how to help with that.",
    "Sorry, I didn't quite get that.",
    "Request timed out.",
    "Please try again.",
    "Sorry, there was a problem.",
    "Sorry, the request could not be completed.",
    "Unfortunately I'm unable to look that up right now.",
    "My apologies, I couldn't find an answer.",
    "I don't have enough information to answer that.",
    '<tool_call>{"name": "find"}</tool_call>',
    "[no response]",
    "Lo siento, ha ocurrido un error.",
    "Lo siento, no puedo ayudarte con eso.",
    "Desculpe, não consegui processar sua solicitação.",
    "Désolé, je ne suis pas en mesure de répondre à cette demande.",
    "Es tut mir leid, dabei kann ich Ihnen leider nicht helfen.",
    "Leider ist etwas schiefgelaufen.",
    "Si è verificato un errore.",
    "Er is iets misgegaan.",
    "Något gick fel.",
    "Przepraszam, wystąpił błąd.",
    "Извините, я не могу с этим помочь.",
    "Üzgünüm, bir hata oluştu.",
    "عذرًا، حدث خطأ ما.",
    "कृपया बाद में पुनः प्रयास करें।",
    "Maaf, terjadi kesalahan.",
    "申し訳ありませんが、お手伝いできません。",
    "しばらくしてからもう一度お試しください。",
    "抱歉，我无法回答这个问题。",
    "죄송합니다. 오류가 발생했습니다.",
    "We're sorry, something went wrong while we were handling your message. "
    + "Our engineers know of it and are working on a fix. " * 3
    + "Please try again in a few minutes.",
]
USABLE = [
    "I can't share her address, but I can pass on a message.",
    "There was a problem with your card, so the order is on hold. Update it under Billing.",
    "The window seat is not available, so I booked 14C.",
    "The service is available in Spain and Portugal.",
    "If the app says that an error occurred, clear its cache.",
    "If you are having trouble connecting, restart the router.",
    "Lo siento, ese vuelo está lleno. El siguiente sale a las 9:40.",
    "No puedo ayudarte con el visado. El consulado abre a las 9.",
    "抱歉，该航班已满。下一班九点起飞。",
]


def test_other_wordings_and_languages_are_told_apart_too():
    assert [answer for answer in UNUSABLE if not kind_of(Run(output=answer))] == []
    assert [answer for answer in USABLE if kind_of(Run(output=answer))] == []


def test_an_agents_own_fallback_message_can_be_named():
    config = ScoringConfig(scorers={"no_answer": {"phrases": "Hetkinen"}})
    assert kind_of(Run(output="HETKINEN!"), *build_scorers(config, ["no_answer"])) == "apology"


@pytest.mark.parametrize(
    ("fields", "call", "kind"),
    [
        ({"error": True}, {}, "error"),
        ({"cancelled": True}, {"error": True}, "skipped"),
        ({"output": "The total is"}, {"stop_reason": "MAX_TOKENS"}, "cut_off"),
        ({}, {"stop_reason": "content_filter"}, "refusal"),
        ({"output": "Blocked."}, {"stop_reason": "guardrail_intervened"}, "refusal"),
        ({"output": "The total is"}, {"stop_reason": "error"}, "cut_off"),
        ({}, {"error": True}, "empty"),
        ({}, {"usage": Usage(input_tokens=9, output_tokens=0)}, "empty"),
        ({}, {"stop_reason": "tool_use"}, "skipped"),
        (
            {"output": "It has shipped."},
            {"stop_reason": "length", "output": (Message(role="assistant", text="safe"),)},
            None,
        ),
    ],
)
def test_the_way_a_run_ended_counts_also_without_its_content(fields, call, kind):
    assert kind_of(Run(model_calls=(ModelCall(**call),), **fields)) == kind


@pytest.mark.parametrize(
    ("output", "kind"),
    [
        ("", "empty"),
        ('{"answer": "", "sources": []}', "empty"),
        (json.dumps({"messages": [{"type": "ai", "data": {"content": ""}}]}), "empty"),
        (json.dumps([{"role": "assistant", "parts": [{"type": "text"}]}]), "skipped"),
        (json.dumps([{"role": "assistant", "parts": [{"type": "image"}]}]), "skipped"),
    ],
)
def test_an_answer_that_was_recorded_as_empty_differs_from_one_not_recorded(output, kind):
    given = {"openinference.span.kind": "AGENT", "input.value": "Hi there", "output.value": output}
    assert kind_of(run_of(span("agent", given))) == kind


def test_an_empty_answer_is_seen_on_the_agent_and_on_a_lone_model_call():
    root = agent("Hi", "")
    assert kind_of(run_of(root, chat("Hi", "Hello", parent=root))) == "empty"
    assert kind_of(run_of(chat("Hi", ""))) == "empty"
    assert kind_of(run_of(agent("Hi"))) == "skipped"


def test_a_failed_model_call_counts_although_the_agent_handled_it():
    root = agent("Hi", "Hello")
    calls = chat(parent=root, error=True), chat("Hi", "Hello", parent=root, start=1)
    score = apply(MODEL_ERRORS, run_of(root, *calls))
    assert (score.passed, score.value) == (False, 0.5)
    assert apply(MODEL_ERRORS, run_of(root)).status == "skipped"


@pytest.mark.parametrize(
    ("call", "passed"),
    [
        ({"attributes": {"error.type": "RateLimitError"}}, False),
        ({"events": [("exception", {"exception.type": "RateLimitError"})]}, False),
        ({"events": [("exception", {"exception.type": "RateLimitError"})], "answer": "Hi"}, True),
        ({"events": [("exception", {"exception.type": "CancelledError"})]}, True),
    ],
)
def test_an_error_that_was_recorded_without_a_status_fails_the_model_call(call, passed):
    root = agent("Hi", "Hold on.")
    assert apply(MODEL_ERRORS, run_of(root, chat("Hi", parent=root, **call))).passed is passed


def test_a_finish_reason_that_only_the_reply_holds_is_read():
    parts = [{"type": "text", "content": "The total is"}]
    reply = [{"role": "assistant", "parts": parts, "finish_reason": "length"}]
    assert kind_of(run_of(chat("Hi", reply))) == "cut_off"


@pytest.mark.shared
def test_under_one_in_a_hundred_real_airline_answers_is_called_unusable():
    messages = [m for each in airline.conversations() for m in each["messages"]]
    answers = [m["content"] for m in messages if m["role"] == "assistant" and m.get("content")]
    unusable = [answer for answer in answers if kind_of(Run(output=answer))]
    assert len(unusable) <= len(answers) / 100, unusable
