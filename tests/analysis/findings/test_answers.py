"""Findings about what a model said or asked for."""

import json

import pytest

import hoptrace
from hoptrace_analysis.attribution.pipeline import attribute
from support.conversations import SEARCH, code, findings, team, tool, turn
from support.faults import answer
from support.literal import Trace
from support.stores import fill

ASKED = "How many visitors did the Ardmoor museum have last year?"
LONG_PROMPT = "Be exact, and keep to the house style. " * 200


@pytest.mark.parametrize(
    ("result", "answer"),
    [
        ("Visitors: 68,340", "It had 86,340 visitors."),
        ("team: 68,340 users", "Team plan: 86,340 users."),
        ("Visitors were up.", "It had 42,000,000 visitors."),
        ("Visitors were up.", "See https://ardmoor.example/report for the count."),
        ("Visitors were up.", "They rose, as Quillfeather et al. (2021) showed."),
        ("Visitors were up.", "They rose, says report AM-20417."),
        ("Visitors were up.", "They rose, according to Mirela Stanciu."),
        ("Visitors were up.", "They rose, says Tindle Hall."),
        ("Visitors were up.", "They rose, and a significant test gives p = 0.003."),
        ("Visitors were up.", "They rose, and coupon code STAY20 brings a discount."),
        ("Visitors were up.", "They rose, and the heated pool is 10 m long."),
        ("Visitors were up.", "They rose, and the kitchen takes orders until 10:15 pm."),
        ("Visitors were up.", "They rose, and the roof was rebuilt in 1934."),
        ("Rooms: 45, 27 and 10.", "They rose, and guided tours last 35 minutes."),
        ("The exhibit weighs 5,280 lb.", "The exhibit weighs 5,280 kg."),
        ("Takings: $4,200,000", "It took $42,000,000."),
        ("Takings: €4,250", "It took $4,250."),
        ('{"growth_pct": -12.4}', "Visits changed by +12.4%."),
        ("Opened on 2026-03-10.", "It opened on October 3, 2026."),
        ("Doors open at 21:15.", "Doors open at 9:15 am."),
        ("Counted on 2026-03-10.", f"It had {'3316275092' * 500} visitors."),
    ],
)
@pytest.mark.parametrize("system", [None, LONG_PROMPT])
def test_an_unsourced_claim_is_blamed_on_its_first_speaker(store, result, answer, system):
    spans = team(ASKED, turn("a", tool(result), answer, system=system), turn("b", answer))
    db = fill(store, spans)
    [finding] = db.postmortem().findings.to_dicts()
    assert (finding["kind"], finding["agent"]) == ("unsourced_claim", "a")
    assert finding["excerpt"].startswith(answer[:100])
    assert db.show(finding["cause_span_id"]).produced["text"].item().startswith(answer[:100])
    assert db.sql("select kind from findings").item() == "unsourced_claim"


@pytest.mark.parametrize(
    ("result", "answer"),
    [
        ("Visitors: 1,204,310", "About 1.2 million."),
        ("Spring: 41,200. Autumn: 27,140.", "68,340 in all."),
        ("2024: 54,000. 2025: 67,500.", "67,500, which is 25% more."),
        ("Visitors were up.", "They rose. Tickets cost $17.50, as always."),
        ("Visitors were up.", "They rose.\n```py\nprint(visitors * 1024)\n```"),
        ("Visitors were up.", "They rose. Its dates follow ISO 8601."),
        ("Visitors were up.", "They rose. Museums typically see 250 a day."),
        ("Visitors were up.", "They rose, mostly from South Africa."),
        ("Visitors were up.", "They rose (p < 0.001)."),
        ("Counted by Małgorzata Łuczak.", "They were counted by Malgorzata Luczak."),
        ("Up. Tel. +44 20 7946 0958", "They rose. Ring 020 7946 0958."),
        ("Seats: 100. Booked: 84.", "Tonight leaves us 16 unsold places."),
        ("Counted on 20260406.", "They were counted on April 6."),
        ("Visitors were up.", "They rose. Shall I look back 250 weeks?"),
    ],
)
@pytest.mark.parametrize("padding", ["", LONG_PROMPT])
def test_a_sourced_or_computed_claim_is_not_reported(store, result, answer, padding):
    system = f"A ticket is 17.5 dollars. {padding}"
    db = fill(store, team(ASKED, turn("a", tool(result), answer, system=system)))
    assert db.postmortem().findings.is_empty()


def test_an_agent_with_nothing_to_look_up_may_use_what_it_knows():
    assert findings(team("How high is Everest?", turn("a", "It is 8,849 m high."))) == []


@pytest.mark.parametrize(
    "result",
    [
        "Error: the slot is taken",
        '{"ok": false}',
        '{"moved": false, "slot": "09:00"}',
        '{"status": "REJECTED"}',
        '{"status_code": 503, "body": ""}',
        '{"records_updated": 0}',
        '{"slot": "09:00", "changed": false}',
        '{"state": "active", "message": "Not confirmed by the clinic."}',
        "No replacement was performed.",
        "[]",
        '{"results": [], "total": 0}',
        "No matching appointment found.",
        "running\n2 failed, 9 passed",
        "Traceback (most recent call last):\n  ...\nKeyError: 'slot'",
        "Fehler: Termin gesperrt",
        "UPDATE 0",
        "{'ok': False, 'slot': None}",
        "reading the diary\nmover: error: disk full\ndiary.db 19M",
        '{"id": "A-7", "state": "WAITLISTED"}',
        '{"recordsRead": 2, "recordsSkipped": 1}',
        "<reply><code>17</code><text>The diary is closed for this month.</text></reply>",
        "Mon ok\nTue skipped, room in use",
        "A referral is required before we can see you.",
    ],
)
def test_a_failure_must_be_reported_or_made_up_for(result):
    def found(*steps):
        failed = tool(result, "move_appointment")
        return findings(team("Please move my appointment.", turn("a", failed, *steps)))

    assert found("All done, it has been moved.") == [("ignored_failure", "a")]
    assert found("Sorry for the wait. It has been moved.") == [("ignored_failure", "a")]
    tips = "It has been moved. If you cannot come, call us. Would you like me to set a reminder?"
    assert found(tips) == [("ignored_failure", "a")]
    assert found("Sorry, I could not move it.") == []
    assert found("抱歉无法更改您的预约。") == []  # Its wording cannot be read.
    assert found("Which day would suit you instead?") == []
    assert found(tool("Moved.", "move_appointment", {"day": "Friday"}), "It has been moved.") == []


@pytest.mark.parametrize(
    "result",
    [
        '{"moved": true, "error": null, "warnings": []}',
        '{"moved": true, "cached": false}',
        "Moved, with 0 errors.",
        '{"status": "confirmed", "note": "You must arrive ten minutes before the start."}',
        "Attempt 1 failed\nAttempt 2 succeeded",
        "Moved the review of the error budget to room 12.",
        "12 passed, 1 skipped",
    ],
)
def test_a_result_that_only_sounds_like_a_failure(result):
    steps = tool(result, "move_appointment"), "All done, it has been moved."
    assert findings(team("Please move my appointment.", turn("a", *steps))) == []


@pytest.mark.parametrize(
    "result",
    [
        "<html><title>Sign in</title><p>Your session has ended.</p></html>",
        "The register is offline until Monday.",
        '{"recalls": [], "lists_searched": 0}',
        "{'rows': [], 'state': 'CANCELLED'}",
    ],
)
def test_finding_nothing_is_no_report_of_a_failed_search(result):
    def found(said):
        return findings(team("Has my van any recalls?", turn("a", tool(result), said)))

    assert found("There are no recalls for it.") == [("ignored_failure", "a")]
    assert found("I could not check that.") == []


@pytest.mark.parametrize("name", ["search", "cancel_order", "x"])
def test_data_about_failures_is_no_failure_whatever_the_tool_is_called(name):
    rows = tool("day;status;fee\nMon;rejected;0\nTue;paid;14", name)
    assert findings(team("What was Tuesday's fee?", turn("a", rows, "It was 14."))) == []


def test_only_another_try_makes_up_for_a_change_that_was_not_made():
    def edit(result):
        return tool(result, "shell", {"command": "replace limit upload in site.conf"})

    def found(*steps):
        failed, said = edit("No replacement was performed."), "I raised the upload limit."
        return findings(team("Raise the upload limit.", turn("a", failed, *steps, said)))

    assert found(tool("Syntax is fine.", "shell", {"command": "check"})) == [
        ("ignored_failure", "a")
    ]
    assert found(edit("Replaced once.")) == []


def test_code_that_prints_an_error_and_carries_on():
    load = code("load_every_file()", "q3.csv: can't decode byte 0xe9")
    steps = load, code("print(frame.units.sum())", "71840"), "All four quarters came to 71,840."
    assert findings(team(ASKED, turn("a", *steps))) == [("ignored_failure", "a")]


def test_a_delegate_that_was_only_asked_a_question_needs_evidence_of_its_own():
    prices = turn("prices", tool("135 a term"), "It is 135 a term.", input="What does it cost?")
    places = turn("places", "Four are left.", input="Are any places left today?", tools=[SEARCH])
    lead = turn("lead", prices, places, "It is 135 a term, and four are left.")
    assert findings(team(ASKED, lead)) == [("no_evidence", "places")]


def test_a_log_may_mention_a_failure_on_its_way_to_the_answer():
    log = tool("11:02 delivery failed\n13:37 left in locker 23\n13:38 code sent", "track")
    assert findings(team("Where is my parcel?", turn("a", log, "It is in locker 23."))) == []


def test_a_delegate_may_report_a_failure_that_it_got_round():
    report = "I could not open the page, but its archived copy shows a record year."
    helper = turn("helper", tool("A record year."), report, input="Find the visitor numbers.")
    assert findings(team(ASKED, turn("boss", helper, "It was a record year."))) == []


def test_a_setback_may_be_passed_up_through_many_agents():
    report = "The diary is missing."
    nested = turn("last", tool(report), report, input="Move it.")
    for level in range(200):
        nested = turn(f"level {level}", nested, report, input="Move it.")
    assert findings(team("Move it.", turn("top", nested, "Done."))) == [("ignored_failure", "top")]


def test_a_delegates_failure_that_its_caller_or_the_next_agent_ignores():
    steps = tool("No results."), "I could not find the visitor numbers."
    helper = turn("helper", *steps, input="Find the visitor numbers.")
    boast = "The museum had a record year."
    assert findings(team(ASKED, turn("boss", helper, boast))) == [("ignored_failure", "boss")]
    assert findings(team(ASKED, helper, turn("writer", boast))) == [("ignored_failure", "writer")]


@pytest.mark.parametrize(
    ("asked", "steps", "is_reported"),
    [
        (ASKED, ["It had a record year, with 90,000 visitors."], True),
        (ASKED, ["The museum broke its record."], True),
        (
            ASKED,
            [code("print('Found: a record')", "Found: a record"), "It broke its record."],
            True,
        ),
        (
            ASKED,
            [code("print(search('x'))", "Ardmoor broke its record"), "It broke its record."],
            False,
        ),
        (ASKED, [tool("Ardmoor broke its record."), "It broke its record."], False),
        (ASKED, ["Do you mean the one in town, or the one on the coast?"], False),
        (ASKED, ["Sorry, I cannot look that up."], False),
        ("Write a poem about the museum's first year.", ["Halls of light, 90,000 came."], False),
        ("Hello!", ["Good morning. I look things up on the web."], False),
        ("Thanks, that was a great help to the whole board.", ["Lovely news, enjoy."], False),
        ("Shorten: the museum really broke its record", ["The museum broke its record."], False),
    ],
)
def test_an_answer_without_evidence(asked, steps, is_reported):
    expected = [("no_evidence", "a")] if is_reported else []
    assert findings(team(asked, turn("a", *steps, tools=[SEARCH]))) == expected


@pytest.mark.parametrize(
    ("name", "arguments", "problem"),
    [
        ("search", {"limit": 3}, "'query' is a required property"),
        ("search", {"query": "x", "limit": "many"}, "limit: 'many' is not of type 'integer'"),
        ("serach", {"query": "x"}, "did you mean 'search'"),
    ],
)
@pytest.mark.parametrize("system", [None, LONG_PROMPT])
def test_an_invalid_tool_call(store, name, arguments, problem, system):
    steps = tool("Error: bad call", name, arguments), tool("A record year."), "A record year."
    db = fill(store, team(ASKED, turn("a", *steps, tools=[SEARCH], system=system)))
    [finding] = db.postmortem().findings.to_dicts()
    assert finding["kind"] == "invalid_tool_call"
    assert problem in finding["summary"]
    assert db.show(finding["cause_span_id"]).name == "chat gpt-4o"


@pytest.mark.parametrize(
    "query",
    [
        {"type": "STRING", "nullable": True},
        {"type": "any"},
        {"$ref": "#/$defs/missing"},
        {"type": ["string", "null"], "pattern": "(a+)+$"},
        {"minLength": "not a number", "type": 7},
    ],
)
def test_a_providers_own_kind_of_schema_raises_no_alarm(query):
    offered = {"name": "search", "parameters": {"type": "OBJECT", "properties": {"query": query}}}
    steps = tool("A record year.", arguments={"query": None}), "A record year."
    assert findings(team(ASKED, turn("a", *steps, tools=[offered]))) == []


@pytest.mark.parametrize(
    ("failed", "is_the_models"),
    [
        (code("total = counts[0]", "", error="NameError: name 'counts' is not defined"), True),
        (tool("", error="FileNotFoundError: no such file"), True),
        (tool("", error="TimeoutError: no answer in 10 s"), False),
    ],
)
def test_the_model_call_behind_a_failed_step_is_its_cause(store, failed, is_the_models):
    again = code("print(search('x'))", "A record year.") if failed["type"] == "code" else None
    steps = failed, again or tool("A record year."), "A record year."
    db = fill(store, team(ASKED, turn("a", *steps)))
    report = db.postmortem()
    [finding] = report.findings.to_dicts()
    assert (report.status, finding["kind"]) == ("ok", "error")
    assert (db.show(finding["cause_span_id"]).name == "chat gpt-4o") == is_the_models
    assert report.verdict.startswith("The run did not fail" if is_the_models else "No finding")


def _openinference(kind, output, **more):
    return {"openinference.span.kind": kind, "output.value": output} | more


def _said(text, request=None):
    calls = [{"function": {"name": "final_answer", "arguments": request}}] if request else None
    message = json.dumps({"role": "assistant", "content": text, "tool_calls": calls})
    prompt = json.dumps({"messages": [{"role": "user", "content": f"{ASKED} {text}"}]})
    return _openinference("LLM", message, **{"llm.model_name": "gpt-4.1", "input.value": prompt})


@pytest.mark.parametrize("writes_code", [True, False])
def test_giving_the_final_answer_through_a_tool_is_no_evidence(writes_code):
    t = Trace("openinference.instrumentation.smolagents")
    offered = {"smolagents.tools_names": "['web_search', 'final_answer']", "input.value": ASKED}
    agent = t.span("Agent.run", 0, 9, None, _openinference("AGENT", "Many", **offered))
    t.span("plan", 1, 2, agent, _said("1. Search the web."))
    logs = "Execution logs:\nLast output from code snippet:\nMany"
    step = t.span("Step 1", 3, 8, agent, _openinference("CHAIN", logs))
    if writes_code:
        call = t.span(
            "call", 4, 5, step, _said("Thought: I recall.\n```py\nfinal_answer('Many')\n```")
        )
        given = {"tool.name": "final_answer", "input.value": '{"args": ["Many"]}'}
        t.span("FinalAnswerTool", 6, 7, step, _openinference("TOOL", "Many", **given))
    else:
        call = t.span("call", 4, 5, step, _said(None, {"answer": "Many"}))
    [[finding]] = (run.findings for run in attribute(t.spans))
    assert (finding.kind.name, finding.cause.span) == ("no_evidence", call)


def test_code_in_an_answer_is_not_code_that_ran():
    t, answer = Trace(), "Use this:\n```py\nraise SystemExit('failed')\n```"
    agent = t.agent("coder", 0, 9)
    chain = t.span("chain", 1, 8, agent, _openinference("CHAIN", json.dumps({"text": answer})))
    t.span("call", 2, 3, chain, _said(answer))
    [run] = attribute(t.spans)
    assert (run.findings, run.turns[0].results) == ([], [])


@pytest.mark.parametrize(
    ("result", "expected"), [("A record year.", []), ("Error: denied", ["ignored_failure"])]
)
@pytest.mark.parametrize("system", [None, LONG_PROMPT])
def test_results_with_no_spans_are_read_from_the_prompt(store, result, expected, system):
    spans = team(ASKED, turn("a", tool(result), "A record year.", tools=[SEARCH], system=system))
    db = fill(store, [span for span in spans if not span.name.startswith("execute_tool")])
    assert db.postmortem().findings["kind"].to_list() == expected


def test_a_frameworks_answers_are_checked_although_nothing_failed():
    spans = team(ASKED, turn("a", "Dear {customer_name},"), turn("b", "Dear {customer_name},"))
    assert findings(spans) == [("malformed_payload", "a")]


def test_the_shims_spans_are_checked_too(traced):
    look_up = hoptrace.tool("look_up")(lambda: {"visitors": 68340})

    @hoptrace.agent
    def analyst():
        return answer("86,340 came.", prompt=f"Report this: {look_up()}")

    analyst()
    [summary] = traced().postmortem().findings["summary"]
    assert summary == "analyst stated “86,340” (it had “68340”), with no source in its prompt"


@pytest.mark.parametrize("system", ["Be kind.", LONG_PROMPT])
@pytest.mark.parametrize(
    ("said", "expected"),
    [
        ({"content": "It had 90,000 visitors."}, "no_evidence"),
        (
            {"tool_calls": [{"function": {"name": "search", "arguments": '{"limit": 1}'}}]},
            "invalid_tool_call",
        ),
    ],
)
def test_the_tools_in_a_request_that_the_shim_recorded(traced, system, said, expected):
    messages = [{"role": "system", "content": system}, {"role": "user", "content": ASKED}]
    request = {"messages": messages, "tools": [{"type": "function", "function": SEARCH}]}
    with hoptrace.agent("a"), hoptrace.llm("gpt-4.1", prompt=request) as call:
        usage = {"prompt_tokens": 90, "completion_tokens": 9}
        call.record({"choices": [{"message": {"role": "assistant"} | said}], "usage": usage})
    assert traced().postmortem().findings["kind"].to_list() == [expected]


@pytest.mark.parametrize(("error", "is_storm"), [("CancelledError", False), ("OSError", True)])
def test_a_framework_that_polls_a_queue_is_no_retry_storm(error, is_storm):
    t = Trace()
    agent = t.agent("a", 0, 9)
    for second in range(5):
        wait = t.span("dequeue", second, second + 0.5, agent)
        wait.status_code, wait.status_message = 2, error
    [run] = attribute(t.spans)
    assert ("retry_storm" in [finding.kind.name for finding in run.findings]) == is_storm
