"""Reading token counts from the responses of different providers."""

from types import SimpleNamespace

import pytest

import hoptrace


@pytest.mark.parametrize(
    "response",
    [
        {
            "usage": {
                "prompt_tokens": 1000,
                "completion_tokens": 450,
                "prompt_tokens_details": {"cached_tokens": 900},
                "completion_tokens_details": {"reasoning_tokens": 400},
            }
        },
        {
            "usage": {
                "input_tokens": 1000,
                "output_tokens": 450,
                "input_tokens_details": {"cached_tokens": 900},
            }
        },
        SimpleNamespace(
            usage=SimpleNamespace(input_tokens=100, output_tokens=450, cache_read_input_tokens=900)
        ),
        {
            "usage": {
                "prompt_tokens": 1000,
                "completion_tokens": 450,
                "cache_read_input_tokens": 900,
            }
        },
        {"usage": {"inputTokens": 100, "outputTokens": 450, "cacheReadInputTokens": 900}},
        {
            "usageMetadata": {
                "promptTokenCount": 1000,
                "candidatesTokenCount": 50,
                "thoughtsTokenCount": 400,
                "cachedContentTokenCount": 900,
            }
        },
    ],
    ids=["openai chat", "openai responses", "anthropic", "litellm", "bedrock", "gemini"],
)
def test_every_providers_usage_is_normalised(traced, response):
    with hoptrace.llm("gpt-4.1") as call:
        call.record(response)
    usage = traced().runs().select("input_tokens", "cache_read_tokens", "output_tokens", "cost_usd")
    assert usage.row(0) == (1000, 900, 450, pytest.approx((100 * 2 + 900 * 0.5 + 450 * 8) / 1e6))
