"""Wrappers that a released version pickled still load, and still trace."""

import asyncio
import pickle
import queue
import sys

import pytest

import hoptrace
from support import stores
from support.processes import RELEASED


def load(name):
    return pickle.loads((RELEASED / "pickles_1" / name).read_bytes())


def test_state_and_messages_still_name_their_sender(traced):
    old = load("wrappers.pickle")
    waiting = queue.PriorityQueue()
    waiting.put(7)
    waiting.put(old["priority_item"])

    @hoptrace.agent
    def reader():
        old["memory"].searched("anything", ["r1"])
        return old["state"]["k"], old["state_with_stamps"]["k"]

    assert reader() == (1, 2)
    assert stores.counts(traced()) == {"author>reader state": 3}
    assert hoptrace.Queue(waiting).get() == 5


def test_the_other_wrappers_keep_their_types():
    old = load("wrappers.pickle")
    types = [type(old[name]) for name in ("queue", "bus", "run")]
    assert types == [hoptrace.Queue, hoptrace.Bus, hoptrace.Run]
    assert repr(old["queue"]).endswith("name='jobs')")
    assert len(old["run"].id) == 32
    assert repr(old["client"]) == "hoptrace_collector.connect('http://127.0.0.1:4318')"


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="cloudpickle saved 3.11's bytecode")
def test_functions_that_were_pickled_by_value_still_trace(traced):
    old = load("functions.py311.cloudpickle")

    async def asynchronous():
        return await old["coroutine"]("b"), [item async for item in old["async_generator"]("c")]

    @hoptrace.agent
    def sender():
        old["bus"].send("by bus")
        old["queue"].put("by queue")

    @hoptrace.agent
    def receiver():
        return old["bus"].receive(), old["queue"].get()

    with hoptrace.run():
        assert old["plain"]("a") == "on a"
        assert asyncio.run(asynchronous()) == ("on b", ["c"])
        assert (list(old["generator"]("d")), old["tool"]("e")) == (["d"], ["e"])
        sender()
        assert receiver() == ("by bus", "by queue")
    db = traced()
    assert stores.agents(db).keys() >= {"writer", "waiter", "streamer", "async_streamer"}
    assert stores.counts(db)["sender>receiver message"] == 2
    assert db.runs()["cost_usd"].item() == 0.25
