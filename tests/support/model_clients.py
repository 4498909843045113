"""Each way of calling the real `openai` and `anthropic` clients."""

import asyncio

import anthropic
import openai

import hoptrace

MESSAGES = [{"role": "user", "content": "Say hello."}]
GPT = {"model": "gpt-4o-mini", "messages": MESSAGES}
STREAM = {"stream": True, "stream_options": {"include_usage": True}}
CLAUDE = {"model": "claude-haiku-4-5", "messages": MESSAGES, "max_tokens": 50}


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
