"""Traces written out by hand. Times are in seconds, so the right answers can be checked by eye."""

import itertools

from hoptrace_analysis.attribution.pipeline import attribute
from hoptrace_analysis.model.span import Kind, Span

ORIGIN_NS = 1_796_083_200 * 10**9  # 2026-12-01T00:00Z
_ids = itertools.count(1)


def ns(seconds):
    return ORIGIN_NS + round(seconds * 1e9)


class Trace:
    def __init__(self, scope="test"):
        self.id = f"{next(_ids):032x}"[::-1]
        self.scope = scope
        self.spans = []

    def span(self, name, start, end, parent=None, attributes=None, links=(), error=None, **fields):
        span = Span(
            self.id,
            f"{next(_ids):016x}",
            parent.span_id if parent else None,
            name,
            ns(start),
            ns(end),
            attributes=attributes or {},
            links=[{"trace_id": s.trace_id, "span_id": s.span_id, "attributes": {}} for s in links],
            status_code=2 if error else 0,
            status_message=error,
            **{"scope": self.scope} | fields,
        )
        self.spans.append(span)
        return span

    def root(self, start, end, **fields):
        return self.span("job", start, end, **fields)

    def agent(self, name, start, end, parent=None, more=None, **fields):
        attributes = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name}
        return self.span(
            f"invoke_agent {name}", start, end, parent, attributes | (more or {}), **fields
        )

    def chat(self, start, end, parent=None, tokens=(1000, 0), model="gpt-4.1", more=None, **fields):
        """By default it costs $0.002: gpt-4.1's input is $2 a million tokens."""
        attributes = {"gen_ai.operation.name": "chat", "gen_ai.request.model": model}
        if tokens:
            attributes["gen_ai.usage.input_tokens"] = tokens[0]
            attributes["gen_ai.usage.output_tokens"] = tokens[1]
        return self.span(f"chat {model}", start, end, parent, attributes | (more or {}), **fields)

    def tool(self, name, start, end, parent=None, more=None, **fields):
        attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name}
        return self.span(
            f"execute_tool {name}", start, end, parent, attributes | (more or {}), **fields
        )

    def send(self, at, parent=None, size=None, **fields):
        attributes = {"messaging.operation.type": "send", "messaging.message.body.size": size}
        return self.span("send", at, at, parent, attributes, kind=Kind.PRODUCER, **fields)

    def receive(self, start, end, parent, *sends, operation="receive", **fields):
        attributes = {"messaging.operation.type": operation}
        return self.span(operation, start, end, parent, attributes, sends, **fields)

    def write(self, key, at, parent):
        return self._state("write", key, at, parent)

    def read(self, key, at, parent, write=None):
        span = self._state("read", key, at, parent, links=[write] if write else [])
        for link in span.links:
            link["attributes"]["hoptrace.channel"] = "state"
        return span

    def _state(self, operation, key, at, parent, **fields):
        attributes = {"hoptrace.state.operation": operation, "hoptrace.state.key": key}
        return self.span(
            f"{operation} board", at, at, parent, attributes, scope="hoptrace", **fields
        )


def job(at=0, trace_id=None):
    t = Trace()
    t.id = trace_id or t.id
    t.chat(at + 1, at + 2, t.agent("a", at, at + 3, t.root(at, at + 3)))
    return t.spans


def runs_of(*traces):
    return attribute(span for trace in traces for span in trace.spans)


def run_of(*traces):
    [run] = runs_of(*traces)
    return run


def edges(run):
    """Each handoff between agents, in order."""
    return [(h.sender, h.receiver, h.channel) for h in run.handoffs if h.channel != "entry"]


def costs(run):
    """The cost of each row of handoffs, in thousandths of a dollar."""
    rows = {}
    for handoff in run.handoffs:
        key = f"{handoff.sender}>{handoff.receiver}"
        rows[key] = round(rows.get(key, 0) + handoff.cost.known_usd * 1000, 9)
    return rows


def path(run):
    """The critical path, with each agent's consecutive work merged into one segment."""
    merged = []
    for segment in run.critical_path:
        label = segment.turn.agent if segment.kind == "work" else f"wait {segment.turn.agent}"
        if segment.handoff:
            label = f"{segment.handoff.sender}>{segment.handoff.receiver}"
        seconds = (segment.end - segment.start) / 1e9
        if merged and merged[-1][0] == label:
            seconds += merged.pop()[1]
        merged.append((label, round(seconds, 9)))
    return merged
