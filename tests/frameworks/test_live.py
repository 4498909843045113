"""Real frameworks, run beside hoptrace, against the ledger of the model server that they call."""

from collections import Counter, defaultdict

import pytest

from hoptrace_collector import connect
from support.processes import REPOSITORY
from support.stores import assert_balanced, counts

pytestmark = pytest.mark.frameworks

PROGRAMS = REPOSITORY / "tests" / "frameworks" / "programs"
EXAMPLES = REPOSITORY / "examples" / "frameworks"
TOKENS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
FACTS = "Heat pumps move three to four units of heat for each unit of power."
DRAFT = "A heat pump makes more heat than the power that it draws."
BRIEF = "A heat pump moves more heat than the power that it draws."


def says(text):
    return {"text": text}


def uses(tool, **arguments):
    return {"tool": tool, "arguments": arguments}


def assert_true(job, store, *, handoffs, tools):
    assert BRIEF in job.output
    [run] = job.report("runs")
    assert (run["status"], run["unpriced_calls"]) == ("ok", 0)

    billed = defaultdict(Counter)
    for call in job.ledger:
        billed[call["agent"]].update({name: call[name] for name in TOKENS}, model_calls=1)
    reported = {
        row["agent"]: {name: row[name] for name in (*TOKENS, "model_calls")}
        for row in job.report("agents")
        if row["turns"] or row["model_calls"]
    }
    assert reported == {agent: dict(sums) for agent, sums in billed.items()}

    db = connect(store)
    calls = db.sql("from calls order by started_at").to_dicts()
    # OpenAI's usage has no count of cache writes, so a single call's is null.
    assert [
        {name: call[name] or 0 for name in ("agent", *TOKENS)} | {"model": call["name"]}
        for call in calls
        if call["kind"] == "model"
    ] == job.ledger
    assert [(call["agent"], call["name"]) for call in calls if call["kind"] == "tool"] == tools
    assert counts(db) == handoffs
    entered = db.sql("select receiver from handoffs where channel = 'entry'")
    assert entered["receiver"].to_list() == [job.ledger[0]["agent"]]
    assert db.runs()["repairs"].to_list() == [[]]
    assert_balanced(db)


def test_crewai(live, store):
    delegation = {"coworker": "researcher", "task": "Find the facts.", "context": "Heat pumps."}
    answers = {
        "analyst": [uses("delegate_work_to_coworker", **delegation), says(FACTS)],
        "researcher": [uses("search", query="heat pumps"), says(FACTS)],
        "writer": [uses("check", draft=DRAFT), says(BRIEF)],
        "checker": [says(BRIEF)],
    }
    assert_true(
        live("crewai", EXAMPLES / "crewai_team.py", answers),
        store,
        handoffs={
            "analyst>researcher call": 1,
            "analyst>writer order": 1,
            "writer>checker call": 1,
        },
        tools=[("researcher", "search"), ("writer", "check")],
    )


def test_autogen(live, store):
    answers = {
        "planner": [uses("transfer_to_researcher")],
        "researcher": [uses("search", query="heat pumps"), uses("transfer_to_writer")],
        "writer": [uses("check", draft=DRAFT)],
        "checker": [says(BRIEF)],
    }
    assert_true(
        live("autogen", EXAMPLES / "autogen_team.py", answers),
        store,
        handoffs={
            "planner>researcher transfer": 1,
            "researcher>writer transfer": 1,
            "writer>checker call": 1,
        },
        tools=[
            ("planner", "transfer_to_researcher"),
            ("researcher", "search"),
            ("researcher", "transfer_to_writer"),
            ("writer", "check"),
        ],
    )


def test_langgraph(live, store):
    answers = {
        "planner": [says("RESEARCH")],
        "researcher": [uses("search", query="heat pumps"), says(FACTS)],
        "writer": [says(DRAFT)],
        "checker": [says(BRIEF)],
    }
    assert_true(
        live("langgraph", EXAMPLES / "langgraph_team.py", answers),
        store,
        handoffs={
            "planner>researcher transfer": 1,
            "researcher>writer order": 1,
            "writer>checker call": 1,
        },
        tools=[("researcher", "search")],
    )


def test_the_decorator_goes_around_a_graph_on_a_node_and_within_one(live, store):
    answers = {
        "editor": [says("Write a brief on heat pumps.")],
        "researcher": [says(FACTS)],
        "writer": [says(DRAFT)],
        "checker": [says(BRIEF)],
    }
    job = live("langgraph", PROGRAMS / "langgraph_mixed.py", answers)
    assert_true(
        job,
        store,
        handoffs={
            "editor>researcher call": 1,
            "researcher>writer order": 1,  # A graph's caller starts only its first nodes.
            "writer>checker call": 1,
        },
        tools=[("writer", "search")],
    )
    turns = connect(store).sql("select agent from turns where turn_id is not null")
    assert sorted(turns["agent"]) == sorted(answers)


@pytest.mark.parametrize("mode", ["instrumented", "plain"])
def test_langgraphs_control_flow_is_no_error(live, store, mode):
    job = live("langgraph", PROGRAMS / "langgraph_control_flow.py", {}, mode)
    assert [(run["name"], run["status"], run["errors"]) for run in job.report("runs")] == [
        ("approval", "paused", 0),
        ("handoff", "ok", 0),
    ]
    assert connect(store).sql("from findings").is_empty()
