"""Which agents a post-mortem blames, and which it does not, through the real shim."""

import contextlib

import pytest

import hoptrace
from support.agents import act, think
from support.faults import chain, fail, failing_run, kinds, suspects


def test_a_fault_with_no_symptom_is_only_a_finding_unless_asked_about(traced):
    with hoptrace.run():
        chain("Research {topic}", think)
    db = traced()
    assert (kinds(db.postmortem()), suspects(db.postmortem())) == (
        [("malformed_payload", "planner")],
        [],
    )
    writer = db.sql("select turn_id from turns where agent = 'writer'").item()
    assert suspects(db.postmortem(from_span=writer[:10])) == ["planner"]


@pytest.mark.parametrize(
    ("payload", "expected"),
    [("Research {topic}", ["planner"]), ("Research it", ["writer", "researcher", "planner"])],
)
def test_a_low_score_always_has_suspects_but_says_when_they_are_guesses(traced, payload, expected):
    with hoptrace.run() as run:
        chain(payload, think)
    hoptrace.score("helpful", 0, run_id=run.id)
    report = traced().postmortem()
    assert suspects(report) == expected
    if len(expected) > 1:
        assert "no finding explains that" in report.verdict
        assert set(report.suspects["confidence"]) == {"low"}
        assert report.read_first["sender"].to_list() == ["researcher", "planner"]


def test_a_fault_on_a_branch_that_fed_nothing_is_no_suspect(traced):
    @hoptrace.agent
    def boss():
        act("illustrator", lambda: "Draw {subject}")
        hoptrace.agent("writer")(fail)(act("researcher", lambda: "Some good notes."))

    with failing_run():
        boss()
    report = traced().postmortem()
    assert (kinds(report)[1], suspects(report)) == (
        ("malformed_payload", "illustrator"),
        ["writer"],
    )


def test_those_that_pass_a_fault_on_are_not_blamed_for_it(traced):
    @hoptrace.agent
    def boss():
        plan = act("planner", lambda: "Research {topic}")
        notes = hoptrace.agent("researcher")(lambda task: f"Notes on: {task}")(f"Please: {plan}")
        hoptrace.agent("writer")(fail)(notes.upper().lower())

    with failing_run():
        boss()
    report = traced().postmortem()
    assert kinds(report) == [("error", "writer"), ("malformed_payload", "planner")]
    assert report.suspects["confidence"][0] == "high"


def test_a_swallowed_failure_whose_result_was_needed(traced):
    board = hoptrace.State()

    @hoptrace.agent
    def boss():
        with contextlib.suppress(RuntimeError):
            act("researcher", fail)
        hoptrace.agent("writer")(lambda topic: board.get("notes") or fail())("heat pumps")

    with failing_run():
        boss()
    assert suspects(traced().postmortem()) == ["researcher", "writer"]


def test_a_fault_is_followed_into_a_run_that_fed_this_one(traced):
    notes, figures = (
        act("researcher", lambda: '{"sources": ['),
        act("analyst", lambda: "Sales rose a lot."),
    )
    with pytest.raises(RuntimeError):
        hoptrace.agent("writer")(fail)(notes, figures)
    assert suspects(traced().postmortem()) == ["researcher", "writer"]


def test_bad_data_is_not_blamed_for_an_outage(traced):
    @hoptrace.tool
    def mail():
        raise ConnectionError("the server is down")

    with pytest.raises(ConnectionError), hoptrace.run():
        chain("Write to {user_id}", mail)
    assert suspects(traced().postmortem()) == ["writer"]


@pytest.mark.parametrize(("goes_on", "status"), [(True, "ok"), (False, "error")])
def test_a_failure_that_the_run_catches_is_harmless_only_if_the_work_goes_on(
    traced, goes_on, status
):
    with hoptrace.run():
        with contextlib.suppress(RuntimeError):
            act("illustrator", fail)
        if goes_on:
            act("writer", think)
    report = traced().postmortem()
    assert (report.status, suspects(report)) == (status, [] if goes_on else ["illustrator"])


def test_a_swallowed_tool_error_does_not_outrank_a_later_failure(traced):
    @hoptrace.agent
    def researcher():
        with contextlib.suppress(RuntimeError):
            hoptrace.tool("cache")(fail)()
        return "Some good notes."

    with failing_run():
        hoptrace.agent("writer")(fail)(researcher())
    assert suspects(traced().postmortem()) == ["writer", "researcher"]


def test_stored_waste_equals_the_post_mortems(traced):
    with failing_run():
        chain({"task": "Find {topic}"})
    db = traced()
    stored = db.sql("select kind, wasted_usd from findings order by rank").rows()
    assert stored == db.postmortem().findings.select("kind", "wasted_usd").rows()
    assert dict(stored)["malformed_payload"] >= 0.01
