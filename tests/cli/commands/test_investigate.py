"""The post-mortem's formats, and `show`, `messages`, `state` and `diff`."""

import json
import sys
from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt

import hoptrace
from hoptrace_collector import HoptraceError, connect
from support import processes
from support.agents import act, think
from support.processes import REPOSITORY, collector, report, run


@pytest.fixture(scope="module")
def garbled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("garbled")
    run([sys.executable, REPOSITORY / "examples" / "garbled_task.py", 0.5], cwd=folder)
    return folder / ".hoptrace"


def printed(*arguments):
    return processes.hoptrace(*arguments).stdout


def test_the_first_lines_name_the_planners_message_and_it_fits_a_screen(garbled):
    lines = printed("postmortem", "--store", garbled).splitlines()
    assert lines[1].startswith(
        "Likely cause: planner's message to researcher has an unfilled template"
    )
    assert "Find subsidies for {topic}" in lines[2]
    assert lines[3] == "Chain: planner → (message) researcher → (state) writer"
    assert "wasted $0.0185" in lines[4]
    assert len(lines) <= 45


def test_the_wait_and_the_overwrite_are_flagged_also_through_a_collector(garbled):
    with collector(garbled):
        found = report("postmortem", "--store", garbled)
    assert [(f["kind"], f["agent"]) for f in found["findings"]] == [
        ("error", "writer"),
        ("malformed_payload", "planner"),
        ("lost_update", "researcher"),
        ("queue_wait", "researcher"),
    ]
    assert [s["agent"] for s in found["suspects"]] == ["planner", "researcher", "writer"]
    assert [turn["agent"] for turn in found["story"]] == [
        "planner",
        "analyst",
        "researcher",
        "writer",
    ]


def test_show(garbled):
    db = connect(garbled)
    message = db.postmortem().suspects["span_id"][0]
    [researcher] = report("show", message[:8], "--store", garbled)["used_by"]
    step = db.show(researcher["span_id"])
    assert step.saw.select("kind", "agent", "span_id").rows() == [("message", "planner", message)]
    assert step.used_by.select("agent", "channel").rows() == [("writer", "state")]
    assert "Find subsidies for {topic}" in printed("show", step.span_id, "--store", garbled)
    with pytest.raises(HoptraceError, match="is no span's id"):
        db.show("nothing")


def test_state(garbled):
    db = connect(garbled)
    first, second = db.state(key="findings").to_dicts()
    assert (first["writer"], first["readers"], second["readers"]) == ("analyst", [], ["writer"])
    assert (
        second["diff"]
        == '-sales: "Three sources on sales."\n+subsidies: "Three sources on subsidies."'
    )
    assert "had not read" in printed(
        "state", db.runs()["run_id"][0], "findings", "--store", garbled
    )
    with pytest.raises(HoptraceError, match="its keys are findings"):
        db.state(key="other")


def post(sender, to, **message):
    def action():
        with hoptrace.send(message, to=to) as headers:
            return dict(headers)

    return dict(act(sender, action))


def test_messages_are_threaded_across_runs_with_their_status(traced, store):
    with hoptrace.receive(post("a", "b", id="m1", task_id="t1")):
        act("b", think)
    post("c", "a", id="m2", task_id="t2")
    post("b", "a", id="m3", reply_to="m1")
    db = traced()
    assert db.messages().select("message_id", "depth", "status").rows() == [
        ("m1", 0, "read"),
        ("m3", 1, "pending"),
        ("m2", 0, "pending"),
    ]
    assert db.messages(task="t1")["message_id"].to_list() == ["m1", "m3"]
    assert [row["message_id"] for row in report("messages", "--agent", "c", "--store", store)] == [
        "m2"
    ]
    assert "↳" in printed("messages", "--store", store)


def test_diff(traced, store):
    ids = []
    for source, thousands in (("the survey", 1), ("a rumour", 3)):
        with hoptrace.run() as each:
            act("planner", think)
            notes = act("researcher", lambda source=source: f"Notes from {source}")
            hoptrace.agent("writer")(lambda notes, n=thousands: think(n))(notes)
        ids.append(each.id)
    found = traced().diff(*ids)
    assert [found.first_difference[k] for k in ("agent", "change", "b")] == [
        "researcher",
        "output",
        "Notes from a rumour",
    ]
    assert dict(found.agents.select("agent", "cost_usd_change").rows())["writer"] == 0.004
    assert traced().diff(ids[0], ids[0]).first_difference is None
    assert "first part at researcher" in printed("diff", *ids, "--store", store)


class Tags(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.addresses, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_trace_text_stays_text_in_every_format(traced, store, tmp_path):
    odd = "<script>x</script> ![i](http://a.test/i.png) `|``` \x1b[2J {topic}"
    with (
        pytest.raises(ValueError, match="script"),
        hoptrace.run(odd),
        hoptrace.receive(post(odd, "b", text=odd)),
    ):
        act("b", lambda: int(odd))
    run_id = traced().runs()["run_id"].item()
    for command in (
        ["postmortem"],
        ["postmortem", "--full"],
        ["messages"],
        ["diff", run_id, run_id],
    ):
        assert "\x1b" not in printed(*command, "--store", store)
    printed("postmortem", "--format", "html", "-o", tmp_path / "run.html", "--store", store)
    markdown = printed("postmortem", "--format", "markdown", "--store", store)
    for html in (
        (tmp_path / "run.html").read_text(),
        MarkdownIt("commonmark").enable("table").render(markdown),
    ):
        page = Tags(html)
        assert (page.tags & {"script", "img", "link"}, "\x1b" in html) == (set(), False)
        assert [address for address in page.addresses if not address.startswith("#")] == []
        assert "<script>x</script> ![i](http://a.test/i.png)" in page.text
    assert json.loads(printed("postmortem", "--format", "json", "--store", store))["name"] == odd
