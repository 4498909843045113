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


ONE_HOUR = {"cache_creation": 0, "ephemeral_1h_input_tokens": 50_000}
GEMINI_TOOL = {"prompt_token_count": 200, "tool_use_prompt_token_count": 9000}
BEDROCK = {"inputTokens": 100, "outputTokens": 100, "cacheWriteInputTokens": 50_000}
COHERE = {"billed_units": {"input_tokens": 100, "output_tokens": 50}}
INTERACTION = {"total_input_tokens": 100, "total_output_tokens": 50, "total_thought_tokens": 400}
XAI = {"prompt_tokens": 100, "completion_tokens": 50, "total_tokens": 550}


@pytest.mark.parametrize(
    ("model", "response", "tokens", "usd"),
    [
        (
            "claude-haiku-4-5",
            {
                "usage_metadata": {
                    "input_tokens": 50_100,
                    "output_tokens": 100,
                    "input_token_details": ONE_HOUR,
                }
            },
            (50_100, 100),
            0.1006,
        ),
        (
            "claude-haiku-4-5",
            {"usage": BEDROCK | {"cacheDetails": [{"ttl": "1h", "inputTokens": 50_000}]}},
            (50_100, 100),
            0.1006,
        ),
        (
            "gemini-2.5-flash",
            {"usage_metadata": GEMINI_TOOL | {"candidates_token_count": 100}},
            (9200, 100),
            (9200 * 0.3 + 100 * 2.5) / 1e6,
        ),
        ("gemini-2.5-flash", {"usage": INTERACTION | {"total_tokens": 550}}, (100, 450), 0.001155),
        (
            "grok-3",
            {"usage": XAI | {"completion_tokens_details": {"reasoning_tokens": 400}}},
            (100, 450),
            (100 * 3 + 450 * 15) / 1e6,
        ),
        (
            "command-a-03-2025",
            {"usage": COHERE | {"tokens": {"input_tokens": 700, "output_tokens": 60}}},
            (100, 50),
            (100 * 2.5 + 50 * 10) / 1e6,
        ),
    ],
    ids=["langchain", "bedrock", "gemini tools", "gemini interactions", "xai", "cohere"],
)
def test_every_billed_token_is_recorded(traced, model, response, tokens, usd):
    with hoptrace.llm(model) as call:
        call.record(response)
    row = (
        traced().runs().select("input_tokens", "output_tokens", "cost_usd", "unpriced_calls").row(0)
    )
    assert row == (*tokens, pytest.approx(usd), 0)


def test_an_answer_from_langchains_cache_is_no_call(traced):
    usage = {"input_tokens": 10_000, "output_tokens": 1000}
    with hoptrace.run("job") as run:
        for more in ({}, {"total_cost": 0}, {"total_cost": 0}):
            with hoptrace.llm("gpt-4.1") as call:
                call.record(SimpleNamespace(usage_metadata=usage | more))
    assert (
        traced().runs().select("model_calls", "cost_usd").row(0) == (1, run.cost_usd) == (1, 0.028)
    )


def test_counts_given_after_a_response_overrule_it(traced):
    with hoptrace.llm("gpt-4.1") as call:
        call.record({"usage": {"input_tokens": 10, "output_tokens": 5}})
        call.usage(input_tokens=1000)
    assert traced().runs().select("input_tokens", "output_tokens").row(0) == (1000, 5)
