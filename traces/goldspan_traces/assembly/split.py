"""Divides the spans of a trace among its runs. The result never depends on their order of arrival.

- The outermost agent or workflow span in a service is the root span of a run.
- A span above it belongs to the run only if it is above no other. Otherwise it just groups runs.
- Model calls outside every agent are one run for each service, caller, conversation and user.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

from goldspan.attributes import RUN_ID
from goldspan_traces.assembly.dimensions import Identity, identity_of
from goldspan_traces.assembly.model_calls import CLOCK_SLACK_NS, nearly_equal_output
from goldspan_traces.assembly.tree import MODEL_KINDS, Node, unlink, walk
from goldspan_traces.dialects.workflows import is_nested, is_workflow
from goldspan_traces.otlp.span import Event, Trace
from goldspan_traces.run_ids import root_id_of, run_id_of
from goldspan_traces.values import label

_MAX_ANCESTORS = 100


@dataclass(frozen=True, kw_only=True, slots=True)
class RunSpans:
    trace: Trace  # The run's own spans, logs and feedback, from which `assemble` builds it.
    root_span_id: str  # For model calls outside every agent, the first of them.
    start_ns: int
    end_ns: int
    has_agent: bool
    complete: bool  # Its root span has arrived, and nothing suggests an agent above that.


@dataclass(frozen=True, kw_only=True, slots=True)
class SplitTrace:
    runs: list[RunSpans]  # The earliest first.
    grouping: set[str]  # The spans that are above several runs and belong to none.
    # Whether a later span can only change the runs that it is connected to by parents.
    separable: bool
    rates_trace: bool  # Some feedback names no run, and so goes to the earliest.


@dataclass(slots=True, eq=False)
class _Group:
    """A run while its spans are being gathered."""

    first: Node
    caller: "_Group | None"
    has_agent: bool
    identity: Identity = (None, None)
    roots: list[Node] = field(default_factory=list)  # Its agent span, or its outermost model calls.
    id: str = ""


def split(trace: Trace) -> list[Trace]:
    """The spans of each run of the trace, the earliest run first."""
    return [run.trace for run in split_trace(trace).runs]


def split_trace(
    trace: Trace, *, grouping: Collection[str] | None = None, keep_trace_id: bool = False
) -> SplitTrace:
    """Splits a whole trace or, if `grouping` is given, some branches of one that has more runs.

    `grouping` names the spans that are known to be above several runs. With `keep_trace_id`, the
    earliest run has the trace id as its id.
    """
    return _Splitter(trace, grouping).split(keep_trace_id)


def parents_of(trace: Trace) -> dict[str, str]:
    """For the id of each record, the span that it is below or about, or "" if there is none."""
    parents = {e.record_id: _named_span(e) or e.span_id or "" for e in trace.feedback}
    parents |= {log.record_id: log.span_id or "" for log in trace.logs}
    return parents | {span.span_id: span.parent_id or "" for span in trace.spans}


class _Splitter:
    def __init__(self, trace: Trace, grouping: Collection[str] | None) -> None:
        self._trace = trace
        self._nodes = walk(trace)
        self._whole = grouping is None
        self._grouping = set(grouping or ())
        outermost = [node for node in self._nodes if node.parent is None]
        self._roots = [node for node in outermost if node.span.parent_id is None]
        self._groups: list[_Group] = []
        self._within: dict[Node, _Group] = {}  # The innermost agent or model call at or above it.
        self._owner: dict[Node, _Group] = {}
        self._identities: dict[Node, Identity] = {}
        self._tools_await = {node.span.parent_id for node in outermost if node.kind == "tool"}
        self._separable, self._rates_trace = True, False

    def split(self, keep_trace_id: bool) -> SplitTrace:
        calls = self._find_agents()
        self._group_calls(self._join_agents(calls))
        self._groups.sort(key=lambda group: _order(group.first))
        self._find_owners()
        self._hand_down_owners()
        self._adopt_strays()
        self._name(keep_trace_id)
        if keep_trace_id or any(root in self._owner for root in self._roots):
            self._separable = False
        runs = list(self._runs())
        unlink(self._nodes)
        return SplitTrace(
            runs=runs,
            grouping=self._grouping,
            separable=self._separable,
            rates_trace=self._rates_trace,
        )

    def _find_agents(self) -> list[Node]:
        """Starts a run at each outermost agent. Returns the model calls that are in none."""
        calls: list[Node] = []
        below_call: set[Node] = set()
        # If the trace's root span is an agent, a span whose parent was lost is still below it.
        root = self._roots[0] if len(self._roots) == 1 and _is_agent(self._roots[0]) else None
        everything = self._start_run(root, None) if root else None
        for node in self._nodes:
            above = self._within.get(node.parent) if node.parent else everything
            outside = above is None or _service(above.first) != _service(node)
            if outside and _is_agent(node):
                above = self._start_run(node, above)
            elif node.parent in below_call:  # A gateway's record of the same request, say.
                below_call.add(node)
            elif node.kind in MODEL_KINDS:
                below_call.add(node)
                calls += [node] * outside
            if above:
                self._within[node] = above
        return calls

    def _start_run(self, node: Node, caller: _Group | None) -> _Group:
        self._groups.append(_Group(node, caller, True, roots=[node]))
        return self._groups[-1]

    def _join_agents(self, calls: list[Node]) -> list[Node]:
        """Gives agents the model calls that are theirs despite the parents. Returns the others."""
        if not (calls and self._groups):
            return calls
        recorded: dict[tuple[Any, ...], list[Node]] = defaultdict(list)
        for node, group in self._within.items():
            if node.kind in MODEL_KINDS and _service(node) == _service(group.first):
                recorded[_service(node), node.kind].append(node)
        only = self._groups[0] if self._whole and len(self._groups) == 1 else None
        taken: set[tuple[Node, str]] = set()
        others = []
        for call in sorted(calls, key=_order):
            copies = [
                node
                for node in recorded[_service(call), call.kind]
                if _same_request(node, call) and (node, call.span.scope) not in taken
            ]
            if copies:
                copy = min(copies, key=lambda node: abs(node.span.end_ns - call.span.end_ns))
                taken.add((copy, call.span.scope))
                self._owner[call] = self._within[copy]
            elif only and self._serves(call, only.first):
                self._owner[call] = only
            else:
                others.append(call)
        return others

    def _serves(self, call: Node, agent: Node) -> bool:
        """Whether a call is a retrieval's embedding, or lost its parent inside the only agent."""
        if _service(call) != _service(agent) or self._conflict(call, agent):
            return False
        during = agent.span.start_ns <= call.span.start_ns <= agent.span.end_ns
        lost = _outermost(call).span.parent_id and not _outermost(agent).span.parent_id
        return call.kind == "embedding" or bool(during and lost)

    def _group_calls(self, calls: list[Node]) -> None:
        places: dict[tuple[Any, _Group | None], list[Node]] = defaultdict(list)
        for call in sorted(calls, key=_order):
            places[_service(call), self._within.get(call)].append(call)
        for (_, caller), together in places.items():
            completed = _completed({self._identity(call) for call in together})
            groups: dict[Identity, _Group] = {}
            for call in together:
                identity = completed[self._identity(call)]
                group = groups.setdefault(identity, _Group(call, caller, False, identity))
                group.roots.append(call)
            self._groups += groups.values()

    def _find_owners(self) -> None:
        owner = self._owner
        below: dict[Node, set[_Group]] = {}  # At most two of the runs under a span in its service.
        roots = {root: group for group in self._groups for root in group.roots}
        for node in reversed(self._nodes):
            found = below.pop(node, set())
            logged = next((roots[c] for c in node.children if c.from_log and c in roots), None)
            if own := roots.get(node) or logged:
                owner[node] = own
                found.add(own)
            elif len(found) > 1 or node.span.span_id in self._grouping:
                if node not in self._within and node not in owner:
                    self._grouping.add(node.span.span_id)
            elif found and not self._in_own_service(node):
                owner.setdefault(node, next(iter(found)))
            if parent := node.parent:
                crosses = _service(parent) != _service(node)
                held = below.setdefault(parent, set())
                held.update(islice(found, 0 if crosses or len(held) > 1 else 2))
                groups = node.span.span_id in self._grouping or (crosses and found)
                if groups and parent not in self._within and parent not in roots:
                    self._grouping.add(parent.span.span_id)

    def _hand_down_owners(self) -> None:
        owner = self._owner
        for node in self._nodes:
            inherited = owner.get(node.parent) if node.parent else self._within.get(node)
            if inherited and node.span.span_id not in self._grouping:
                owner.setdefault(node, inherited)
        for node in reversed(self._nodes):
            if node not in owner and node.has_activity:
                self._grouping.add(node.span.span_id)
            elif node in owner:
                self._grouping.discard(node.span.span_id)

    def _in_own_service(self, node: Node) -> bool:
        group = self._within.get(node)
        return group is not None and _service(group.first) == _service(node)

    def _adopt_strays(self) -> None:
        """Finds a run for spans beside it, such as a retrieval before the agent is called."""
        if not (self._whole and self._groups):
            return
        strays = [node for node in self._nodes if node not in self._owner]
        if len(self._groups) == 1:
            (only,) = self._groups
            for node in strays:
                nearby = self._roots or _service(node) == _service(only.first)
                if nearby and not (node.kind and self._conflict(node, only.first)):
                    self._owner[node] = only
                    self._grouping.discard(node.span.span_id)
            self._separable = False
        elif not any(group.has_agent for group in self._groups):
            named = {(_service(group.first), group.identity): group for group in self._groups}
            for node in strays:
                group = named.get((_service(node), self._identity(node)))
                if group and node.recognized and not node.has_activity:
                    self._owner[node] = group
            self._separable = False

    def _identity(self, node: Node) -> Identity:
        """The conversation and the user that the span names, or else the nearest above it."""
        if not self._identities:
            for each in self._nodes:
                session, user = identity_of(each.span.attributes)
                above = self._identities[each.parent] if each.parent else (None, None)
                self._identities[each] = session or above[0], user or above[1]
        return self._identities[node]

    def _conflict(self, one: Node, other: Node) -> bool:
        pairs = zip(self._identity(one), self._identity(other), strict=True)
        return any(a and b and a != b for a, b in pairs)

    def _name(self, keep_trace_id: bool) -> None:
        groups, trace_id = self._groups, self._trace.trace_id
        for group in groups:
            # A model call that has only a log record is named after the span that logged it.
            group.id = run_id_of(trace_id, group.first.span.span_id.partition(".")[0])
        at_root = [g for g in groups if g.has_agent and g.first.span.parent_id is None]
        alone = self._whole and len(groups) == 1 and not groups[0].has_agent
        for group in (groups if keep_trace_id or alone else at_root)[:1]:
            group.id = trace_id

    def _runs(self) -> Iterator[RunSpans]:
        trace = self._trace
        of_span = {node.span.span_id: group for node, group in self._owner.items()}
        spans = _sorted_into(trace.spans, (of_span.get(span.span_id) for span in trace.spans))
        logs = _sorted_into(trace.logs, (of_span.get(log.span_id or "") for log in trace.logs))
        feedback = _sorted_into(trace.feedback, self._rated(of_span))
        only = self._groups[0] if self._whole and len(self._groups) == 1 else None
        for group in filter(spans.__contains__, self._groups):
            above = (node for node in group.first.ancestors() if self._owner.get(node) is not group)
            own = replace(
                trace,
                spans=tuple(spans[group]),
                logs=trace.logs if group is only else tuple(logs.get(group, ())),
                feedback=tuple(feedback.get(group, ())),
                run_id=group.id,
                caller_id=group.caller.id if group.caller else None,
                above=tuple(node.span for node in islice(above, _MAX_ANCESTORS)),
            )
            yield RunSpans(
                trace=own,
                root_span_id=group.first.span.span_id.partition(".")[0],
                start_ns=group.first.span.start_ns,
                end_ns=max(root.span.end_ns for root in group.roots),
                has_agent=group.has_agent,
                complete=self._is_complete(group),
            )

    def _rated(self, of_span: dict[str, _Group]) -> Iterator[_Group | None]:
        """The run that each evaluation is about: that of its span or response, or the earliest."""
        if not self._trace.feedback:
            return
        of_response = {label(n.fields.get("response_id")): g for n, g in self._owner.items()}
        by_id = {group.id: group for group in self._groups}
        default = by_id.get(self._trace.trace_id) or next(iter(self._groups), None)
        for event in self._trace.feedback:
            named, response = _named_span(event), label(event.attributes.get("gen_ai.response.id"))
            if named:  # If that run has not arrived, the feedback waits for it.
                yield of_span.get(named)
            elif group := of_span.get(event.span_id or ""):
                yield group
            else:
                self._rates_trace = True
                # Any later span may have that response, and a span's event is no record of its own.
                if response or event.record_id == event.span_id:
                    self._separable = False
                yield (of_response.get(response) if response else None) or default

    def _is_complete(self, group: _Group) -> bool:
        if not group.has_agent:
            if self._roots and not any(each.has_agent for each in self._groups):
                return True
            return all(_begins_service(_outermost_in_service(call)) for call in group.roots)
        outer = _outermost_in_service(group.first)
        if _begins_service(outer):
            return True
        # Its parent has not arrived. That is a job or a socket, unless these point to an agent.
        nested = outer.kind == "tool" or outer.span.parent_id in self._tools_await
        named = root_id_of(str(group.first.span.attributes.get(RUN_ID, group.id)))
        return not (nested or is_nested(outer.span) or named != root_id_of(group.id))


def _is_agent(node: Node) -> bool:
    workflow = node.kind == "step" and node.has_activity and is_workflow(node.span)
    return node.kind == "agent" or workflow


def _service(node: Node) -> str | None:
    return label(node.span.resource.get("service.name"))


def _order(node: Node) -> tuple[int, int, str]:
    return node.span.start_ns, node.depth, node.span.span_id


def _outermost(node: Node) -> Node:
    while node.parent:
        node = node.parent
    return node


def _outermost_in_service(node: Node) -> Node:
    while node.parent and _service(node.parent) == _service(node):
        node = node.parent
    return node


def _begins_service(outermost: Node) -> bool:
    """Whether a service's outermost span has no parent, or one in another service or process."""
    span = outermost.span
    return span.parent_id is None or outermost.parent is not None or span.is_entry_point


def _named_span(event: Event) -> str:
    return root_id_of(str(event.attributes.get(RUN_ID, ""))).lower()


def _same_request(inside: Node, call: Node) -> bool:
    """Whether two libraries that do not share a context recorded the same model call."""
    one, other = inside.span, call.span
    apart = max(one.start_ns, other.start_ns) > min(one.end_ns, other.end_ns) + CLOCK_SLACK_NS
    if apart or one.scope == other.scope:
        return False
    ids = [label(node.fields.get("response_id")) for node in (inside, call)]
    if all(ids):
        return ids[0] == ids[1]
    usage, other_usage = inside.fields.get("usage"), call.fields.get("usage")
    if usage and other_usage:
        return nearly_equal_output(usage, other_usage)
    return inside.failed == call.failed


def _completed(identities: set[Identity]) -> dict[Identity, Identity]:
    """Fills in a missing conversation or user where the other calls leave only one choice."""
    sessions: dict[str | None, set[str]] = defaultdict(set)  # By user; under None, all of them.
    users: dict[str | None, set[str]] = defaultdict(set)
    for session, user in identities:
        for key in (user, None):
            sessions[key].update(filter(None, [session]))
        for key in (session, None):
            users[key].update(filter(None, [user]))

    def only(*choices: set[str]) -> str | None:
        return next((next(iter(each)) for each in choices if len(each) == 1), None)

    if len(sessions[None]) <= 1 and len(users[None]) <= 1:
        return dict.fromkeys(identities, (only(sessions[None]), only(users[None])))
    return {
        (session, user): (
            session or only(sessions[user], sessions[None]),
            user or only(users[session], users[None]),
        )
        for session, user in identities
    }


def _sorted_into(items: Iterable[Any], groups: Iterable[_Group | None]) -> dict[_Group, list[Any]]:
    found: dict[_Group, list[Any]] = {}
    for item, group in zip(items, groups, strict=True):
        if group:
            found.setdefault(group, []).append(item)
    return found
