"""Reading the dashboards' pages without a browser, and stores that are hard on them."""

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


def draw(store, url):
    """The page's tree, which must be fit to send. `store` may be a `Site`."""
    tree = (store if isinstance(store, Site) else Site(store)).page(Address.of(url)).tree
    orjson.dumps(tree)
    return tree


def find(node, *names):
    """Those beneath it with the first tag or class, beneath those the second, and so on."""
    found = []
    for child in node.children:
        if not isinstance(child, str):
            if names[0] in (child.tag, *child.attributes.get("class", "").split()):
                found += find(child, *names[1:]) if names[1:] else [child]
            else:
                found += find(child, *names)
    return found


def text(node):
    return node if isinstance(node, str) else "".join(map(text, node.children))


def texts(node, *names):
    return [text(each) for each in find(node, *names)]


def card(tree, title):
    return next(each for each in find(tree, "card") if title in texts(each, "h2"))


def rows(node):
    """Of its first table, by column."""
    table = find(node, "table")[0]
    titles = texts(table, "th")
    return [dict(zip(titles, texts(row, "td"), strict=True)) for row in find(table, "tbody", "tr")]


def tiles(tree):
    return {texts(tile, "label")[0]: texts(tile, "value")[0] for tile in find(tree, "tile")}


def hostile_run(start=0):
    """A chain of messages between agents with hostile names. The first has no price."""
    trace = Trace()
    labels = {"session.id": HOSTILE[1], "user.id": HOSTILE[2]}
    root = trace.span(HOSTILE[2], start, start + len(HOSTILE), attributes=labels, error=HOSTILE[0])
    sent = None
    for at, name in enumerate(HOSTILE, start):
        error = HOSTILE[0] if name is HOSTILE[-1] else None
        turn = trace.agent(name, at, at + 1, root, error=error)
        if sent:
            trace.receive(at, at + 0.1, turn, sent)
        prompt = orjson.dumps([{"role": "user", "content": each} for each in HOSTILE]).decode()
        model = "gpt-4.1" if sent else HOSTILE[1]
        trace.chat(at + 0.2, at + 0.8, turn, model=model, more={"gen_ai.input.messages": prompt})
        sent = trace.send(at + 0.9, turn)
        sent.attributes["input.value"] = HOSTILE[0]
    return trace
