"""A generator or a coroutine belongs to the run that called for it, wherever it is consumed."""

import asyncio
import inspect

import cloudpickle
import pytest
from fastapi import FastAPI
from fastapi.responses import StreamingResponse
from fastapi.testclient import TestClient

import hoptrace
from support.agents import think
from support.stores import assert_balanced, cost_by, counts


def generator():
    for _ in range(3):
        yield think() or "x"


async def async_generator():
    for item in generator():
        yield item


async def coroutine():
    return list(generator())


async def consume(work):
    if inspect.iscoroutine(work):
        return await work
    return [each async for each in work] if inspect.isasyncgen(work) else list(work)


KINDS = pytest.mark.parametrize("function", [generator, async_generator, coroutine])


@KINDS
def test_work_that_is_consumed_in_another_run_stays_in_its_own(traced, function):
    with hoptrace.run(user="ada"), hoptrace.agent("boss"):
        work = hoptrace.agent("writer")(function)()
    with hoptrace.run(user="bob"):
        think(10)
        assert asyncio.run(consume(work)) == ["x"] * 3
    assert cost_by(traced(), "user") == {"ada": 0.006, "bob": 0.02}
    assert (counts(traced()), set(traced().runs()["status"])) == ({"boss>writer call": 1}, {"ok"})
    assert_balanced(traced())


@KINDS
def test_a_run_takes_work_that_was_in_no_run_or_in_one_around_it(traced, function):
    writer = hoptrace.agent(function)
    outside = writer()
    with hoptrace.run("batch"):
        for name, work in (("first", outside), ("second", writer())):
            with hoptrace.run(name):
                asyncio.run(consume(work))
    assert cost_by(traced(), "name") == {"batch": 0, "first": 0.006, "second": 0.006}


@KINDS
def test_the_wrapper_is_of_the_same_kind_also_after_pickling(traced, function):
    kinds = (inspect.isgeneratorfunction, inspect.isasyncgenfunction, inspect.iscoroutinefunction)
    writer = cloudpickle.loads(cloudpickle.dumps(hoptrace.agent(function)))
    assert [test(writer) for test in kinds] == [test(function) for test in kinds]
    work = writer()
    assert (work.__name__, asyncio.run(consume(work))) == (function.__name__, ["x"] * 3)


@pytest.mark.parametrize("function", [generator, async_generator])
def test_a_response_that_streams_after_its_run_keeps_to_the_cap(traced, function):
    app = FastAPI()

    @app.get("/")
    async def answer():
        with hoptrace.run(user="ada", max_cost_usd=0.003):
            return StreamingResponse(hoptrace.agent(function)())

    with pytest.raises(hoptrace.BudgetExceeded):
        TestClient(app).get("/")
    assert traced().runs().select("user", "cost_usd", "status").rows() == [
        ("ada", 0.004, "stopped")
    ]
