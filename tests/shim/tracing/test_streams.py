"""An agent that returns a generator or a stream keeps the work that is done in it."""

import asyncio
import copy
import inspect
import io
from collections.abc import AsyncIterable
from contextlib import AbstractContextManager

import openai
import pytest
from starlette.responses import StreamingResponse

import hoptrace
from support.agents import think
from support.stores import agents


def words():
    think(seconds=0.05)
    yield "Heat "
    yield "pumps."


async def async_words():
    for word in words():
        yield word


class Words:
    def __init__(self):
        self.inner = words()

    def __iter__(self):
        return self

    def __next__(self):
        return next(self.inner)


async def read(stream):
    stream = getattr(stream, "body_iterator", stream)
    return [each async for each in stream] if hasattr(stream, "__anext__") else list(stream)


@pytest.mark.parametrize(
    "make",
    [
        *(words, async_words, Words),
        lambda: (word for word in words()),
        lambda: map(str, words()),
        lambda: StreamingResponse(async_words()),
    ],
)
def test_the_work_in_a_returned_stream_is_the_agents(traced, make):
    stream = hoptrace.agent("writer")(lambda: make())()
    assert isinstance(stream, type(make()))
    assert asyncio.run(read(stream)) == ["Heat ", "pumps."]
    [run] = traced().runs().to_dicts()
    assert (run["status"], run["duration_s"] > 0.05) == ("ok", True)
    assert {name: row["cost_usd"] for name, row in agents(traced()).items()} == {"writer": 0.002}
    assert traced().postmortem().findings.is_empty()


def test_the_consumers_work_between_items_stays_its_own(traced):
    with hoptrace.agent("reader"):
        for _ in hoptrace.agent("writer")(lambda: words())():
            think(5)
    costs = {name: row["cost_usd"] for name, row in agents(traced()).items()}
    assert costs == {"reader": 0.02, "writer": 0.002}


def test_a_returned_generator_is_still_a_generator(traced):
    def echo():
        try:
            yield (yield "ready")
        except KeyError:
            return "caught"

    stream = hoptrace.agent("a")(lambda: echo())()
    assert (inspect.isgenerator(stream), next(stream), stream.send("hi")) == (True, "ready", "hi")
    with pytest.raises(StopIteration, match="caught"):
        stream.throw(KeyError())
    assert traced().runs()["status"].to_list() == ["ok"]


def test_a_stream_that_is_dropped_ends_its_turn_and_one_that_raises_fails_it(traced):
    hoptrace.agent("dropped")(lambda: words())()
    with pytest.raises(ZeroDivisionError):
        list(hoptrace.agent("broken")(lambda: (1 / n for n in (1, 0)))())
    assert traced().runs().select("name", "status").rows() == [
        ("broken", "error"),
        ("dropped", "ok"),
    ]


def test_a_file_is_returned_as_it_is(traced):
    file = io.StringIO("text")
    assert hoptrace.agent("a")(lambda: file)() is file


def test_a_clients_stream_is_billed_to_the_agent_that_returned_it(traced, server):
    @hoptrace.agent
    def writer(client):
        options = {"stream": True, "stream_options": {"include_usage": True}}
        return client.chat.completions.create(model="gpt-4.1", messages=[], **options)

    with writer(openai.OpenAI()) as stream:
        assert isinstance(stream, openai.Stream)
        assert (stream.response.status_code, len(list(stream))) == (200, 3)
    assert agents(traced())["writer"]["input_tokens"] == server.ledger[0]["input_tokens"]
    assert traced().runs().select("status", "repairs").rows() == [("ok", [])]


class EitherWay(Words):
    """A stream for both `for` and `async for`, as LiteLLM's is."""

    def __aiter__(self):
        return self

    async def __anext__(self):
        for word in self.inner:
            return word
        raise StopAsyncIteration


@pytest.mark.parametrize("consume", [list, lambda stream: asyncio.run(read(stream))])
def test_a_stream_of_both_kinds_can_be_read_either_way(traced, consume):
    assert consume(hoptrace.agent("writer")(lambda: EitherWay())()) == ["Heat ", "pumps."]
    assert {name: row["cost_usd"] for name, row in agents(traced()).items()} == {"writer": 0.002}


class Connection(Words):
    def __init__(self, rank=0):
        self.rank = rank

    def send(self, text, to=None):
        return to

    async def close(self, code=1000):
        return code

    def __lt__(self, other):
        return type(other) is Connection and self.rank < other.rank

    def __or__(self, other):
        return other


def test_a_stream_keeps_its_methods_and_operators_and_gains_none(traced):
    low, high = map(hoptrace.tool("connect")(lambda rank: Connection(rank)), (1, 2))
    assert (low < high, low > high, low | 7, low == low, low != high) == (
        True,
        False,
        7,
        True,
        True,
    )
    assert not isinstance(low, AsyncIterable | AbstractContextManager)
    copy.copy(low).rank = 9
    assert (low.rank, low.send("hello", to="ada")) == (1, "ada")
    assert inspect.iscoroutinefunction(low.close)
    assert asyncio.run(low.close(code=1001)) == 1001


SHARED = Connection()


def test_an_iterator_that_the_program_keeps_is_returned_as_it_is(traced):
    class Pool:
        @hoptrace.tool
        def connect(self):
            self.connection = Connection()
            return self.connection

    pool, cache = Pool(), {"main": Connection()}
    assert pool.connect() is pool.connection
    assert hoptrace.tool(lambda: SHARED)() is SHARED
    assert hoptrace.tool(lambda: cache["main"])() is cache["main"]
    stream = words()
    assert hoptrace.tool(lambda given: given)(given=stream) is stream
