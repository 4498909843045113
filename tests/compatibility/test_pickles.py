"""Wrappers that a released version pickled still load, and still trace."""

import asyncio
import pickle
import queue
import sqlite3
import sys

import pytest

import hoptrace
from hoptrace import _pickle_compat
from support import stores
from support.processes import RELEASED


def load(name):
    return pickle.loads((RELEASED / "pickles_1" / name).read_bytes())


def load_reference(module, name):
    """Load a pickle that holds only a reference to a class or a function."""
    return pickle.loads(f"choptrace.{module}\n{name}\n.".encode())


@pytest.mark.parametrize(
    ("module", "names"),
    {
        "_agent": "agent",
        "_bus": "Bus",
        "_llm": "ModelCall llm",
        "_messages": "dead_letter delivered receive send",
        "_queue": "Queue",
        "_run": "Run run score",
        "_runtime": "flush init",
        "_state.blackboard": "Blackboard Memory",
        "_state.mapping": "State",
        "_tool": "tool",
        "_transfer": "transfer",
    }.items(),
)
def test_public_names_load_from_their_released_modules(module, names):
    for name in names.split():
        assert load_reference(module, name) is getattr(hoptrace, name)


def test_no_released_name_is_reused_for_something_else():
    for module, name, value in _pickle_compat._RELEASED_NAMES:
        assert load_reference(module, name) is value


def test_picklable_backends_keep_their_released_names_and_attributes():
    stamps = hoptrace.State.sqlite(sqlite3.connect(":memory:"), "stamps")
    objects = [
        hoptrace.State.redis(None, "board")._backend,
        hoptrace.State(stamps=stamps)._backend._stamps,
    ]
    assert [(type(each), set(vars(each))) for each in objects] == [
        (load_reference("_state.backends", "InRedis"), {"_client", "_name", "_stamps"}),
        (load_reference("_state.mapping", "_Untraced"), {"_backend"}),
    ]


def test_state_and_messages_still_name_their_sender(traced):
    released = load("wrappers.pickle")
    priority_queue = queue.PriorityQueue()
    priority_queue.put(7)
    priority_queue.put(released["priority_item"])

    @hoptrace.agent
    def reader():
        released["memory"].searched("anything", ["r1"])
        return released["state"]["k"], released["state_with_stamps"]["k"]

    assert reader() == (1, 2)
    assert stores.counts(traced()) == {"author>reader state": 3}
    assert hoptrace.Queue(priority_queue).get() == 5


def test_the_other_wrappers_keep_their_types():
    released = load("wrappers.pickle")
    types = [type(released[name]) for name in ("queue", "bus", "run")]
    assert types == [hoptrace.Queue, hoptrace.Bus, hoptrace.Run]
    assert repr(released["queue"]).endswith("name='jobs')")
    assert len(released["run"].id) == 32
    assert repr(released["client"]) == "hoptrace_collector.connect('http://127.0.0.1:4318')"


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="cloudpickle saved 3.11's bytecode")
def test_functions_that_were_pickled_by_value_still_trace(traced):
    released = load("functions.py311.cloudpickle")

    async def asynchronous():
        return await released["coroutine"]("b"), [
            item async for item in released["async_generator"]("c")
        ]

    @hoptrace.agent
    def sender():
        released["bus"].send("by bus")
        released["queue"].put("by queue")

    @hoptrace.agent
    def receiver():
        return released["bus"].receive(), released["queue"].get()

    with hoptrace.run():
        assert released["plain"]("a") == "on a"
        assert asyncio.run(asynchronous()) == ("on b", ["c"])
        assert (list(released["generator"]("d")), released["tool"]("e")) == (["d"], ["e"])
        sender()
        assert receiver() == ("by bus", "by queue")
    db = traced()
    assert stores.agents(db).keys() >= {"writer", "waiter", "streamer", "async_streamer"}
    assert stores.counts(db)["sender>receiver message"] == 2
    assert db.runs()["cost_usd"].item() == 0.25
