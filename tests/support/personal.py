"""A collector in which one person has left something in every table that can hold it."""

import secrets
import time
from dataclasses import dataclass, field

from goldspan_collector.monitor.reporting import clear, report
from goldspan_replay.results.evaluation import Evaluation
from goldspan_replay.results.result import Outcome, Result
from goldspan_stats.drift.incidents import Finding
from support.otlp import agent, span, tool
from support.servers.anthropic_server import fill, prompt_of, reply


def _random(prefix):
    # Letters only: digits might be taken for a card, or for a figure to be grounded.
    return field(default_factory=lambda: prefix + "".join(map(secrets.choice, ["qwxzjk"] * 16)))


@dataclass
class Person:
    user: str = _random("user-")
    session: str = _random("chat-")
    words: str = _random("")
    traces: list = field(default_factory=list)

    def new_trace(self):
        self.traces.append(secrets.token_hex(16))
        return self.traces[-1]

    def turn(self, **attributes):
        """The spans of a run with a tool call and feedback."""
        own = {"user.id": self.user, "session.id": self.session} | attributes
        root = agent(
            f"Where is my {self.words}?",
            f"Your {self.words} has shipped.",
            trace_id=self.new_trace(),
            attributes={key: value for key, value in own.items() if value is not None},
        )
        said = {"gen_ai.evaluation.name": "thumbs", "gen_ai.evaluation.explanation": self.words}
        return [
            root,
            tool("find_order", {"item": self.words}, {"status": "shipped"}, parent=root),
            span("goldspan.feedback", parent=root, events=[("gen_ai.evaluation.result", said)]),
        ]


def quoting(request):
    """A scripted judge that fails every run, and quotes all that it was shown."""

    def quoted(value):
        if isinstance(value, dict):
            return {key: quoted(inner) for key, inner in value.items()}
        if isinstance(value, list):
            return list(map(quoted, value))
        return prompt_of(request) if isinstance(value, str) else value

    return reply(quoted(fill(request["output_config"]["format"]["schema"], False)))


def label_and_evaluate(collector, person):
    """Gives the id of an evaluation whose case was made of the person's first trace."""
    first = person.traces[0]
    label = {"passed": False, "comment": f"about {person.words}"}
    collector.http.post(f"/api/runs/{first}/labels", json=label).raise_for_status()
    attempt = Outcome(status="passed", output=person.words)
    results = (Result(id=f"trace-{first[:8]}", input=person.words, attempts=(attempt,)),)
    sent = Evaluation(agent="live", results=results, metrics={}, checks=())
    collector.http.post("/api/evaluations", json=sent.to_json()).raise_for_status()
    return sent.id


def raise_alert(store, service, examples, detail="", *, resolved=False):
    """In a stream of its own, which the collector's monitors leave alone."""
    start_ns = time.time_ns()
    finding = Finding(
        monitor="topics", baseline=0, current=1, start_ns=start_ns, examples=examples, detail=detail
    )
    report(store, (service, ""), finding)
    if resolved:
        clear(store, (service, ""), "topics")
