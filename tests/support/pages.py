"""Helpers that read the dashboards' pages without a browser, and runs that are hard to show."""

import orjson

from hoptrace_dashboards.router import Site
from hoptrace_dashboards.state.url import Address
from support.literal import Trace

HOSTILE = (
    "<img src=http://127.0.0.1:9/a.png onerror=alert(1)><script>alert(2)</script>",
    "![i](http://127.0.0.1:9/b.png) **bold** $x^2$ :red[hi]",
    '=HYPERLINK("http://127.0.0.1:9/c")',
    "Senior Research Analyst for European Heat Pump Market Regulation and Subsidy Programmes",
    "a&b=c?d#e/f%20'; --",
)
LONG_NAME = "checker with a long and descriptive name"


def render_page(store, url):
    """Return a page's tree, after checking that it can be sent as JSON. `store` may be a `Site`."""
    tree = (store if isinstance(store, Site) else Site(store)).page(Address.parse(url)).tree
    orjson.dumps(tree)
    return tree


def find(node, *names):
    """Find descendants by a path of tags or classes, like a CSS descendant selector."""
    matches = []
    for child in node.children:
        if not isinstance(child, str):
            if names[0] in (child.tag, *child.attributes.get("class", "").split()):
                matches += find(child, *names[1:]) if names[1:] else [child]
            else:
                matches += find(child, *names)
    return matches


def text(node):
    return node if isinstance(node, str) else "".join(map(text, node.children))


def texts(node, *names):
    return [text(item) for item in find(node, *names)]


def card(tree, title):
    return next(item for item in find(tree, "card") if title in texts(item, "h2"))


def rows(node):
    """The rows of the first table in the node, each as a dict by column title."""
    table = find(node, "table")[0]
    titles = texts(table, "th")
    return [dict(zip(titles, texts(row, "td"), strict=True)) for row in find(table, "tbody", "tr")]


def tiles(tree):
    return {texts(tile, "label")[0]: texts(tile, "value")[0] for tile in find(tree, "tile")}


def hostile_run(start=0):
    """A chain of messages between agents with hostile names. The first agent's call is unpriced."""
    trace = Trace()
    labels = {"session.id": HOSTILE[1], "user.id": HOSTILE[2]}
    root = trace.span(HOSTILE[2], start, start + len(HOSTILE), attributes=labels, error=HOSTILE[0])
    sent = None
    for at, name in enumerate(HOSTILE, start):
        error = HOSTILE[0] if name is HOSTILE[-1] else None
        turn = trace.agent(name, at, at + 1, root, error=error)
        if sent:
            trace.receive(at, at + 0.1, turn, sent)
        prompt = orjson.dumps([{"role": "user", "content": item} for item in HOSTILE]).decode()
        model = "gpt-4.1" if sent else HOSTILE[1]
        trace.chat(at + 0.2, at + 0.8, turn, model=model, more={"gen_ai.input.messages": prompt})
        sent = trace.send(at + 0.9, turn)
        sent.attributes["input.value"] = HOSTILE[0]
    return trace


def partly_priced_run(at, payload_bytes):
    """One call has no usage, one agent has no price, and one message is never received."""
    trace = Trace()
    root = trace.root(at, at + 9)
    first = trace.agent("a", at, at + 1, root)
    trace.chat(at, at + 0.5, first)
    sent = trace.send(at + 0.9, first, payload_bytes)
    trace.send(at + 0.9, first, scope="hoptrace").attributes["hoptrace.message.to"] = "absent"
    second = trace.agent("b", at + 2, at + 6, root)
    trace.receive(at + 2, at + 2.1, second, sent)
    trace.chat(at + 2.2, at + 3, second, (4000, 0))
    third = trace.agent(LONG_NAME, at + 3, at + 6, second, error="Boom")
    trace.chat(at + 3, at + 4, third)
    trace.chat(at + 4, at + 5, third, None)
    trace.chat(at + 7, at + 8, trace.agent("big", at + 7, at + 8, root), model="home-made")
    return trace.spans


def message_run(at, sender, receiver, payload="hello", wait=0.1, fails=False):
    """One message, whose receiver spends $0.002."""
    trace, received = Trace(), at + 1 + wait
    error = "Boom" if fails else None
    root = trace.root(at, received + 2, error=error)
    sent = trace.send(at + 1, trace.agent(sender, at, at + 1, root), payload and len(payload))
    if payload is not None:
        sent.attributes["input.value"] = payload
    turn = trace.agent(receiver, received, received + 2, root, error=error)
    trace.receive(received, received, turn, sent)
    trace.chat(received, received + 1, turn)
    return trace.spans
