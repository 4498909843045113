"""The calls, errors and scores in the HTML post-mortem."""

import json
from html import unescape

from hoptrace_analysis.reports.run import call_log
from hoptrace_collector.client.query import open_query
from hoptrace_dashboards.export.postmortem_html import load_and_render
from support.literal import Trace
from support.stores import fill, recorded_spans

STACK = 'Traceback (most recent call last):\n  File "<shop>", line 7, in lookup\nKeyError: 3'


def loop(steps, fails_at, padding=0):
    """Each prompt repeats the one before, and adds a tool's request and its result."""
    trace = Trace()
    turn = trace.agent("support", 0, 2 * steps, more={"output.value": "It is in Leeds."})
    prompt = [
        {"role": "system", "content": "Be kind."},
        {"role": "user", "content": "Where is it?"},
    ]
    for n in range(steps):
        said = {"role": "assistant", "content": f"Thought {n}."}
        texts = {"gen_ai.input.messages": prompt, "gen_ai.output.messages": [said]}
        trace.chat(2 * n, 2 * n + 1, turn, more={k: json.dumps(v) for k, v in texts.items()})
        result = f"Depot {n}." + "x" * padding
        texts = {
            "gen_ai.tool.call.arguments": f'{{"depot":{n}}}',
            "gen_ai.tool.call.result": result,
        }
        error = "KeyError: 3" if n == fails_at else None
        tool = trace.tool("lookup", 2 * n + 1, 2 * n + 2, turn, texts, error=error)
        if error:
            details = {"exception.type": "KeyError", "exception.stacktrace": STACK}
            tool.events.append({"name": "exception", "time_ns": tool.end_ns, "attributes": details})
        prompt += [said, {"role": "tool", "content": result}]
    return trace


def export(store):
    with open_query(store) as query:
        html = load_and_render(query)
    return html, unescape(html[html.index("<h2>Calls and errors") :])


def test_the_file_has_the_answer_the_calls_their_errors_and_the_scores(store):
    trace = loop(3, fails_at=1)
    db = fill(store, trace.spans)
    db.score("helpful", 0.499, run_id=trace.id, comment="<b>Wrong</b> depot")
    html, calls = export(store)
    assert html.index("Where is it?") < html.index("It is in Leeds.") < html.index('"verdict ')
    assert calls.count('<details class="call"') == 6
    assert (calls.count("Be kind."), calls.count("Where is it?")) == (1, 1)
    assert "4 messages as in the agent's previous call" in calls
    assert all(part in calls for part in ("Thought 2.", '{"depot":2}', "Depot 2.", STACK))
    assert "leaves out" not in calls
    assert all(part in html for part in ("0.499", "&lt;b&gt;Wrong", "&lt;shop&gt;"))


def test_a_refused_request_is_open_with_its_prompt_and_its_stack_trace(store):
    fill(store, recorded_spans("langsmith_failing_node"))
    [opened] = (call for call in export(store)[1].split("<details") if "open=" in call[:30])
    assert all(part in opened for part in ("Prompt, user", "Traceback", "prompt is too long"))


def test_a_long_run_keeps_its_fault_and_its_ends_and_says_what_is_left_out(store, monkeypatch):
    for name, limit in {"_MAX_STEPS": 11, "_MAX_PROMPTS": 2, "_SHARED_CHARS": 2200}.items():
        monkeypatch.setattr(call_log, name, limit)
    fill(store, loop(20, fails_at=10, padding=500).spans)
    _, calls = export(store)
    assert all(part in calls for part in ("Thought 0.", "Depot 19.", STACK))
    assert "Thought 5." not in calls
    assert "29 steps from the middle of the run, the prompts of 3 calls and the middle of" in calls
