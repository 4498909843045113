"""Each kind of finding, through the real shim."""

import asyncio
import contextlib
import json
import queue
from typing import TypedDict

import pytest

import hoptrace
from support.agents import act, think
from support.faults import answer, chain, fail, failing_run, kinds, suspects


@pytest.mark.parametrize(
    "payload",
    [
        '{"topic": "heat pum',
        {"task": '```json\n{"topic": }\n```'},
        "",
        {},
        {"topic": " ", "depth": 2},
        "Research {topic} today",
        {"subtasks": ["Research {{ topic }}"]},
        "[object Object]",
        "Research <app.Topic object at 0x7f3a2c>",
        "{'topic': 'heat pumps'}",
        "Error: rate limit exceeded",
        {"notes": "openai.APITimeoutError: Request timed out."},
    ],
)
def test_a_malformed_payload_is_traced_to_its_sender(traced, payload):
    with failing_run():
        chain(payload)
    report = traced().postmortem()
    assert kinds(report) == [("error", "writer"), ("malformed_payload", "planner")]
    assert suspects(report) == ["planner", "writer"]
    assert report.chain.select("sender", "channel").rows() == [
        ("planner", "message"),
        ("researcher", "state"),
    ]
    assert report.wasted_usd == report.findings["wasted_usd"].sum() == 0.010


@pytest.mark.parametrize(
    "payload",
    [
        "[1] Smith, 2025",
        r"The ratio is \frac{sales}{homes}",
        "GET /users/{user_id}",
        '```python\nprint(f"{name}")\n```',
        {"status": "failed", "error": "ValueError: blank topic"},
        {"topic": "heat pumps", "hint": "", "seen": []},
        "Error rates fell by a third.",
        '{"topic": "heat pumps"} is what was asked for',
    ],
)
def test_a_valid_payload_is_not_reported(traced, payload):
    with failing_run():
        chain(payload)
    report = traced().postmortem()
    assert (kinds(report), suspects(report)) == ([("error", "writer")], ["writer"])


class Brief(TypedDict):
    topic: str


@pytest.mark.parametrize("way", ["value", "message", "queue", "call", "returns"])
def test_a_contract_violation_is_blamed_on_the_producer(traced, way):
    tasks, brief = hoptrace.Queue(queue.Queue()), {"subject": "heat pumps"}
    writer = hoptrace.agent("writer", accepts=Brief)(lambda brief: None)
    with hoptrace.run():
        if way == "value":
            writer(act("planner", lambda: brief))
        elif way == "call":
            act("planner", lambda: writer(brief))
        elif way == "returns":
            hoptrace.agent("planner", returns=Brief)(lambda: brief)()
        else:
            act("planner", lambda: tasks.put(brief))
            writer(tasks.get()) if way == "message" else hoptrace.agent("writer", accepts=Brief)(
                lambda: tasks.get() and None
            )()
    report = traced().postmortem()
    assert kinds(report) == [("malformed_payload", "planner")]
    assert "topic is missing" in report.findings["summary"][0]


@pytest.mark.parametrize(
    ("text", "finish_reason"), [("Sure! Here it is.", "stop"), ('{"a": [1,', "length")]
)
def test_a_step_that_fails_on_its_models_answer_has_that_call_for_its_cause(
    traced, text, finish_reason
):
    with failing_run():
        act("writer", lambda: json.loads(answer(text, finish_reason)))
    db = traced()
    call, report = db.sql("select span_id from calls").item(), db.postmortem()
    assert set(report.findings["cause_span_id"]) == set(report.suspects["span_id"]) == {call}


def test_output_cut_off_by_the_token_limit(traced):
    with failing_run():
        hoptrace.agent("writer")(fail)(
            act("researcher", lambda: answer("The three causes are", "length"))
        )
    assert suspects(traced().postmortem()) == ["researcher", "writer"]


@pytest.mark.parametrize(
    ("payload", "drifts"),
    [
        ({"subject": "x", "depth": 1, "schema_version": 1}, True),
        ({"topic": "x", "depth": "deep", "schema_version": 1}, True),
        ({"topic": "x", "depth": 1, "schema_version": 2}, True),
        ({"topic": "y", "depth": 1.5, "schema_version": 1, "note": "new"}, False),
    ],
)
def test_schema_drift(traced, payload, drifts):
    for depth in range(3):
        with hoptrace.run():
            chain({"topic": "heat pumps", "depth": depth, "schema_version": 1}, think)
    with failing_run():
        chain(payload)
    report = traced().postmortem()
    assert (("schema_drift", "planner") in kinds(report), suspects(report)[0] == "planner") == (
        drifts,
        drifts,
    )


def test_a_message_is_unread_only_once_its_reader_has_gone(traced):
    def post():
        with hoptrace.send("Mind the subsidies.", to="writer"):
            pass

    with hoptrace.run():
        act("planner", post)
    assert kinds(traced().postmortem()) == []
    with failing_run():
        act("planner", post)
        act("writer", fail)
    report = traced().postmortem()
    assert (kinds(report)[1], suspects(report)) == (
        ("unread_message", "planner"),
        ["planner", "writer"],
    )


@pytest.mark.parametrize(
    ("then", "kind"), [("writes", "lost_update"), ("acts", "stale_read"), ("reads again", None)]
)
def test_a_stale_read(traced, then, kind):
    board = hoptrace.State()

    @hoptrace.agent
    async def slow():
        seen = board["k"]
        await asyncio.sleep(0.01)
        if then == "reads again":
            seen = board["k"]
        think() if then == "acts" else board.update(k=f"{seen}, and more")

    @hoptrace.agent
    async def quick():
        board["k"] += ", and this"

    async def main():
        await asyncio.gather(slow(), quick())

    with hoptrace.run():
        act("first", lambda: board.update(k="first"))
        asyncio.run(main())
    found = kinds(traced().postmortem())
    assert found[:1] == ([(kind, "slow")] if kind else [])


def test_duplicate_work_but_not_polling(traced):
    search = hoptrace.tool("search", cost_usd=0.005)(lambda query: f"about {query}")
    answers = iter("abc")
    poll = hoptrace.tool("poll")(lambda job: next(answers))
    with hoptrace.run():
        for name in "ab":
            act(
                name,
                lambda name=name: (
                    search("sales"),
                    search(name),
                    poll(1),
                    answer("Fine.", prompt="Why?"),
                    None,
                )[-1],
            )
    findings = traced().postmortem().findings
    assert findings.select("kind", "agent", "wasted_usd").rows() == [
        ("duplicate_work", "b", 0.005),
        ("duplicate_work", "b", 0.002),
    ]


@pytest.mark.parametrize("progresses", [False, True])
def test_a_loop_is_the_same_work_passed_around(traced, progresses):
    drafts, reviews = (
        hoptrace.Queue(queue.Queue(), "drafts"),
        hoptrace.Queue(queue.Queue(), "reviews"),
    )
    with hoptrace.run():
        act("editor", lambda: reviews.put("Begin."))
        for number in range(4):
            mark = number if progresses else ""
            draft = {"text": f"The draft{mark}", "round": number}
            act("writer", lambda d=draft: (reviews.get(), think(), drafts.put(d))[2])
            act(
                "editor",
                lambda m=mark, n=number: (drafts.get(), n < 3 and reviews.put(f"Again{m}."), None)[
                    2
                ],
            )
    assert kinds(traced().postmortem()) == ([] if progresses else [("loop", "writer")])


@pytest.mark.parametrize(("failures", "expected"), [(2, []), (6, [("retry_storm", "a")])])
def test_retries_that_succeed_fail_nothing_but_may_be_a_storm(traced, failures, expected):
    attempts = iter(range(9))
    search = hoptrace.tool("search")(lambda: next(attempts) >= failures or fail())

    @hoptrace.agent
    def a():
        while True:
            with contextlib.suppress(RuntimeError):
                return search()

    a()
    report = traced().postmortem()
    assert (report.status, kinds(report), suspects(report)) == (
        "ok",
        [*expected, ("error", "a")],
        [],
    )


def test_a_bloated_handoff(traced):
    with hoptrace.run():
        chain("All the sources. " * 500, think)
    assert kinds(traced().postmortem()) == [("bloated_handoff", "planner")]


def test_idle_spend(traced):
    inbox = hoptrace.Queue(queue.Queue())

    @hoptrace.agent
    def assistant():
        think()
        with contextlib.suppress(queue.Empty):
            inbox.get_nowait()

    assistant()
    assert traced().postmortem().findings.select("kind", "wasted_usd").rows() == [
        ("idle_spend", 0.002)
    ]
    act("assistant", think)
    assert traced().postmortem().verdict.startswith("No finding. That does not show")


def test_an_empty_result_is_malformed_if_its_receiver_fails(traced):
    @hoptrace.agent
    def boss():
        hoptrace.agent("writer")(fail)(act("researcher", lambda: ["nothing"][1:]))

    with failing_run():
        boss()
    assert suspects(traced().postmortem()) == ["researcher", "writer"]


def test_passing_on_a_status_or_a_draft_that_was_read_loses_no_update(traced):
    board = hoptrace.State()

    @hoptrace.agent
    def boss():
        act("writer", lambda: board.update(draft="A draft.", status="drafted"))
        hoptrace.agent("editor")(lambda d: board.update(draft=f"{d}!", status="edited"))(
            board["draft"]
        )

    boss()
    assert kinds(traced().postmortem()) == []
