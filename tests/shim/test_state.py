import time

import pytest

import hoptrace
from support.agents import think
from support.stores import agents, counts, handoffs


@hoptrace.agent
def author(board, value="heat pump sales rose", then_s=0):
    board["notes"] = value
    time.sleep(then_s)


@hoptrace.agent
def reader(board):
    found = board["notes"], board.get("notes")
    think()
    return found[0] is found[1]


def test_it_is_a_mapping_over_the_one_given(traced):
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


def test_a_read_from_another_run_joins_nothing_and_is_booked_by_the_reader(traced):
    board = hoptrace.State()
    author(board)
    with hoptrace.run() as run:
        reader(board)
    assert traced().runs().height == 2
    assert counts(traced(), run=run.id) == counts(traced()) == {"author>reader state": 1}


def test_in_one_thread_the_reader_waits_for_the_author_and_not_for_the_write(traced):
    board = hoptrace.State()
    with hoptrace.run():
        author(board, then_s=0.1)
        reader(board)
    assert handoffs(traced())["author>reader state"]["wait_s"] >= 0.1
    assert agents(traced())["author"]["critical_s"] >= 0.1
