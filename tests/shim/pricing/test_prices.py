"""Which price applies to a call, and errors in prices.toml."""

from datetime import UTC, datetime

import genai_prices
import pytest
from genai_prices.data_snapshot import get_snapshot
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from hoptrace._pricing import price_file, price_list
from hoptrace._pricing.toml_file import SettingsError
from hoptrace_analysis.attribution.pipeline import attribute
from hoptrace_analysis.attribution.prices import price_calls
from support.literal import ORIGIN_NS, Trace

MODELS = [(p.id, m.id) for p in get_snapshot().providers for m in p.models]
SONNET = "anthropic.claude-sonnet-4-5-20250929-v1:0"
ARN = "arn:aws:bedrock:us-east-1"
OPAQUE = f"{ARN}:123:application-inference-profile/a1b2c3"
VERTEX = "projects/acme/locations/us-central1"
tokens = st.sampled_from([0, 1, 900, 128_000, 200_000, 272_001]) | st.integers(0, 600_000)


def priced(model, provider=None, tokens=(1_000_000, 0), at=0, prices_toml="", **more):
    t = Trace()
    attributes = {key.replace("__", "."): value for key, value in more.items()}
    t.chat(at, at + 1, None, tokens, model, {"gen_ai.provider.name": provider} | attributes)
    return attribute(t.spans, price_file.read(prices_toml))[0].calls[0]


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
        ("openai", "azure/gpt-4o", "azure/gpt-4o"),
        (None, "azure_ai/Phi-4", "azure/phi-4"),
        ("az.ai.openai", "gpt-35-turbo", "azure/gpt-3.5-turbo"),
        (None, "openai:gpt-4o", "openai/gpt-4o"),
        (None, "claude-3-5-haiku-latest", "anthropic/claude-3-5-haiku-latest"),
        (None, "gemini-2.5-pro-preview-05-06", "google/gemini-2.5-pro"),
        (None, "gemini-2.0-flash-001", "google/gemini-2.0-flash"),
        (None, "ft:gpt-4o-2024-08-06:acme::9xYz", "openai/ft:gpt-4o"),
        (None, f"us.{SONNET}", f"aws/regional.{SONNET}"),
        ("anthropic", f"global.{SONNET}", f"aws/global.{SONNET}"),
        ("aws.bedrock", SONNET, f"aws/regional.{SONNET}"),
        (None, f"bedrock/converse/eu.{SONNET}", f"aws/regional.{SONNET}"),
        ("aws.bedrock", f"{ARN}::foundation-model/{SONNET}", f"aws/regional.{SONNET}"),
        (None, f"{ARN}:123:inference-profile/global.{SONNET}", f"aws/global.{SONNET}"),
        (None, "us.amazon.nova-pro-v1:0", "aws/amazon.nova-pro-v1:0"),
        ("anthropic", "claude-sonnet-4-5@20250929", "google/claude-sonnet-4-5"),
        (None, "vertex_ai/gemini-2.5-flash", "google/gemini-2.5-flash"),
        ("gcp.gemini", "models/gemini-2.5-flash", "google/gemini-2.5-flash"),
        (
            "gcp.vertex_ai",
            f"{VERTEX}/publishers/google/models/gemini-2.5-pro",
            "google/gemini-2.5-pro",
        ),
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
        ("anthropic", "claude-sonnet-4-5-made-up"),
        (None, "claude-opus-4-10"),
        (None, "gemini-1.5-flash-8b"),
        (None, "acme-gemini-1.5-pro"),
        ("openai", "ft:gpt-4-0613:acme::9xYz"),
        ("azure", "o4-mini-2025-04-16.ft-0a1b"),
        ("aws.bedrock", OPAQUE),
        ("aws.bedrock", f"{ARN}:123:custom-model/amazon.nova-pro-v1:0/a1b2"),
        ("aws.bedrock", "us-gov.anthropic.claude-3-haiku-20240307-v1:0"),
        ("gcp.vertex_ai", f"{VERTEX}/endpoints/42"),
    ],
)
def test_an_unknown_price_is_not_zero_or_a_guess(provider, model):
    assert priced(model, provider).cost_usd is None


def test_no_name_in_the_list_is_taken_for_another_model():
    refused = [
        each.id
        for each in price_list.listings()
        if each.model.is_match(each.model.id.lower())
        and not price_list.find(each.seller.id, each.model.id)
    ]
    assert refused == []


def how(call):
    return call.priced_as, call.priced_by, call.price_source


@pytest.mark.parametrize(
    ("asked", "answered", "matched", "by"),
    [
        ("gpt-4o-mini", "gpt-4.1", "openai/gpt-4.1", "response"),
        ("gpt-4o", None, "openai/gpt-4o", "request"),
        ("gpt-4o", "gpt-4o-2031-01-01", "openai/gpt-4o", "request"),
        ("azure/prod", "gpt-4o-2024-08-06", "azure/gpt-4o", "response"),
        (f"global.{SONNET}", "claude-sonnet-4-5-20250929", f"aws/global.{SONNET}", "request"),
    ],
)
def test_a_call_says_which_name_priced_it(asked, answered, matched, by):
    assert how(priced(asked, gen_ai__response__model=answered)) == (matched, by, "genai-prices")


@pytest.mark.parametrize(
    ("asked", "answered"), [("gpt-4o", "gpt-4o-made-up"), ("ollama/deepseek-r1", "deepseek-r1")]
)
def test_an_unknown_response_model_is_not_priced_as_the_requested_one(asked, answered):
    assert priced(asked, gen_ai__response__model=answered).cost_usd is None


def test_an_alias_overrules_the_response():
    prices_toml = '[aliases]\n"GPT-4o-mini" = "gpt-4o"'
    call = priced("gpt-4o-mini", prices_toml=prices_toml, gen_ai__response__model="gpt-4.1")
    assert (how(call), call.cost_usd) == (("openai/gpt-4o", "alias", "genai-prices"), 2.5)


def test_custom_rates_apply_to_all_of_a_models_names():
    prices_toml = """
        aliases = { "ft:*" = "ours" }
        models.ours = { input = 1, output = 4, cache_read = 0.5, per_call = 0.25 }
        models."gpt-4.1" = { input = 1, output = 1 }
        models."ollama/*" = { input = 0, output = 0 }
    """
    cached = {"gen_ai__usage__cache_read__input_tokens": 500_000}
    call = priced("ft:x", None, (1_000_000, 1_000_000), prices_toml=prices_toml, **cached)
    assert (how(call), call.cost_usd) == (("ours", "alias", "prices.toml"), 5)
    assert (
        priced("ours", prices_toml=prices_toml, gen_ai__response__model="/srv/ours.gguf").cost_usd
        == 1.25
    )
    assert priced("ours", tokens=None, prices_toml=prices_toml).cost_usd is None
    assert priced("openai/gpt-4.1-2025-04-14", prices_toml=prices_toml).cost_usd == 1
    assert (
        priced("gpt-4.1", prices_toml=prices_toml, gen_ai__response__model="gpt-4o").cost_usd == 2.5
    )
    assert priced("qwen3", "ollama", tokens=None, prices_toml=prices_toml).cost_usd == 0


def test_the_most_specific_discount_applies():
    prices_toml = '[discounts]\n"*" = "10%"\nopenai = "50%"\n"gpt-4o-2024-08-06" = "20%"'
    calls = [
        priced(name, prices_toml=prices_toml) for name in ("gpt-4o", "gpt-4.1", "claude-haiku-4-5")
    ]
    assert [call.discount for call in calls] == [0.2, 0.5, 0.1]
    assert [call.cost_usd for call in calls] == pytest.approx([2, 1, 0.9])
    assert priced("azure/gpt-4o", prices_toml='discounts."azure/gpt-4*" = "5%"').discount == 0.05


@pytest.mark.parametrize(
    ("model", "reported", "cost", "source"),
    [("ours", 0.5, 0.5, "emitter"), ("ours", 0, None, None), ("gpt-4.1", 9, 0.002, "genai-prices")],
)
def test_an_emitters_cost_is_the_last_resort(model, reported, cost, source):
    t = Trace()
    t.chat(0, 1, model=model)
    [run] = attribute(t.spans)
    [call] = run.calls
    call.request.reported_cost_usd = reported
    price_calls(run, price_file.read(""))
    assert (call.cost_usd, call.price_source) == (cost, source)


@pytest.mark.parametrize(
    ("text", "line", "expected"),
    [
        ("[tools]\nsearch = \n", 2, "not valid TOML"),
        ('[tools]\n\nsearch = "1', 3, "not valid TOML"),
        ("# ours\n[alias]\n", 2, "did you mean 'aliases'"),
        ("\naliases = 3", 2, "must be a table"),
        ("[models.a]\ninput = 1\noutput = 1\n[models.b]\ninput = 1\nouput = 1", 6, "'output'?"),
        ("[models.a]\r\ninput = 1\r\noutput = -1\r\n", 3, "negative"),
        ('[models]\na = { input = "1", output = 1 }', 2, "must be a number"),
        ("[models]\na = 2", 2, "table of rates"),
        ("\n[models.a]\ninput = 1", 2, "no output rate"),
        ("[models.gpt-4.1]\ninput = 1", 1, "gpt-4.1, a name"),
        ('[aliases]\na = "gpt-4o"\nb = "gpt-4oo"', 3, "did you mean 'gpt-4o'"),
        ('[aliases]\na = "gpt-4o"\nb = [\n"o3",\n]\nc = "o3"', 3, "in quotes"),
        ("[tools]\na = 1\nb = true", 3, "must be a number"),
        ("[tools]\na = nan", 2, "not a possible price"),
        ("[tools]\na = 1\nA = 2", 3, "twice"),
        ("[discounts]\nopenai = 0.8", 2, '"20%"'),
        ('[discounts]\nopnai = "5%"', 2, "did you mean 'openai'"),
    ],
)
def test_an_error_is_one_line_with_its_line_number(text, line, expected):
    with pytest.raises(SettingsError) as caught:
        price_file.read(text)
    [message] = str(caught.value).splitlines()
    assert message.startswith(f"prices.toml, line {line}: ")
    assert expected in message
