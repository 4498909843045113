"""`hoptrace whatif` and `Client.whatif`: the cost with another model."""

import pytest

from hoptrace_collector import HoptraceError, connect
from support.processes import collector, hoptrace
from support.stores import fill
from support.teams import HOUR, call, run_of, spans_of

CACHE_WRITE_TOKENS = "gen_ai.usage.cache_write.input_tokens"
PRICES = """
[models]
ours = { input = 1, output = 2 }
[aliases]
prod = "gpt-4o"
[discounts]
"openai/gpt-4o" = "50%"
"""


def team(model):
    """Two calls under the long-context threshold (but over it together), and one call over it."""
    calls = [
        call(150_000, 500, 100_000),
        call(150_000, 500, **{CACHE_WRITE_TOKENS: 9000}),
        call(250_000, 900),
    ]
    writer = [fields | {"model": model} for fields in calls]
    return spans_of(run_of(n * 10, planner=[call()], writer=writer) for n in range(3))


@pytest.mark.parametrize(
    "model", ["claude-sonnet-4-5", "gemini-2.5-pro", "gpt-4.1", "ours", "prod"]
)
def test_the_estimate_equals_the_cost_of_really_using_the_model(tmp_path, model):
    for name in "ab":
        (tmp_path / name).mkdir()
        (tmp_path / name / "prices.toml").write_text(PRICES)
    db, other = fill(tmp_path / "a", team("gpt-4.1")), fill(tmp_path / "b", team(model))
    actual, expected = (
        client.agents().filter(agent="writer")["cost_usd"].item() for client in (db, other)
    )
    [row] = db.whatif(model, agent="writer").to_dicts()
    assert (row["model_calls"], row["assumes"]) == (9, "same tokens")
    assert (row["cost_usd"], row["whatif_cost_usd"], row["change_usd"]) == pytest.approx(
        (actual, expected, expected - actual)
    )


@pytest.mark.parametrize("model", ["o3", "deepseek-chat", "gemini-2.5-pro"])
def test_each_call_has_the_price_of_its_own_date_hour_and_size(tmp_path, model):
    def history(used_model):
        calls = [
            call(input_tokens, 500, 100, used_model) for input_tokens in (1000, 200_000, 200_001)
        ]
        starts = [-day * 24 * HOUR + hour * HOUR for day in (600, 300, 0) for hour in (3, 12, 20)]
        return spans_of(run_of(at, writer=calls) for at in starts)

    expected = fill(tmp_path / "a", history(model)).runs()["cost_usd"]
    assert expected.n_unique() > 1 or model == "gemini-2.5-pro"
    quoted = fill(tmp_path / "b", history("gpt-4.1")).whatif(model)["whatif_cost_usd"]
    assert quoted.item() == pytest.approx(expected.sum(), abs=1e-10)


def test_custom_prices_apply_through_a_collector(store):
    fill(store, run_of(0, writer=[call(1000, 500)]).spans)
    (store / "prices.toml").write_text(PRICES)
    with collector(store) as server:
        assert connect(server.url).whatif("ours")["whatif_cost_usd"].item() == 0.002


def test_unknown_costs_stay_unknown_and_unknown_names_are_errors(store):
    writer = [call(), call(model="our-own"), {"tokens": None, "model": "gpt-4o"}]
    db = fill(store, run_of(0, planner=[call(5000)], writer=writer).spans)
    figures = ("model", "cost_usd", "whatif_cost_usd", "change_usd", "whatif_unpriced_calls")
    assert db.whatif("gpt-4o", agent="writer").select(figures).rows() == [
        ("gpt-4.1", 0.002, 0.0025, 0.0005, 0),
        ("gpt-4o", None, None, None, 1),
        ("our-own", None, 0.0025, None, 0),
    ]
    shown = hoptrace("whatif", "gpt-4o", "--agent", "writer", "--store", store).stdout
    assert "the cost would be $0.0150+, not $0.0120+" in shown
    assert "same tokens" in shown
    for model, agent, cause in [
        ("gpt-4o-mni", None, "did you mean 'gpt-4o-mini'"),
        ("claude-sonnet-4-5-made-up-by-me", None, "no price is known"),
        ("", None, "no price is known"),
        ("gpt-4o", "Writer", "did you mean 'writer'"),
    ]:
        with pytest.raises(HoptraceError, match=cause):
            db.whatif(model, agent=agent)
