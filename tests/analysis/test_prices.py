from datetime import UTC, datetime

import genai_prices
import pytest
from genai_prices.data_snapshot import get_snapshot
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from support.literal import ORIGIN_NS, Trace, run_of

MODELS = [(p.id, m.id) for p in get_snapshot().providers for m in p.models]
tokens = st.sampled_from([0, 1, 900, 128_000, 200_000, 272_001]) | st.integers(0, 600_000)


def priced(model, provider=None, tokens=(1_000_000, 0), at=0, **more):
    t = Trace()
    attributes = {key.replace("__", "."): value for key, value in more.items()}
    t.chat(at, at + 1, None, tokens, model, {"gen_ai.provider.name": provider} | attributes)
    return run_of(t).calls[0]


def seconds_to(*date):
    return datetime(*date, tzinfo=UTC).timestamp() - ORIGIN_NS / 1e9


@settings(max_examples=1500)
@given(st.sampled_from(MODELS), st.tuples(*[tokens] * 6), st.integers(-700 * 24, 24))
def test_costs_equal_the_librarys_own(listing, counts, hours):
    provider, model = listing
    fresh, read, written, written_1h, plain, reasoning = counts
    usage = genai_prices.Usage(
        input_tokens=fresh + read + written + written_1h,
        cache_read_tokens=read,
        cache_write_tokens=written + written_1h,
        cache_write_1h_tokens=written_1h,
        output_tokens=plain + reasoning,
        output_reasoning_tokens=reasoning,
    )
    call = priced(
        model,
        provider,
        (usage.input_tokens, usage.output_tokens),
        hours * 3600,
        gen_ai__usage__cache_read__input_tokens=read,
        gen_ai__usage__cache_write__input_tokens=written + written_1h,
        hoptrace__usage__cache_write_1h__input_tokens=written_1h,
        gen_ai__usage__reasoning__output_tokens=reasoning,
    )
    assume(call.cost_usd is not None)
    when = datetime.fromtimestamp(call.step.start / 1e9, UTC)
    own = genai_prices.calc_price(usage, model, provider_id=provider, genai_request_timestamp=when)
    assert call.cost_usd == pytest.approx(float(own.total_price), rel=1e-12, abs=1e-12)


def test_a_call_is_priced_at_its_own_date():
    assert priced("o3", at=seconds_to(2025, 5, 1)).cost_usd == pytest.approx(10)
    assert priced("o3", at=seconds_to(2025, 7, 1)).cost_usd == pytest.approx(2)


def test_the_model_that_answered_is_billed():
    call = priced("gpt-4o-mini", gen_ai__response__model="gpt-4.1-2025-04-14")
    assert (call.priced_as, call.cost_usd) == ("openai/gpt-4.1", pytest.approx(2))


def test_a_service_tier_has_its_own_rates():
    flex = priced("o3", openai__response__service_tier="flex")
    assert flex.cost_usd == pytest.approx(priced("o3").cost_usd / 2)


@pytest.mark.parametrize(
    ("provider", "model", "matched"),
    [
        (None, "openai/gpt-4o", "openai/gpt-4o"),
        ("openai", "claude-haiku-4-5", "anthropic/claude-haiku-4-5"),
        ("strands-agents", "gpt-4.1", "openai/gpt-4.1"),
        ("gcp.gen_ai", "gemini-2.5-flash", "google/gemini-2.5-flash"),
        ("azure.ai.openai", "gpt-4o", "azure/gpt-4o"),
    ],
)
def test_names_as_emitters_write_them(provider, model, matched):
    assert priced(model, provider).priced_as == matched


@pytest.mark.parametrize(
    ("provider", "model"),
    [
        (None, "our-own-model"),
        ("ollama", "gpt-oss-20b"),
        (None, "ollama/deepseek-r1"),
        ("groq", "gpt-4o"),
        ("github-copilot", "gpt-4o"),
    ],
)
def test_an_unknown_price_is_not_zero_or_a_guess(provider, model):
    assert priced(model, provider).cost_usd is None
