"""Every kind of callable, and every way that context has to follow."""

import asyncio
import contextlib
import dataclasses
import inspect
import pickle
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Literal, TypedDict

import cloudpickle
import pydantic
import pytest
from opentelemetry import trace

import hoptrace
from hoptrace_collector import connect
from support.agents import started, think
from support.processes import script
from support.stores import agents, counts, spans


@hoptrace.agent
def counter(pause_s=0):
    for number in (1, 2, 3):
        think(seconds=pause_s)
        yield number


@hoptrace.agent("counter")
async def async_counter():
    for number in (1, 2, 3):
        think()
        yield number


def assert_stopped_early(db):
    [span] = spans(db, "invoke_agent counter")
    assert (span["status"], span["attributes"]["hoptrace.stopped"]) == ("unset", True)
    assert db.runs().select("status", "model_calls").rows() == [("ok", 1)]


def test_a_generator_left_early_is_stopped_and_not_failed(traced):
    assert inspect.isgeneratorfunction(counter)
    for _ in counter():
        assert not trace.get_current_span().get_span_context().is_valid
        break
    assert_stopped_early(traced())


@pytest.mark.parametrize("closed_by", ["another task", "the loop's end"])
def test_an_async_generator_left_early(traced, closed_by):
    async def main():
        stream = async_counter()
        assert await anext(stream) == 1
        if closed_by == "another task":
            await asyncio.create_task(stream.aclose())
        assert not trace.get_current_span().get_span_context().is_valid
        return stream

    assert inspect.isasyncgenfunction(async_counter)
    asyncio.run(main())
    assert_stopped_early(traced())


def test_a_relayed_generator_is_a_child_and_both_cover_the_iteration(traced):
    @hoptrace.agent
    def relay():
        yield from counter(0.05)

    assert list(relay()) == [1, 2, 3]
    db = traced()
    assert counts(db) == {"relay>counter call": 1}
    assert db.sql("select min(duration_s) from turns").item() >= 0.15
    assert spans(db, "invoke_agent relay")[0]["attributes"]["hoptrace.output"] == "[1,2,3]"


def test_a_generators_send_throw_and_return_work(traced):
    @hoptrace.agent
    def echo():
        try:
            yield (yield "ready")
        except KeyError:
            return "caught"

    stream = echo()
    assert (next(stream), stream.send("back")) == ("ready", "back")
    with pytest.raises(StopIteration, match="caught"):
        stream.throw(KeyError())
    assert traced().runs()["status"].item() == "ok"


def test_a_cancelled_task_is_not_an_error(traced):
    @hoptrace.agent
    async def sleeper():
        await asyncio.sleep(60)

    async def main():
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(sleeper(), 0.01)

    asyncio.run(main())
    assert traced().runs().select("status", "errors").rows() == [("ok", 0)]


@hoptrace.agent("writer")
@dataclasses.dataclass
class Writer:
    tone: str

    def draft(self, topic):
        return f"{self.opening()} {topic}"

    def opening(self):
        think()
        return self.tone

    async def __call__(self):
        think()


def test_a_class_is_one_agent(traced):
    writer = pickle.loads(pickle.dumps(Writer("dry")))
    assert (writer, writer.draft("heat pumps")) == (Writer("dry"), "dry heat pumps")
    asyncio.run(writer())
    assert [(a["agent"], a["turns"], a["model_calls"]) for a in agents(traced()).values()] == [
        ("writer", 2, 2)
    ]
    assert (
        spans(traced(), "invoke_agent writer")[0]["attributes"]["hoptrace.input"]
        == '{"topic":"heat pumps"}'
    )


def test_methods_in_either_order_of_decorators(traced):
    class Team:
        @hoptrace.agent
        def plan(self, topic):
            return self

        @hoptrace.agent
        @classmethod
        def review(cls):
            return cls

        @staticmethod
        @hoptrace.agent
        def publish():
            return 1

    assert str(inspect.signature(Team().plan)) == "(topic)"
    assert (type(Team().plan("x")), Team.review(), Team.publish()) == (Team, Team, 1)
    assert agents(traced()).keys() == {"plan", "review", "publish"}


def test_what_cannot_be_an_agent_is_refused_at_once():
    with pytest.raises(TypeError, match="no public method"):
        hoptrace.agent(type("Empty", (), {}))
    with pytest.raises(TypeError, match="needs a function or a class"):
        hoptrace.agent(42)


def test_it_pickles_by_name_and_by_value(traced):
    assert pickle.loads(pickle.dumps(counter)) is counter
    assert cloudpickle.loads(cloudpickle.dumps(hoptrace.agent("local")(lambda: 7)))() == 7
    assert list(agents(traced())) == ["local"]


def test_context_follows_threads_and_executors_but_does_not_stay_in_them(traced):
    tool = hoptrace.tool("lookup")(lambda: time.sleep(0))

    @hoptrace.agent
    async def boss(pool):
        await asyncio.get_running_loop().run_in_executor(pool, tool)
        started(think).join()

    with ThreadPoolExecutor(1) as pool:
        asyncio.run(boss(pool))
        pool.submit(think, 5).result()
    db = traced()
    assert db.sql("select agent, kind from calls order by started_at").rows() == [
        ("boss", "tool"),
        ("boss", "model"),
        ("(none)", "model"),
    ]
    assert db.runs().height == 2


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_context_and_settings_follow_child_processes(tmp_path, store, method):
    program = f"""
        import multiprocessing, hoptrace
        from concurrent.futures import ProcessPoolExecutor

        @hoptrace.agent
        def helper(secret):
            return 1

        @hoptrace.agent
        def boss(processes):
            child = processes.Process(target=helper, args=("project-42",))
            child.start()
            child.join()
            with ProcessPoolExecutor(1, processes) as pool:
                pool.submit(helper, "project-42").result()
            with processes.Pool(1) as pool:
                pool.map(helper, ["project-42"])

        if __name__ == "__main__":
            hoptrace.init(store={str(store)!r}, redact=r"project-\\d+")
            boss(multiprocessing.get_context({method!r}))
    """
    assert script(tmp_path, program).stderr == ""
    db = connect(store)
    assert (db.runs()["status"].to_list(), counts(db)) == (["ok"], {"boss>helper call": 3})
    assert "project-42" not in str(db.sql("from spans").rows())


@dataclasses.dataclass
class AsDataclass:
    topic: str
    words: list[int]
    tone: Literal["dry", "warm"] = "dry"


class AsTypedDict(TypedDict):
    topic: str
    words: list[int]


class AsModel(pydantic.BaseModel):
    topic: str
    words: list[int]


@pytest.mark.parametrize("contract", [AsDataclass, AsTypedDict, AsModel])
@pytest.mark.parametrize(
    ("value", "problem"),
    [
        ({"topic": "heat pumps", "words": [300]}, None),
        ('{"topic": "heat pumps", "words": []}', None),
        ({"words": [300]}, "topic"),
        ({"topic": "heat pumps", "words": ["many"]}, "words"),
        (None, "the value"),
    ],
)
def test_a_breach_is_recorded_and_never_raised(traced, contract, value, problem):
    assert (
        hoptrace.agent("a", accepts=contract, returns=contract)(lambda brief: brief)(value) is value
    )
    [span] = spans(traced(), "invoke_agent a")
    for side in ("input", "output"):
        breach = span["attributes"].get(f"hoptrace.{side}.breach")
        assert breach is None if problem is None else problem in breach
