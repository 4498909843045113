"""The Post-mortem page's folds, and its list of steps."""

import orjson

from hoptrace_analysis.content.chat import ChatMessage, Part
from hoptrace_dashboards.components.payloads import chat
from hoptrace_dashboards.router import Site
from hoptrace_dashboards.state.url import url
from support.literal import Trace
from support.pages import find, render_page, rows, text, texts
from support.stores import fill


def open_everything(site, address):
    page = render_page(site, address)
    while closed := [a for a in find(page, "fold") if a.attributes["aria-expanded"] == "false"]:
        page = render_page(site, closed[0].attributes["href"])
    return page


def test_every_cut_opens_and_another_step_starts_folded(store):
    def long(name):
        return f"{'word ' * 1000}end of the {name}"

    trace = Trace()
    turn = trace.agent("a", 0, 9)
    for at in range(4):
        result = {f"field {n}": n for n in range(50)} | {"last": f"result {at}"}
        trace.tool("find", at, at + 1, turn, {"output.value": orjson.dumps(result).decode()})
    prompt = [{"role": "user", "content": f"Message {n}."} for n in range(60)]
    prompt[5]["content"] = long("message")
    more = {"gen_ai.input.messages": orjson.dumps(prompt).decode(), "note": long("attribute") * 30}
    details = {"exception.type": "ValueError", "exception.stacktrace": long("stack trace")}
    details["exception.message"] = long("error")
    events = [{"name": "exception", "time_ns": 0, "attributes": details}]
    call = trace.chat(5, 6, turn, more=more, error="Boom", events=events)
    fill(store, trace.spans)
    site, address = Site(store), url("postmortem", span=call.span_id)
    [folded] = find(render_page(site, address), "step")
    [opened] = find(open_everything(site, address), "step")
    for part, words in [
        ("chat", "end of the message"),
        ("chat", "Message 10."),
        ("raw", "end of the attribute"),
        ("event", "end of the stack trace"),
        ("problem", "end of the error"),
        ("items", "result 0"),
    ]:
        assert words not in "".join(texts(folded, part))
        assert words in "".join(texts(opened, part))
    assert "".join(texts(opened, "piece")) == more["note"]
    assert "open=" not in find(opened, "step-controls", "a")[0].attributes["href"]


def test_a_speakers_name_replaces_the_users_role():
    said = [ChatMessage(role, [Part("text", "Hi")], "planner") for role in ("user", "assistant")]
    assert texts(chat(said), "role") == ["planner", "assistant · planner"]


def test_steps_hide_plumbing_and_old_scores_and_follow_the_selection(store):
    trace = Trace()
    turn = trace.agent("a", 0, 60)
    wrappers = [trace.span("wrapper", at, at + 1, turn) for at in range(60)]
    tools = [trace.tool(f"t{at}", at, at + 1, wrapper) for at, wrapper in enumerate(wrappers)]
    db = fill(store, trace.spans)
    for value in (0.6, 0.9):
        db.score("quality", value, run_id=trace.id)
    site = Site(store)

    def listed(**parameters):
        page = render_page(site, url("postmortem", tab="steps", **parameters))
        position = texts(page, "pager", "span")[0]
        assert texts(page, "tabs", "a")[-1] == f"Steps{position.split()[-1]}"
        return position, page

    position, page = listed()
    assert position == "1 to 50 of 62"
    assert "60 spans of plumbing hidden" in texts(page, "step-tools")[0]
    assert listed(steps="all")[0] == "1 to 50 of 122"
    assert listed(find="wrapper")[0] == "1 to 50 of 60"
    position, page = listed(span=wrappers[55].span_id)
    assert position == "51 to 63 of 63"
    assert "wrapper" in [row["Step"] for row in rows(page)]
    _, page = listed(span=tools[55].span_id, page=1)
    following = find(page, "step-controls", "a")[1]
    [selected] = find(render_page(site, following.attributes["href"]), "tbody", "selected")
    assert text(selected).startswith("execute_tool t56")
