"""`State`, `Blackboard` and `Memory`."""

import asyncio
import json
import pickle
import sqlite3
import time

import pytest
import redis

import hoptrace
from support.agents import act, think
from support.stores import agents, counts, handoffs, spans

WRITES = """
    select span_id, attributes from spans
    where (attributes ->> 'hoptrace.state.operation') <> 'read' order by start_ns
"""


@hoptrace.agent
def author(board, value="heat pump sales rose", sleep_after_s=0):
    board["notes"] = value
    time.sleep(sleep_after_s)


@hoptrace.agent
def reader(board):
    values = board["notes"], board.get("notes")
    think()
    return values[0] is values[1]


def test_a_state_behaves_as_the_mapping_that_it_wraps(traced):
    data = {"a": 1}
    board = hoptrace.State(data, name="board")
    board.update(b=2, c=3)
    del board["a"]
    assert (board.pop("b"), board.setdefault("d", 4), board.get("a"), "c" in board) == (
        2,
        4,
        None,
        True,
    )
    assert dict(board) == data == {"c": 3, "d": 4}
    with pytest.raises(KeyError):
        board["a"]
    assert traced().runs().is_empty()


def test_a_read_is_a_handoff_from_the_write_that_it_saw(traced):
    board = hoptrace.State({}, name="board")
    with hoptrace.run() as run:
        author(board, "a first attempt")
        hoptrace.agent("reviser")(lambda: board.update(notes="the final notes"))()
        assert reader(board)
    db = traced()
    assert counts(db) == {"reviser>reader state": 1, "author>reviser order": 1}
    row = handoffs(db)["reviser>reader state"]
    assert (row["payload_bytes"], row["cost_usd"]) == (15, 0.002)
    assert db.sql("select trace_id from spans where name = 'write board'").rows() == [(run.id,)] * 2


def test_a_read_from_another_run_joins_no_runs_and_is_recorded_in_the_readers(traced):
    board = hoptrace.State()
    author(board)
    with hoptrace.run() as run:
        reader(board)
    assert traced().runs().height == 2
    assert counts(traced(), run=run.id) == counts(traced()) == {"author>reader state": 1}


def test_in_one_thread_the_reader_waits_for_the_author_and_not_for_the_write(traced):
    board = hoptrace.State()
    with hoptrace.run():
        author(board, sleep_after_s=0.1)
        reader(board)
    assert handoffs(traced())["author>reader state"]["wait_s"] >= 0.1
    assert agents(traced())["author"]["critical_s"] >= 0.1


def writes(db):
    """Return (agent, operation, writer seen, writer replaced, is rejected) for each write."""
    records = [json.loads(text) | {"id": span_id} for span_id, text in db.sql(WRITES).rows()]
    writers = {write["id"]: write["gen_ai.agent.name"] for write in records}
    return [
        (
            write["gen_ai.agent.name"],
            write["hoptrace.state.operation"],
            writers.get(write.get("hoptrace.state.based_on")),
            writers.get(write.get("hoptrace.state.replaces")),
            "hoptrace.state.rejected" in write,
        )
        for write in records
    ]


@pytest.fixture(params=["dict", "sqlite", "redis"])
def board(request):
    if request.param == "redis":
        client = redis.Redis.from_url(request.getfixturevalue("redis_url"), decode_responses=True)
        return hoptrace.State.redis(client, "board")
    if request.param == "sqlite":
        return hoptrace.State.sqlite(sqlite3.connect(":memory:"), 'odd "name"')
    return hoptrace.State()


def test_a_write_records_what_it_was_based_on_and_what_it_replaced(traced, board):
    @hoptrace.agent
    def slow():
        seen = board["k"]
        act("quick", lambda: board.update(k="second"))
        assert not board.set_if_unchanged("k", f"{seen}!")
        board["k"] = "blind"
        assert board.set_if_unchanged("k", "agreed")
        assert (dict(board), len(board)) == ({"k": "agreed"}, 1)
        del board["k"]
        assert "k" not in board

    act("first", lambda: board.update(k="first"))
    slow()
    assert writes(traced()) == [
        ("first", "write", None, None, False),
        ("quick", "write", None, "first", False),
        ("slow", "write", "first", None, True),
        ("slow", "write", "first", "quick", False),
        ("slow", "write", "slow", "slow", False),
        ("slow", "delete", "slow", "slow", False),
    ]


def test_a_value_that_untraced_code_wrote_is_not_attributed_to_an_agent(traced):
    data = {}
    board = hoptrace.State(data)
    author(board)
    data["notes"] = "written behind its back"
    reader(board)
    assert counts(traced()) == {}


def test_changes_in_place_are_writes_and_a_reader_sees_them_all(traced):
    notes = []
    board = hoptrace.State({"notes": notes, "plan": {}})
    with hoptrace.run():
        act("a", lambda: board["notes"].append("one"))
        act("b", lambda: board["notes"].append("two"))
        act("c", lambda: board["plan"].update(step=1))
        assert act("d", lambda: board["notes"] is notes and len(board["plan"]))
    assert [write[:2] for write in writes(traced())] == [
        ("a", "append"),
        ("b", "append"),
        ("c", "change"),
    ]
    assert {name for name in counts(traced()) if ">d" in name} == {
        "a>d state",
        "b>d state",
        "c>d state",
    }


def test_a_change_is_attributed_to_the_holder_that_made_it(traced):
    board = hoptrace.State({"notes": []})

    @hoptrace.agent
    async def holder(changes, pause_s):
        notes = board["notes"]
        think()
        await asyncio.sleep(pause_s)
        if changes:
            notes.append("mine")

    async def main():
        onlooker = hoptrace.agent("onlooker")(holder.__wrapped__)
        await asyncio.gather(holder(True, 0.01), onlooker(False, 0.05))

    asyncio.run(main())
    assert [write[:2] for write in writes(traced())] == [("holder", "append")]


def test_a_custom_blackboard_is_traced(traced):
    class Board:
        def __init__(self):
            self.entries, self.version = {}, 0

        def write(self, agent, key, value, expected_version=None):
            if expected_version not in (None, self.version):
                return False
            self.entries[key], self.version = [value], self.version + 1
            return True

        async def append(self, key, value):
            self.entries[key].append(value)

        def read(self, key):
            return self.entries[key]

    board = hoptrace.Blackboard(Board())
    with hoptrace.run():
        act("a", lambda: board.write("a", "k", "one"))
        assert act("b", lambda: board.write("b", "k", "late", expected_version=0)) is False
        act("c", lambda: asyncio.run(board.append("k", "two")))
        assert (act("d", lambda: board.read("k")), board.version) == (["one", "two"], 1)
    assert [(w[0], w[1], w[4]) for w in writes(traced())] == [
        ("a", "write", False),
        ("b", "write", True),
        ("c", "append", False),
    ]
    assert {name for name in counts(traced()) if ">d" in name} == {"a>d state", "c>d state"}


def test_a_search_links_to_the_writes_that_it_found_through_shared_stamps(traced):
    stamps = hoptrace.State.sqlite(sqlite3.connect(":memory:"), "stamps")
    for name in "ab":
        act(name, lambda name=name: hoptrace.Memory(stamps=stamps).wrote(f"doc-{name}", "text"))
    act("c", lambda: hoptrace.Memory(stamps=stamps).searched("query", ["doc-b", "unknown"]))
    assert counts(traced()) == {"b>c state": 1}
    assert spans(traced(), "search memory")[0]["attributes"]["hoptrace.state.ids"] == [
        "doc-b",
        "unknown",
    ]


def test_a_state_can_be_pickled(traced):
    assert dict(pickle.loads(pickle.dumps(hoptrace.State({"k": 1})))) == {"k": 1}


def test_reading_all_of_a_namespaced_blackboard_links_to_every_write(traced):
    class Board(dict):
        def write(self, namespace, key, value):
            self[namespace, key] = value

        def read(self):
            return dict(self)

    board = hoptrace.Blackboard(Board())
    with hoptrace.run():
        for name in "ab":
            act(name, lambda name=name: board.write(name, "notes", f"from {name}"))
        act("c", lambda: len(board.read()))
    assert {name for name in counts(traced()) if ">c" in name} == {"a>c state", "b>c state"}
    assert (traced().postmortem().findings.height, board["a", "notes"]) == (0, "from a")


def test_a_blackboards_methods_of_other_names_are_traced(traced):
    class Board(dict):
        def append_to_list(self, key, item):
            self.setdefault(key, []).append(item)

        def snapshot(self):
            return dict(self)

    board = hoptrace.Blackboard(
        Board(), methods={"append_to_list": "append", "snapshot": "read_all"}
    )
    with hoptrace.run():
        act("a", lambda: board.append_to_list("notes", "one"))
        act("b", lambda: board.append_to_list("notes", "two"))
        assert act("c", board.snapshot) == {"notes": ["one", "two"]}
    assert {name for name in counts(traced()) if ">c" in name} == {"a>c state", "b>c state"}
