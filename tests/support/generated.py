"""Generated runs: every kind of span, in any arrangement, valid or not."""

import dataclasses

from hypothesis import strategies as st

from support.literal import ORIGIN_NS, Trace

_KINDS = ["agent"] * 4 + ["chat"] * 4 + ["send", "receive", "process", "write", "read"] * 2
_KINDS += ["tool", "transfer", "plain", "score", "runtime", "node", "setup", "join"]
_times = st.integers(0, 40).map(lambda halves: halves / 2)


@st.composite
def spans(draw):
    traces = [Trace() for _ in range(draw(st.integers(1, 4)))]
    made = []
    for _ in range(draw(st.integers(1, 25))):
        trace = draw(st.sampled_from(traces))
        parent = draw(st.sampled_from([*trace.spans[::-1], None]))
        start, end = _interval(draw, parent)
        span = _span(draw, trace, draw(st.sampled_from(_KINDS)), start, end, parent, made)
        if draw(st.integers(0, 9)) == 9:
            span.status_code, span.status_message = 2, "boom"
        made.append(span)
    for _ in range(draw(st.integers(0, 3))):
        _damage(draw, made)
    return made


def _interval(draw, parent):
    start = draw(_times)
    if parent is not None and draw(st.booleans()):
        origin = (parent.start_ns - ORIGIN_NS) / 1e9
        length = (parent.end_ns - parent.start_ns) / 1e9
        first, last = sorted(draw(st.tuples(st.integers(0, 4), st.integers(0, 4))))
        return origin + length * first / 4, origin + length * last / 4
    return start, start + draw(_times)


def _span(draw, t, kind, start, end, parent, made):
    name = draw(st.sampled_from("abc"))
    links = draw(st.lists(st.sampled_from(made[::-1]), max_size=2)) if made else []
    match kind:
        case "agent":
            span = t.agent(name, start, end, parent, links=links)
            if draw(st.booleans()):
                span.scope = "hoptrace"
                span.attributes["hoptrace.lane"] = draw(st.sampled_from("12"))
                for link in span.links:
                    link["attributes"]["hoptrace.channel"] = draw(
                        st.sampled_from(["value", "message"])
                    )
            return span
        case "chat":
            return t.chat(
                start,
                end,
                parent,
                draw(st.sampled_from([(1000, 10), (777, 333), (12_345, 1), None])),
                draw(st.sampled_from(["gpt-4.1", "claude-haiku-4-5", "unlisted"])),
                {"gen_ai.response.id": draw(st.sampled_from([None, t.id[:3], "shared"]))},
                scope=draw(st.sampled_from(["framework", "client"])),
            )
        case "send":
            return t.send(start, parent, draw(st.none() | st.integers(0, 9000)))
        case "receive" | "process":
            return t.receive(start, end, parent, *links, operation=kind)
        case "write":
            return t.write(name, start, parent)
        case "read":
            return t.read(name, start, parent, links[0] if links else None)
        case "tool":
            return t.tool("search", start, end, parent, {"hoptrace.cost_usd": 0.005})
        case "transfer":
            return t.tool(f"transfer_to_{name}", start, end, parent)
    scope, attributes = {
        "plain": ("app", {}),
        "score": ("app", {"gen_ai.evaluation.name": "good"}),
        "setup": ("app", {"gen_ai.operation.name": "create_agent"}),
        "join": ("hoptrace", {"hoptrace.wait": "join"}),
        "runtime": ("autogen runtime", {"messaging.operation": "process"}),
        "node": (
            "app",
            {"metadata": {"langgraph_checkpoint_ns": f"{name}:1", "langgraph_step": 1}},
        ),
    }[kind]
    return t.span(kind, start, end, parent, attributes, links, scope=scope)


def _damage(draw, made):
    index = draw(st.integers(0, len(made) - 1))
    span = made[index]
    match draw(st.sampled_from(["lost", "reparented", "reversed", "unfinished", "announced"])):
        case "lost" if len(made) > 1:
            del made[index]
        case "reparented":
            span.parent_span_id = draw(st.sampled_from(made)).span_id
        case "reversed" if span.end_ns:
            span.start_ns, span.end_ns = span.end_ns, span.start_ns
        case "unfinished":
            span.end_ns = 0
        case "announced":
            made.append(dataclasses.replace(span, end_ns=0))


@st.composite
def deliveries(draw, spans):
    """The spans, some of them twice, shuffled and split over requests."""
    shuffled = draw(st.permutations(spans + draw(st.lists(st.sampled_from(spans), max_size=10))))
    cuts = sorted(draw(st.lists(st.integers(0, len(shuffled)), max_size=4)))
    return [shuffled[a:b] for a, b in zip([0, *cuts], [*cuts, len(shuffled)], strict=True)]
