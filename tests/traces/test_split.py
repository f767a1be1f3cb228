"""Which spans of a trace make which runs."""

import json

from goldspan_traces.assembly.split import split_trace
from goldspan_traces.otlp.span import read_trace
from support.otlp import TRACE_ID, agent, chat, log, records, retrieval, runs_of, span, tool

ELSEWHERE = b"browser!"
BACK = {"resource": {"service.name": "back", "service.version": "2"}}
CHAIN = {"openinference.span.kind": "CHAIN"}
NODE = CHAIN | {"metadata": json.dumps({"langgraph_node": "model"})}


def id_of(root):
    return f"{root.span_id.hex()}-{TRACE_ID}"


def complete(*items):
    return [run.complete for run in split_trace(read_trace(records(*items))).runs]


def test_a_job_only_groups_its_agent_calls():
    job = span("job", {"user.id": "cron", "goldspan.dimension.shop": "a"}, error=True, end=9)
    first = agent("One?", "1", parent=job, attributes={"user.id": "ann"})
    second = agent("Two?", parent=job, start=1, error=True)

    runs = runs_of(records(job, first, second, chat(parent=first, tokens=(4, 2))))

    assert [(r.id, r.input, r.output, r.error, r.user_id, r.input_tokens) for r in runs] == [
        (id_of(first), "One?", "1", False, "ann", 4),
        (id_of(second), "Two?", None, True, "cron", None),
    ]
    assert [(run.span_count, run.dimensions) for run in runs] == [
        (2, {"shop": "a"}),
        (1, {"shop": "a"}),
    ]


def test_a_request_around_one_agent_belongs_to_its_run():
    job = span("job")
    requests = [span("POST /ask", parent=job, start=n, error=bool(n)) for n in range(2)]
    agents = [agent(parent=each, start=n) for n, each in enumerate(requests)]

    runs = runs_of(records(job, *requests, *agents, retrieval("Facts", parent=requests[0])))

    assert [(run.error, len(run.documents)) for run in runs] == [(False, 1), (True, 0)]


def test_sub_agents_and_a_graphs_nodes_stay_in_one_run():
    graph = span("LangGraph", CHAIN)
    nodes = [span("model", NODE, parent=graph) for _ in range(2)]
    asking = tool("ask", parent=nodes[0])

    (run,) = runs_of(records(graph, *nodes, asking, agent(parent=asking), agent(parent=nodes[1])))

    assert (run.id, run.agent, run.span_count) == (TRACE_ID, "LangGraph", 6)


def test_a_graph_that_fails_before_any_model_call_is_a_run():
    graph = span("LangGraph", CHAIN, parent=ELSEWHERE, error=True)

    (run,) = runs_of(records(graph, span("check", NODE, parent=graph, error=True)))

    assert run.error
    assert runs_of(records(span("PromptTemplate", CHAIN))) == []


def test_model_calls_without_an_agent_are_one_run_unless_their_users_differ():
    job = span("job")

    def calls(*users):
        named = ({"user.id": user} if user else {} for user in users)
        return [chat(parent=job, start=n, attributes=each) for n, each in enumerate(named)]

    (one,) = runs_of(records(job, *calls("ann", None, "ann")))
    several = runs_of(records(job, *calls("ann", "bob", "ann")))

    assert (one.id, one.llm_calls) == (TRACE_ID, 3)
    assert [(run.user_id, run.llm_calls) for run in several] == [("ann", 2), ("bob", 1)]


def test_an_agent_in_another_service_is_a_run_of_that_service():
    front = agent("Hi", "Sorry", attributes={"user.id": "ann", "goldspan.intent": "greet"})
    asking = tool("ask_back", parent=front, error=True)
    server = span("POST /ask", parent=asking, start=0.1)
    back = agent("Hi", parent=server, start=0.1, error=True)

    caller, callee = runs_of(
        records(front, asking, chat(parent=front, tokens=(10, 1))),
        records(server, back, chat(parent=back, tokens=(20, 2)), **BACK),
    )

    assert (caller.id, caller.error, caller.input_tokens) == (TRACE_ID, False, 10)
    assert (callee.service, callee.version, callee.error) == ("back", "2", True)
    assert (callee.caller_id, callee.input_tokens, callee.span_count) == (TRACE_ID, 20, 3)
    assert (callee.user_id, callee.intent) == ("ann", None)


def test_a_workflow_that_only_calls_another_service_is_a_run():
    chain = span("RunnableSequence", CHAIN)

    caller, callee = runs_of(records(chain), records(agent(parent=chain), **BACK))

    assert (caller.id, caller.agent, callee.caller_id) == (TRACE_ID, "RunnableSequence", TRACE_ID)


def test_a_model_call_counts_under_the_service_that_made_it_and_only_once():
    front = agent()
    asking, through_gateway = tool("ask", parent=front), chat(parent=front, tokens=(10, 1))
    copy = chat(parent=through_gateway, tokens=(10, 1))

    runs = runs_of(
        records(front, asking, through_gateway),
        records(chat(parent=asking, start=0.5, tokens=(20, 2)), **BACK),
        records(copy, resource={"service.name": "gateway"}),
    )

    assert [(run.service, run.input_tokens) for run in runs] == [("support", 10), ("back", 20)]


def test_a_second_librarys_record_of_a_call_joins_the_agent_that_made_it():
    job = span("job")
    agents = [agent(parent=job) for _ in range(2)]
    inside = [chat(parent=each, tokens=(10, 1)) for each in agents]
    beside = [chat(parent=job, tokens=(10, 1)) for _ in agents]

    runs = runs_of(records(job, *agents, *inside), records(*beside, scope="openai"))

    assert [run.input_tokens for run in runs] == [10, 10]


def test_spans_whose_parent_was_lost_stay_with_the_only_agent():
    request = span("POST /ask")
    for top in ([agent()], [request, agent(parent=request)]):
        (run,) = runs_of(records(*top, chat(parent=ELSEWHERE, tokens=(4, 2))))
        assert run.input_tokens == 4


def test_a_run_is_complete_without_the_span_above_it_unless_that_looks_like_an_agent():
    inner = agent(parent=ELSEWHERE)
    asking = tool("ask", parent=ELSEWHERE)
    node = span("model", NODE, parent=ELSEWHERE)
    server = span(parent=ELSEWHERE, kind="SPAN_KIND_SERVER")

    assert complete(inner) == complete(server, chat(parent=server)) == [True]
    assert complete(inner, chat(parent=b"its root", start=5)) == [True, False]
    assert complete(inner, asking) == complete(asking, agent(parent=asking)) == [False]
    assert complete(node, chat(parent=node)) == [False]
    assert complete(agent(parent=ELSEWHERE, attributes={"goldspan.run_id": TRACE_ID})) == [False]


def test_feedback_goes_to_the_run_of_its_id_span_or_response_and_else_to_the_earliest():
    job = span("job")
    first, second = agent(parent=job), agent(parent=job, start=1)
    call = chat(parent=second, attributes={"gen_ai.response.id": "r-2"})

    def rating(name, parent, **more):
        attributes = {"gen_ai.evaluation.name": name, **more}
        return log("gen_ai.evaluation.result", attributes=attributes, parent=parent)

    ratings = [
        rating("trace", job),
        rating("span", call),
        rating("response", job, **{"gen_ai.response.id": "r-2"}),
        rating("id", job, **{"goldspan.run_id": id_of(second)}),
        rating("early", job, **{"goldspan.run_id": f"{'f' * 16}-{TRACE_ID}"}),
    ]

    runs = runs_of(records(job, first, second, call, *ratings))

    assert [{each.name for each in run.feedback} for run in runs] == [
        {"trace"},
        {"span", "response", "id"},
    ]
