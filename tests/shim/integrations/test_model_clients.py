"""The real `openai` and `anthropic` clients, against a scripted server."""

import asyncio

import anthropic
import openai
import pytest

import hoptrace
from support.model_server import model_server
from support.stores import agents

MESSAGES = [{"role": "user", "content": "Say hello."}]
GPT = {"model": "gpt-4o-mini", "messages": MESSAGES}
STREAM = {"stream": True, "stream_options": {"include_usage": True}}
CLAUDE = {"model": "claude-haiku-4-5", "messages": MESSAGES, "max_tokens": 50}


@pytest.fixture
def server(monkeypatch):
    with model_server() as running:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{running.url}/v1")
        monkeypatch.setenv("ANTHROPIC_BASE_URL", running.url)
        monkeypatch.setenv("OPENAI_API_KEY", "none")
        monkeypatch.setenv("ANTHROPIC_API_KEY", "none")
        yield running


async def async_openai_stream():
    async with openai.AsyncOpenAI() as client:
        return [chunk async for chunk in await client.chat.completions.create(**GPT, **STREAM)]


async def async_anthropic_stream():
    async with anthropic.AsyncAnthropic() as client, client.messages.stream(**CLAUDE) as stream:
        return await stream.get_final_text()


def also_recorded_manually():
    with hoptrace.llm("gpt-4o-mini") as call:
        call.record(openai.OpenAI().chat.completions.create(**GPT))


def recorded_afterwards():
    response = anthropic.Anthropic().messages.create(**CLAUDE)
    with hoptrace.llm("claude-haiku-4-5") as call:
        call.record(response)


CALL_STYLES = {
    "chat": lambda: openai.OpenAI().chat.completions.create(**GPT),
    "chat of 70 messages": lambda: openai.OpenAI().chat.completions.create(
        **GPT | {"messages": MESSAGES * 70}
    ),
    "chat stream": lambda: list(openai.OpenAI().chat.completions.create(**GPT, **STREAM)),
    "async chat stream": lambda: asyncio.run(async_openai_stream()),
    "responses": lambda: openai.OpenAI().responses.create(model="gpt-4o-mini", input="Hi."),
    "responses stream": lambda: list(
        openai.OpenAI().responses.create(model="gpt-4o-mini", input="Hi.", stream=True)
    ),
    "messages": lambda: anthropic.Anthropic().messages.create(**CLAUDE),
    "messages stream": lambda: list(anthropic.Anthropic().messages.create(**CLAUDE, stream=True)),
    "async messages stream": lambda: asyncio.run(async_anthropic_stream()),
    "also recorded manually": also_recorded_manually,
    "recorded afterwards": recorded_afterwards,
}


@pytest.mark.parametrize("style", CALL_STYLES)
def test_a_call_is_recorded_once_with_the_servers_counts(traced, server, style):
    hoptrace.agent("a")(lambda: len([CALL_STYLES[style]() for _ in range(2)]))()
    row = agents(traced())["a"]
    assert (row["model_calls"], row["unpriced_calls"]) == (2, 0)
    for column in ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens"):
        assert row[column] == sum(usage[column] for usage in server.ledger)


@pytest.mark.parametrize("client", ["openai", "anthropic"])
def test_a_stream_closed_early_is_a_call_of_unknown_cost(traced, server, client):
    @hoptrace.agent
    def impatient():
        if client == "openai":
            stream = openai.OpenAI().chat.completions.create(**GPT, **STREAM)
        else:
            stream = anthropic.Anthropic().messages.create(**CLAUDE, stream=True)
        next(iter(stream))
        stream.close()

    impatient()
    row = agents(traced())["impatient"]
    assert [row[c] for c in ("model_calls", "unpriced_calls", "output_tokens", "cost_usd")] == [
        1,
        1,
        None,
        None,
    ]


@pytest.mark.parametrize("capture_content", [True, False])
def test_prompts_follow_the_content_and_redaction_settings(traced, server, store, capture_content):
    hoptrace.init(store=store, capture_content=capture_content, redact="hello")
    hoptrace.agent("a")(lambda: len([CALL_STYLES["chat"](), CALL_STYLES["messages"]()]))()
    stored = str(traced().sql("from spans").rows())
    assert ("Say hello" in stored, "Say [redacted]" in stored) == (False, capture_content)
    assert agents(traced())["a"]["model_calls"] == 2
