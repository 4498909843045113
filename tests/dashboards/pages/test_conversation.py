"""Conversations, a run's neighbours, and the messages between its agents."""

import json

import pytest

from hoptrace_collector import HoptraceError, connect
from hoptrace_dashboards.router import Site
from support.literal import Trace
from support.pages import find, render_page, rows, text, texts
from support.processes import hoptrace, report
from support.stores import fill, recorded_spans

DAY = 86_400
LONG = "word " * 400 + "end"


def chat_run(at, question, answer, error=None, **labels):
    """Only its model call has the question, after a long system prompt and the history."""
    trace = Trace()
    root = trace.root(at, at + 3, attributes={f"{k}.id": v for k, v in labels.items()}, error=error)
    turn = trace.agent("support", at, at + 2, root, {"output.value": answer}, error=error)
    said = [("system", "Be kind. " * 900), ("user", "Hi"), ("assistant", "Hello")]
    prompt = [{"role": role, "content": words} for role, words in [*said, ("user", question)]]
    trace.chat(at, at + 1, turn, more={"gen_ai.input.messages": json.dumps(prompt)})
    return trace


@pytest.fixture(scope="module")
def chats(tmp_path_factory):
    """A session of 23 runs on 12 days, two at a time, and four runs outside it."""
    session = [
        chat_run(n // 2 * DAY, f"Question {n}?", f"Answer {n}.", session="s1", user="u1")
        for n in range(22)
    ]
    session.append(chat_run(11 * DAY, LONG, "", "Boom", session="s1", user="u1"))
    others = [
        chat_run(5, "Alone?", "Yes.", user="u1"),
        chat_run(6, "Other?", "Yes.", session="s2", user="u2"),
        chat_run(7, "Nobody?", "Yes."),
        chat_run(8, "Again?", "Yes.", user="u2"),
    ]
    store = tmp_path_factory.mktemp("chats") / "store"
    db = fill(store, [span for trace in session + others for span in trace.spans])
    ids = [trace.id for trace in sorted(session, key=lambda t: (t.spans[0].start_ns, t.id))]
    db.score("helpful", 0.25, run_id=ids[0])
    return Site(store), ids, [trace.id for trace in others]


def test_a_session_is_read_oldest_first_over_all_time(chats):
    site, ids, _ = chats
    db = connect(site.target)
    frame = db.conversation(session="s1")
    assert frame["run_id"].to_list() == ids
    pairs = set(frame.select("question", "answer").rows())
    assert pairs == {*((f"Question {n}?", f"Answer {n}.") for n in range(22)), (LONG, None)}
    assert frame["cost_usd"].to_list() == [0.002] * 23
    assert db.conversation(user="u1", offset=2, limit=1)["question"].to_list() == ["Alone?"]
    assert db.conversation(session="absent").columns == frame.columns
    with pytest.raises(HoptraceError, match="a session or a user"):
        db.conversation()


def test_the_page_has_each_runs_cost_scores_findings_and_link(chats):
    site, ids, _ = chats
    page = render_page(site, "/conversation?session=s1&since=7d")
    assert texts(page, "h1") == ["Session s1 has 23 runs, which cost $0.0460. 1 failed."]
    first = find(page, "exchange")[0]
    assert "helpful 0.25" in texts(first, "tag")
    assert texts(first, "amount") == ["$0.00200"]
    assert ids[0] in find(first, "outcome", "link")[0].attributes["href"]
    page = render_page(site, f"/conversation?session=s1&run={ids[-1]}")
    assert len(find(page, "exchange")) == 3
    [last] = find(page, "exchanges", "selected")
    assert texts(last, "question", "speech") == [LONG]
    assert texts(last, "answer") == ["The run failed."]
    assert "Boom" in texts(last, "found")[0]


def test_an_unknown_session_is_named_above_the_latest_ones(chats):
    page = render_page(chats[0], "/conversation?session=absent")
    assert texts(page, "h1") == ["No run has session absent."]
    listed = [(row["Session"], row["User"], row["Runs"]) for row in rows(page)]
    assert listed == [
        ("s1", "u1", "23"),
        ("(any)", "u1", "24"),
        ("(any)", "u2", "2"),
        ("s2", "u2", "1"),
    ]


def test_a_run_links_to_its_neighbours_and_its_conversation(chats):
    site, ids, (alone, other, nobody, again) = chats

    def neighbours(run_id):
        links = find(render_page(site, f"/postmortem?run={run_id}"), "heading", "a")
        urls = {link.attributes.get("rel"): link.attributes.get("href") for link in links}
        return [urls[side] and urls[side].split("=")[1] for side in ("prev", "next")]

    assert neighbours(ids[0]) == [None, ids[1]]
    assert neighbours(ids[1]) == [ids[0], ids[2]]
    assert neighbours(alone) == [ids[1], ids[2]]
    assert neighbours(nobody) == [other, again]
    page = render_page(site, f"/postmortem?run={other}")
    assert texts(page, "opening", "speech") == ["Other?", "Yes."]
    chip = find(page, "chips", "a")[0]
    assert chip.attributes["href"] == f"/conversation?session=s2&run={other}"


def test_the_terminal_has_the_same_conversation(chats):
    site, ids, _ = chats
    arguments = "runs", "--chat", "--where", "session=s1", "--store", site.target
    assert [row["run_id"] for row in report(*arguments)] == ids
    printed = hoptrace(*arguments, "--limit", "3").stdout
    assert printed.index("Answer 20.") < printed.index("The run failed.")
    assert "Answer 19." not in printed


def test_expired_content_is_called_expired(store):
    fill(store, chat_run(0, "Secret?", "Secret.", session="s1").spans)
    hoptrace("prune", "--content-older-than", "1s", "--store", store)
    page = render_page(store, "/conversation?session=s1")
    assert texts(page, "bubble") == ["The question has expired.", "The answer has expired."]


def test_a_delegate_is_asked_and_answers(store):
    fill(store, recorded_spans("ag2_nested"))  # Only its prompts hold the tasks.
    items = find(render_page(store, "/postmortem?tab=messages"), "dialogue", "li")
    assert [(*texts(item, "agent"), *texts(item, "speech")) for item in items[:4]] == [
        ("commander", "oncall", "Find the cause"),
        ("oncall", "logreader", "Read api logs"),
        ("logreader", "oncall", "No logs."),
        ("oncall", "commander", "Bad deploy."),
    ]


def test_messages_open_on_the_latest_and_include_those_nobody_took(store):
    trace = Trace()
    root = trace.root(0, 100)
    writer, reader = trace.agent("writer", 0, 100, root), trace.agent("reader", 0, 100, root)
    for n in range(60):
        sent = trace.send(n + 1, writer)
        sent.attributes["input.value"] = f"Note {n}"
        if n < 59:
            trace.receive(n + 1, n + 1.5, reader, sent)
    fill(store, trace.spans)
    site = Site(store)
    latest = render_page(site, "/postmortem?tab=messages")
    assert texts(latest, "dialogue", "speech") == [f"Note {n}" for n in range(10, 60)]
    assert texts(latest, "dialogue", "warn") == ["not read in this run"]
    first = render_page(site, "/postmortem?tab=messages&page=1")
    assert texts(first, "dialogue", "speech")[0] == "Note 0"


def test_a_user_typed_in_another_case_is_found_and_named_as_stored(chats):
    [headline] = texts(render_page(chats[0], "/conversation?user=U2+"), "h1")
    assert headline.startswith("User u2 has 2 runs")


def test_autogens_messages_and_handoffs_have_what_the_step_received(store):
    fill(store, recorded_spans("autogen_swarm_openlit"))
    for tab in ("messages", "handoffs"):
        [card] = find(render_page(store, f"/postmortem?tab={tab}"), "stack")
        assert "Transferred to planner, adopting the role" in text(card)
