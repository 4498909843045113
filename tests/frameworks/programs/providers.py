"""Calls LiteLLM, Google's client, Bedrock's and Cohere's in each of their ways, a run for each.

The clients are imported and made before tracing starts, as at the top of a real program. It prints
what each run knew of its own cost.
"""

import asyncio
import json
import struct
import sys
import zlib
from base64 import b64encode
from contextlib import suppress

import boto3
import cohere
import litellm
from canned_server import canned_server, completion, completion_events, message, message_events
from google import genai
from litellm import acompletion
from litellm import completion as complete

import hoptrace

ASK = [{"role": "user", "content": "Say hello."}]
HAIKU = "claude-haiku-4-5"
BEDROCK_HAIKU = "global.anthropic.claude-haiku-4-5-20251001-v1:0"
GPT = completion(
    "gpt-5",
    {"prompt_tokens": 10_000, "completion_tokens": 1000, "total_tokens": 11_000},
    service_tier="priority",
)
CLAUDE = message(
    HAIKU,
    {"input_tokens": 100, "output_tokens": 100, "cache_creation_input_tokens": 50_000}
    | {"cache_creation": {"ephemeral_1h_input_tokens": 50_000, "ephemeral_5m_input_tokens": 0}},
)
CONVERSE_USAGE = {"inputTokens": 100, "outputTokens": 100, "totalTokens": 50_200} | {
    "cacheWriteInputTokens": 50_000,
    "cacheDetails": [{"ttl": "1h", "inputTokens": 50_000}],
}
CONVERSE = {
    "output": {"message": {"role": "assistant", "content": [{"text": "Hi."}]}},
    "stopReason": "end_turn",
    "usage": CONVERSE_USAGE,
}
INTERACTION = {"id": "v1_1", "model": "gemini-2.5-flash", "status": "completed"} | {
    "usage": {"total_input_tokens": 1000, "total_output_tokens": 100}
    | {"total_thought_tokens": 300, "total_tokens": 1400}
}
COHERE = {"id": "c1", "finish_reason": "COMPLETE", "message": {"role": "assistant"}} | {
    "usage": {"billed_units": {"input_tokens": 1000, "output_tokens": 100}}
}


def gemini(part=None):
    usage = {"promptTokenCount": 200, "toolUsePromptTokenCount": 800, "candidatesTokenCount": 100}
    content = {"role": "model", "parts": [part or {"text": "Hi."}]}
    return {
        "candidates": [{"content": content, "finishReason": "STOP"}],
        "modelVersion": "gemini-2.5-flash",
        "usageMetadata": usage | {"thoughtsTokenCount": 300, "totalTokenCount": 1400},
    }


def event_stream(events):
    """AWS's binary framing of (name, JSON) events."""
    frames = b""
    for name, payload in events:
        fields = {
            ":event-type": name,
            ":message-type": "event",
            ":content-type": "application/json",
        }
        headers = b"".join(
            bytes([len(key)]) + key.encode() + struct.pack("!BH", 7, len(value)) + value.encode()
            for key, value in fields.items()
        )
        body = json.dumps(payload).encode()
        prelude = struct.pack("!II", len(headers) + len(body) + 16, len(headers))
        frame = prelude + struct.pack("!I", zlib.crc32(prelude)) + headers + body
        frames += frame + struct.pack("!I", zlib.crc32(frame))
    return "application/vnd.amazon.eventstream", frames


def weather(city: str) -> str:
    """Give the weather."""
    return "Sunny."


async def drained(opening):
    return [each async for each in await opening]


def styles(url):
    """For each way of calling: the server's answers, and the call."""
    gpt = {"model": "openai/gpt-5", "messages": ASK, "api_base": url, "api_key": "none"}
    claude = gpt | {"model": f"anthropic/{HAIKU}"}
    stream = {"stream": True, "stream_options": {"include_usage": True}}
    google = genai.Client(api_key="none", http_options={"base_url": url})
    flash = {"model": "gemini-2.5-flash", "contents": "Hi."}
    keys = {"aws_access_key_id": "none", "aws_secret_access_key": "none"}
    bedrock = boto3.client("bedrock-runtime", "us-east-1", endpoint_url=url, **keys)
    converse = {
        "modelId": BEDROCK_HAIKU,
        "messages": [{"role": "user", "content": [{"text": "Hi."}]}],
    }
    invoke = {
        "modelId": BEDROCK_HAIKU,
        "body": json.dumps({"messages": ASK, "anthropic_version": "1"}),
    }
    converse_events = [
        ("messageStart", {"role": "assistant"}),
        ("contentBlockDelta", {"contentBlockIndex": 0, "delta": {"text": "Hi."}}),
        ("messageStop", {"stopReason": "end_turn"}),
        ("metadata", {"usage": CONVERSE_USAGE, "metrics": {"latencyMs": 1}}),
    ]
    chunks = [
        ("chunk", {"bytes": b64encode(json.dumps(e).encode()).decode()})
        for e in message_events(CLAUDE)
    ]
    tool_call = {"functionCall": {"name": "weather", "args": {"city": "Oslo"}}}

    def cached():
        litellm.cache = litellm.Cache()
        for _ in range(2):
            complete(**claude)
        litellm.cache = None

    def interact():
        google.interactions.get(
            google.interactions.create(model="gemini-2.5-flash", input="Hi.").id
        )

    return {
        "litellm gpt": ([GPT], lambda: complete(**gpt)),
        "litellm gpt stream": ([completion_events(GPT)], lambda: list(complete(**gpt, **stream))),
        "litellm claude": ([CLAUDE], lambda: litellm.completion(**claude)),
        "litellm claude stream": (
            [message_events(CLAUDE)],
            lambda: list(complete(**claude, stream=True)),
        ),
        "litellm claude async": ([CLAUDE], lambda: asyncio.run(acompletion(**claude))),
        "litellm claude async stream": (
            [message_events(CLAUDE)],
            lambda: asyncio.run(drained(acompletion(**claude, stream=True))),
        ),
        "litellm claude cached": ([CLAUDE], cached),
        "gemini": ([gemini()], lambda: google.models.generate_content(**flash)),
        "gemini stream": (
            [[gemini()]],
            lambda: list(google.models.generate_content_stream(**flash)),
        ),
        "gemini async": (
            [gemini()],
            lambda: asyncio.run(google.aio.models.generate_content(**flash)),
        ),
        "gemini async stream": (
            [[gemini()]],
            lambda: asyncio.run(drained(google.aio.models.generate_content_stream(**flash))),
        ),
        "gemini interaction": ([INTERACTION, INTERACTION], interact),
        "gemini twice for a tool": (
            [gemini(tool_call), gemini()],
            lambda: google.models.generate_content(**flash, config={"tools": [weather]}),
        ),
        "bedrock claude": ([CONVERSE], lambda: bedrock.converse(**converse)),
        "bedrock claude stream": (
            [event_stream(converse_events)],
            lambda: list(bedrock.converse_stream(**converse)["stream"]),
        ),
        "bedrock claude invoked": (
            [CLAUDE],
            lambda: json.load(bedrock.invoke_model(**invoke)["body"]),
        ),
        "bedrock claude invoked stream": (
            [event_stream(chunks)],
            lambda: list(bedrock.invoke_model_with_response_stream(**invoke)["body"]),
        ),
        "cohere": (
            [COHERE],
            lambda: cohere.ClientV2("none", base_url=url).chat(
                model="command-a-03-2025", messages=ASK
            ),
        ),
    }


def is_refused(call):
    """Whether a run that has spent its cap is kept from making the call."""
    with (
        suppress(hoptrace.BudgetExceeded),
        hoptrace.run("capped", max_cost_usd=0.001),
        hoptrace.agent("a"),
    ):
        with hoptrace.llm("gpt-5") as earlier:
            earlier.usage(10_000, 0)
        call()
        return False
    return True


results = {}
with canned_server() as server:
    for name, (answers, call) in styles(server.url).items():
        server.answers += answers
        with hoptrace.run(name) as run, hoptrace.agent("a"):
            call()
        assert not server.answers, name
        server.answers += answers
        results[name] = [run.cost_usd, run.unpriced_calls, is_refused(call)]
        server.answers.clear()
json.dump(results, sys.stdout)
