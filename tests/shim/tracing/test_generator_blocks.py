"""A `run` or `agent` block inside a generator covers the generator's work, and no other."""

import asyncio
from contextlib import ExitStack, asynccontextmanager, contextmanager

import openai
import pytest
from fastapi import FastAPI
from fastapi.responses import StreamingResponse
from fastapi.testclient import TestClient

import hoptrace
from support.agents import act, started, think
from support.model_clients import GPT
from support.stores import agents, assert_balanced, cost_by


def job(user, thousands=1):
    with hoptrace.run(user=user), hoptrace.agent("writer"):
        for _ in range(3):
            yield think(thousands)


@contextmanager
def customer(user):
    with hoptrace.run(user=user):
        yield


def job_with_helper(user, thousands=1):
    with ExitStack() as stack:
        stack.enter_context(customer(user))
        yield from (think(thousands) for _ in range(3))


@pytest.mark.parametrize("make", [job, job_with_helper])
def test_interleaved_generators_and_their_consumer_each_pay_their_own(traced, make):
    with hoptrace.run(user="cy"):
        for _ in zip(make("ada"), make("bob", 2), strict=True):
            think(10)
        think(10)
    think(100)
    assert cost_by(traced(), "user") == {"ada": 0.006, "bob": 0.012, "cy": 0.08, None: 0.2}
    assert_balanced(traced())


def test_one_block_object_serves_several_generators(traced):
    block = hoptrace.run()

    def steps(count):
        with block:
            for _ in range(count):
                yield think()

    short, long = steps(1), steps(3)
    next(short), next(long), list(short), list(long)
    runs = traced().sql("select cost_usd, status from runs order by started_at").rows()
    assert runs == [(0.002, "ok"), (0.006, "ok")]


def test_an_agents_block_does_not_take_in_its_consumers_work(traced):
    def steps():
        with hoptrace.agent("helper"):
            yield think()
            yield started(think).join()

    act("boss", lambda: [started(think, 10).join() for _ in steps()])
    costs = {name: row["cost_usd"] for name, row in agents(traced()).items()}
    assert costs == {"boss": 0.04, "helper": 0.004}


def test_a_generator_that_ends_in_another_run_leaves_that_run_alone(traced):
    with hoptrace.run(user="ada"):
        steps = job("bob")
        next(steps)
    with hoptrace.run(user="cy"):
        next(steps)
        del steps
        think(10)
    assert cost_by(traced(), "user") == {"ada": 0, "bob": 0.004, "cy": 0.02}


def test_a_streamed_response_stays_in_its_run_and_keeps_to_the_cap(traced, server):
    app = FastAPI()

    def body():
        with hoptrace.run(user="ada", max_cost_usd=0.004):
            for _ in range(100):
                yield openai.OpenAI().chat.completions.create(**GPT).id

    app.get("/")(lambda: StreamingResponse(body()))
    with pytest.raises(hoptrace.BudgetExceeded):
        TestClient(app).get("/")
    runs = traced().runs().select("user", "status", "model_calls").rows()
    assert runs == [("ada", "stopped", len(server.ledger))]
    assert len(server.ledger) > 1


def test_a_generator_for_set_up_and_tear_down_covers_its_caller(traced):
    def fixture():
        with hoptrace.run(user="ada"):
            yield

    @asynccontextmanager
    async def session():
        async with hoptrace.run(user="bob"):
            yield

    async def main():
        async with session():
            think(2)

    set_up = fixture()
    next(set_up), think(), next(set_up, None)
    asyncio.run(main())
    assert cost_by(traced(), "user") == {"ada": 0.002, "bob": 0.004}


async def async_job():
    with hoptrace.run(user="ada"):
        for _ in range(2):
            yield await asyncio.create_task(asyncio.to_thread(think))


def consume(stream, work):
    async def main():
        async for _ in stream:
            work()

    asyncio.run(main())


def test_an_async_generators_block_is_silent_if_its_consumer_does_no_work(traced):
    consume(async_job(), lambda: None)
    assert cost_by(traced(), "user") == {"ada": 0.004}


@pytest.mark.warns
def test_an_async_generators_block_warns_if_it_takes_in_other_work(traced, caplog):
    consume(async_job(), think)
    [record] = caplog.records
    assert "async generator async_job takes in its consumer's work" in record.getMessage()


def test_a_decorator_keeps_an_async_generators_block_apart(traced):
    consume(hoptrace.agent(async_job)(), lambda: think(10))
    assert cost_by(traced(), "user") == {"ada": 0.004, None: 0.04}
