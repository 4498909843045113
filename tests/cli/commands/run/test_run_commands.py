"""The single-run commands: `postmortem`, `show`, `messages`, `state` and `diff`."""

import json
import sys
from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt

import hoptrace
from hoptrace_collector import HoptraceError, connect
from support import processes
from support.agents import act, think
from support.literal import Trace
from support.processes import REPOSITORY, collector, report, run
from support.stores import fill


@pytest.fixture(scope="module")
def garbled_store(tmp_path_factory):
    """A store with one run of the example in which a planner sends an unfilled template."""
    folder = tmp_path_factory.mktemp("garbled")
    run([sys.executable, REPOSITORY / "examples" / "garbled_task.py", 0.5], cwd=folder)
    return folder / ".hoptrace"


def stdout_of(*arguments):
    return processes.hoptrace(*arguments).stdout


def test_postmortem_starts_with_the_cause_and_fits_on_a_screen(garbled_store):
    lines = stdout_of("postmortem", "--store", garbled_store).splitlines()
    assert lines[1].startswith(
        "Likely cause: planner's message to researcher has an unfilled template"
    )
    assert "Find subsidies for {topic}" in lines[2]
    assert lines[3] == "Chain: planner → (message) researcher → (state) writer"
    assert "wasted $0.0185" in lines[4]
    assert len(lines) <= 45


@pytest.mark.slow
def test_postmortem_flags_the_wait_and_the_overwrite_through_a_collector(garbled_store):
    with collector(garbled_store):
        postmortem = report("postmortem", "--store", garbled_store)
    assert [(finding["kind"], finding["agent"]) for finding in postmortem["findings"]] == [
        ("error", "writer"),
        ("malformed_payload", "planner"),
        ("lost_update", "researcher"),
        ("queue_wait", "researcher"),
    ]
    assert [suspect["agent"] for suspect in postmortem["suspects"]] == [
        "planner",
        "researcher",
        "writer",
    ]
    assert [turn["agent"] for turn in postmortem["story"]] == [
        "planner",
        "analyst",
        "researcher",
        "writer",
    ]


def test_show_lists_inputs_and_consumers(garbled_store):
    db = connect(garbled_store)
    message = db.postmortem().suspects["span_id"][0]
    [researcher] = report("show", message[:8], "--store", garbled_store)["used_by"]
    step = db.show(researcher["span_id"])
    assert step.saw.select("kind", "agent", "span_id").rows() == [("message", "planner", message)]
    assert step.used_by.select("agent", "channel").rows() == [("writer", "state")]
    assert "Find subsidies for {topic}" in stdout_of("show", step.span_id, "--store", garbled_store)
    with pytest.raises(HoptraceError, match="matches no span"):
        db.show("nothing")


def test_state_lists_writers_readers_and_diffs(garbled_store):
    db = connect(garbled_store)
    first, second = db.state(key="findings").to_dicts()
    assert (first["writer"], first["readers"], second["readers"]) == ("analyst", [], ["writer"])
    assert (
        second["diff"]
        == '-sales: "Three sources on sales."\n+subsidies: "Three sources on subsidies."'
    )
    assert "had not read" in stdout_of(
        "state", db.runs()["run_id"][0], "findings", "--store", garbled_store
    )
    with pytest.raises(HoptraceError, match="its keys are findings"):
        db.state(key="other")


def send_message(sender, to, **message):
    def action():
        with hoptrace.send(message, to=to) as headers:
            return dict(headers)

    return dict(act(sender, action))


def test_messages_are_threaded_across_runs_with_their_status(traced, store):
    with hoptrace.receive(send_message("a", "b", id="m1", task_id="t1")):
        act("b", think)
    send_message("c", "a", id="m2", task_id="t2")
    send_message("b", "a", id="m3", reply_to="m1")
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
    assert "↳" in stdout_of("messages", "--store", store)


def test_diff_finds_the_first_difference(traced, store):
    ids = []
    for source, thousands in (("the survey", 1), ("a rumour", 3)):
        with hoptrace.run() as traced_run:
            act("planner", think)
            notes = act("researcher", lambda source=source: f"Notes from {source}")
            hoptrace.agent("writer")(lambda notes, n=thousands: think(n))(notes)
        ids.append(traced_run.id)
    difference = traced().diff(*ids)
    assert [difference.first_difference[k] for k in ("agent", "change", "b")] == [
        "researcher",
        "output",
        "Notes from a rumour",
    ]
    assert dict(difference.agents.select("agent", "cost_usd_change").rows())["writer"] == 0.004
    assert traced().diff(ids[0], ids[0]).first_difference is None
    assert "First difference: researcher" in stdout_of("diff", *ids, "--store", store)


class ParsedHtml(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.addresses, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.mark.slow
def test_traced_text_is_escaped_in_every_format(traced, store, tmp_path):
    hostile = "<script>x</script> ![i](http://a.test/i.png) `|``` \x1b[2J {topic}"
    with (
        pytest.raises(ValueError, match="script"),
        hoptrace.run(hostile),
        hoptrace.receive(send_message(hostile, "b", text=hostile)),
    ):
        act("b", lambda: int(hostile))
    run_id = traced().runs()["run_id"].item()
    for command in (
        ["postmortem"],
        ["postmortem", "--full"],
        ["messages"],
        ["diff", run_id, run_id],
    ):
        assert "\x1b" not in stdout_of(*command, "--store", store)
    stdout_of("postmortem", "--format", "html", "-o", tmp_path / "run.html", "--store", store)
    markdown = stdout_of("postmortem", "--format", "markdown", "--store", store)
    for html in (
        (tmp_path / "run.html").read_text(),
        MarkdownIt("commonmark").enable("table").render(markdown),
    ):
        page = ParsedHtml(html)
        assert (page.tags & {"script", "img", "link"}, "\x1b" in html) == (set(), False)
        assert [address for address in page.addresses if not address.startswith("#")] == []
        assert "<script>x</script> ![i](http://a.test/i.png)" in page.text
    assert (
        json.loads(stdout_of("postmortem", "--format", "json", "--store", store))["name"] == hostile
    )


def test_a_late_step_of_a_loop_shows_its_first_and_newest_inputs(store):
    t = Trace()
    turn = t.agent("a", 0, 100)
    for n in range(30):
        t.tool("look", n, n + 0.5, turn, {"gen_ai.tool.call.result": f"result {n}."})
    last = t.chat(40, 41, turn)
    fill(store, t.spans)
    short = processes.hoptrace("show", last.span_id, "--store", store).stdout
    assert [n for n in range(30) if f"result {n}." in short] == [*range(4), *range(14, 30)]
    assert "… and 10 more" in short
    assert (
        "result 9." in processes.hoptrace("show", last.span_id, "--store", store, "--full").stdout
    )
