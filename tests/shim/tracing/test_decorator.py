"""The `agent` decorator, on every kind of callable."""

import asyncio
import contextlib
import dataclasses
import inspect
import pickle

import cloudpickle
import pytest
from opentelemetry import trace

import hoptrace
from support.agents import think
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
def test_an_async_generator_left_early_is_stopped_and_not_failed(traced, closed_by):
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


def test_methods_are_traced_with_decorators_in_either_order(traced):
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


def test_an_invalid_target_is_rejected_when_decorated():
    with pytest.raises(TypeError, match="no public method"):
        hoptrace.agent(type("Empty", (), {}))
    with pytest.raises(TypeError, match="needs a function or a class"):
        hoptrace.agent(42)


def test_an_agent_pickles_by_name_and_by_value(traced):
    assert pickle.loads(pickle.dumps(counter)) is counter
    assert cloudpickle.loads(cloudpickle.dumps(hoptrace.agent("local")(lambda: 7)))() == 7
    assert list(agents(traced())) == ["local"]
