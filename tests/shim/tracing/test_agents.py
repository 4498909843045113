"""The decorator, runs, model calls and scores."""

import asyncio
import inspect
import pickle
import typing

import pytest

import hoptrace
from support.agents import think
from support.stores import agents, assert_balanced, counts, handoffs


@hoptrace.agent
def researcher(topic: str, depth: int = 1) -> str:
    """Finds things out."""
    think()
    return f"notes on {topic}"


@hoptrace.agent("writer", version="2")
def write(notes):
    think(3)
    return f"a draft from {notes}"


def test_the_function_is_unchanged():
    assert (researcher.__name__, researcher.__doc__) == ("researcher", "Finds things out.")
    assert str(inspect.signature(researcher)) == "(topic: str, depth: int = 1) -> str"
    assert typing.get_type_hints(researcher) == {"topic": str, "depth": int, "return": str}
    assert pickle.loads(pickle.dumps(think)) is think


def test_calls_between_agents_are_handoffs(traced):
    @hoptrace.agent
    def boss():
        think(5)
        return write(researcher("heat pumps"))

    with hoptrace.run("report", session="s1", user="u1", tags={"plan": "pro"}) as run:
        assert boss() == "a draft from notes on heat pumps"
    db = traced()
    assert db.runs().select("run_id", "name", "session", "user", "tags", "status").rows() == [
        (run.id, "report", "s1", "u1", '{"plan":"pro"}', "ok")
    ]
    assert {name: row["cost_usd"] for name, row in handoffs(db).items()} == {
        "boss>writer call": 0.006,
        "boss>researcher call": 0.002,
        "researcher>writer value": 0,
    }
    assert db.sql("select version from turns where agent = 'writer'").item() == "2"
    assert_balanced(db)


def test_gathered_calls_are_siblings_and_their_costs_add_up(traced):
    async def ask():
        with hoptrace.llm("gpt-4.1") as call:
            await asyncio.sleep(0.01)
            call.record(
                {"id": "the same", "usage": {"prompt_tokens": 1000, "completion_tokens": 0}}
            )

    @hoptrace.agent
    async def asker():
        await asyncio.gather(*(ask() for _ in range(20)))

    assert inspect.iscoroutinefunction(asker)
    asyncio.run(asker())
    db = traced()
    assert (agents(db)["asker"]["model_calls"], agents(db)["asker"]["cost_usd"]) == (20, 0.04)
    assert db.sql("select distinct parent_span_id from spans where name like 'chat%'").height == 1


def test_an_exception_passes_through_and_fails_the_run(traced):
    failure = KeyError("figures")

    @hoptrace.agent
    def broken():
        think()
        raise failure

    with pytest.raises(KeyError) as caught, hoptrace.run():
        broken()
    assert caught.value is failure
    report = traced().postmortem()
    assert report.status == "error"
    assert report.findings.select("kind", "agent", "summary", "wasted_usd").rows() == [
        ("error", "broken", "KeyError: 'figures'", 0.002)
    ]
    assert report.suspects["agent"].to_list() == ["broken"]


def test_a_returned_value_continues_its_trace(traced):
    write(researcher("heat pumps"))
    db = traced()
    assert db.sql("select distinct trace_id from spans").height == 1
    assert counts(db) == {"researcher>writer value": 1}
    assert handoffs(db)["researcher>writer value"]["cost_usd"] == 0.006


def test_an_equal_value_is_not_the_same_value(traced):
    notes = researcher("heat pumps")
    write("".join(list(notes)))
    assert (traced().runs().height, counts(traced())) == (2, {})


@pytest.mark.parametrize("value", [None, "ok", "", 7, 2.5, True, (), (1, "ok")])
def test_trivial_values_never_join_runs(traced, value):
    write(hoptrace.agent("first")(lambda: value)())
    assert traced().runs().height == 2


def test_consecutive_agents_get_an_order_handoff(traced):
    with hoptrace.run():
        researcher("a")
        write("b")
    assert counts(traced()) == {"researcher>writer order": 1}


def test_a_tool_is_charged_to_its_agent(traced):
    search = hoptrace.tool("search", cost_usd=0.005)(lambda query: [query])
    assert hoptrace.agent("a")(lambda: search("x") + search("y"))() == ["x", "y"]
    row = agents(traced())["a"]
    assert (row["cost_usd"], row["model_calls"]) == (0.01, 0)


def test_unknown_cost_is_null_and_partial_cost_is_flagged(traced):
    @hoptrace.agent
    def silent():
        with hoptrace.llm("gpt-4.1"):
            pass

    @hoptrace.agent
    def mixed():
        think()
        think(model="our-own-model")

    silent(), silent(), mixed()
    db = traced()
    columns = ("cost_usd", "unpriced_calls", "input_tokens")
    assert [agents(db)["silent"][c] for c in columns] == [None, 2, None]
    assert [agents(db)["mixed"][c] for c in columns] == [0.002, 1, 2000]
    assert db.handoffs().select("cost_usd", "downstream_cost_usd", "unpriced_calls").rows() == [
        (0.002, 0.002, 1),
        (None, None, 2),
    ]
    assert db.runs()["cost_usd"].to_list() == [0.002, None, None]


def test_a_run_can_be_scored_during_or_after_it(traced):
    with hoptrace.run() as run:
        write("notes")
        hoptrace.score("helpful", 0.0, agent="writer")
    before = traced().runs().drop("spans")
    hoptrace.score("thumbs", 1, run_id=run.id)
    db = traced()
    assert db.sql("select run_id, name, value, agent from scores order by name").rows() == [
        (run.id, "helpful", 0.0, "writer"),
        (run.id, "thumbs", 1.0, None),
    ]
    assert db.runs().drop("spans").equals(before)
