"""Two seeded loads: a synthetic one, and the airline conversations through real frameworks.

A synthetic run is five GenAI spans of about 1.4 KB: an agent over a retrieval, a model call that
asks for a tool, the tool, and a model call that answers. Its text is words in random order with
numbers among them. So nothing in an answer is supported, and no text is sent in two runs, which is
the most work for the grounding classifier.
"""

import random
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import accumulate, cycle

import httpx2
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from goldspan_scorers.grounding.lexicon import ENGLISH
from support import airline, otlp

SPANS_IN_A_RUN = 5
RESOURCE = {
    "service.name": "bench",
    "service.version": "1.0",
    "deployment.environment.name": "bench",
}
_MODELS = {"claude-haiku-4-5": "anthropic", "gpt-4o": "openai", "gpt-4o-mini": "openai"}
_TOOLS = ("find_booking", "list_rooms", "change_dates", "charge_deposit", "message_host")
_COMMON = "the a to and of is in your for you it on with we at was be this that are not can"
_TOPICAL = """room booking night guest hotel host rate stay breakfast arrival departure key floor
    parking pool garden balcony view kitchen towel pillow shower heating window lift lobby luggage
    airport shuttle station taxi museum beach harbour market dinner table menu allergy vegetarian
    child cot pet cleaning laundry noise quiet early late weekend season summer winter festival
    refund deposit invoice voucher loyalty upgrade suite double single twin family accessible
    reserved moved extended shortened charged waived included offered promised requested arranged
    checked printed emailed signed locked opened closed repaired replaced booked rated reviewed
    passport insurance contract policy penalty notice receipt currency tourist agency partner
    reception manager housekeeping porter chef neighbour owner driver guide colleague traveller
    usually rarely kindly directly nearby upstairs outside overnight flexible strict spacious
    comfortable renovated historic central coastal rural private shared separate additional
    available occupied pending overdue cheaper larger smaller earliest latest nearest"""
_WORDS = [*_COMMON.split(), *_TOPICAL.split(), *sorted(ENGLISH)[::6]]
_FREQUENCIES = list(accumulate(1 / rank for rank in range(3, len(_WORDS) + 3)))


@dataclass(frozen=True)
class Request:
    body: bytes
    trace_ids: list[str]
    spans: int
    input_tokens: int
    output_tokens: int


def prose(rng: random.Random, characters: int) -> str:
    words = rng.choices(_WORDS, cum_weights=_FREQUENCIES, k=int(characters * rng.uniform(1, 2) / 8))
    for at in rng.sample(range(len(words)), len(words) // 27):
        words[at] = f"#{rng.randrange(1_000_000)}"
    return " ".join(
        " ".join(words[at : at + 11]).capitalize() + "." for at in range(0, len(words), 11)
    )


def requests(runs: int, seed: int, size: int = 100) -> Iterator[Request]:
    """Requests of `size` runs each, which have just ended."""
    rng = random.Random(seed)
    for _ in range(runs // size):
        made = [_run(rng) for _ in range(size)]
        spans = [span for run, _ in made for span in run]
        yield Request(
            otlp.request(*spans, resource=RESOURCE).SerializeToString(),
            [run[0].trace_id.hex() for run, _ in made],
            len(spans),
            *(sum(tokens[side] for _, tokens in made) for side in (0, 1)),
        )


def airline_requests(conversations: Iterable[int], size: int = 20) -> Iterator[Request]:
    """Requests of `size` turns each. The frameworks take turns, so no conversation is sent twice.

    All conversations go on at once: every first turn comes before any second one.
    """
    played = list(zip(conversations, cycle(airline.FRAMEWORKS)))
    turns = [
        turn
        for framework in airline.FRAMEWORKS
        for turn in airline.record(framework, [n for n, by in played if by == framework])
    ]
    turns.sort(key=lambda turn: (turn.number, turn.conversation))
    start = time.time() - 60
    for first in range(0, len(turns), size):
        sent = [t.at(start + (first + n) / 100) for n, t in enumerate(turns[first : first + size])]
        body = b"".join(turn.request for turn in sent)  # Protobuf messages concatenate.
        resources = ExportTraceServiceRequest.FromString(body).resource_spans
        yield Request(
            body,
            [turn.trace_id for turn in sent],
            sum(len(scope.spans) for resource in resources for scope in resource.scope_spans),
            sum(turn.input_tokens for turn in sent),
            sum(turn.output_tokens for turn in sent),
        )


def post(client: httpx2.Client, request: Request) -> None:
    """Sends it again for as long as it is told to, as an exporter would."""
    headers = {"content-type": "application/x-protobuf"}
    while (reply := client.post("/v1/traces", content=request.body, headers=headers)).is_error:
        if reply.status_code not in (429, 503):
            reply.raise_for_status()
        time.sleep(1)


def send(client: httpx2.Client, load: Iterable[Request]) -> None:
    """Over two connections, as fast as they are answered."""
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda request: post(client, request), load))


def _run(rng: random.Random) -> tuple[list[otlp.Span], tuple[int, int]]:
    def says(role: str, **part: object) -> dict[str, object]:
        return {"role": role, "parts": [part]}

    def text(role: str, characters: int) -> dict[str, object]:
        return says(role, type="text", content=prose(rng, characters))

    model, tool = rng.choice(list(_MODELS)), rng.choice(_TOOLS)
    system, question, answer = text("system", 370), text("user", 230), text("assistant", 520)
    arguments, result = {"booking": rng.randrange(10**6), "why": prose(rng, 80)}, prose(rng, 930)
    call_id = f"call_{rng.getrandbits(64):x}"
    asks = says("assistant", type="tool_call", id=call_id, name=tool, arguments=arguments)
    replies = says("tool", type="tool_call_response", id=call_id, response=result[:200])
    tokens = [(rng.randint(150, 400), rng.randint(30, 200)) for _ in range(2)]
    times = list(accumulate(rng.uniform(0.5, 1.5) * mean for mean in (0, 0.1, 0.8, 0.2, 1.3)))
    epoch_ns = time.time_ns() - int(times[-1] * 1e9)

    def during(first: int, last: int, **more: object) -> dict[str, object]:
        placed = {"start": times[first], "end": times[last], "epoch_ns": epoch_ns}
        return placed | {"span_id": rng.randbytes(8)} | more

    conversation = {"gen_ai.conversation.id": f"chat-{rng.getrandbits(48):x}"}
    own = during(0, 4, trace_id=rng.randbytes(16).hex(), attributes=conversation)
    root = otlp.agent([question], [answer], **own)
    served = {
        "gen_ai.provider.name": _MODELS[model],
        "gen_ai.response.model": model,
        "gen_ai.request.temperature": 0.3,
        "gen_ai.response.finish_reasons": ["stop"],
    }
    chat = {"parent": root, "model": model, "attributes": served}
    called = {"parent": root, "attributes": {"gen_ai.tool.call.id": call_id}}
    spans = [
        otlp.retrieval(*(prose(rng, 330) for _ in range(3)), **during(0, 1, parent=root)),
        otlp.chat([system, question], [asks], **during(1, 2, tokens=tokens[0], **chat)),
        otlp.tool(tool, arguments, {"notes": result}, **during(2, 3, **called)),
        otlp.chat([question, replies], [answer], **during(3, 4, tokens=tokens[1], **chat)),
        root,
    ]
    return spans, (tokens[0][0] + tokens[1][0], tokens[0][1] + tokens[1][1])
