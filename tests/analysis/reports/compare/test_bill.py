"""The split of a change in the total cost, tested from spans through a real store."""

import random
from datetime import UTC, datetime, timedelta

import pytest

from hoptrace_analysis.reports.compare.cost_split import BILL_PARTS, PARTS
from support.literal import ORIGIN_NS
from support.stores import fill
from support.teams import HOUR, call, run_of, spans_of

DAY = 24 * HOUR
PERIODS = "2026-12-01..2026-12-02", "2026-12-02..2026-12-03"
MINI, UNLISTED = "gpt-4.1-mini", "unlisted-model"
BASE = call(1000, 100)  # $0.0028
SHORT = call(200, 10, model=MINI)  # $0.000096


def tool(usd):
    return {"tool_usd": usd}


def reported(usd):
    return call(model=UNLISTED, **{"gen_ai.usage.cost": usd})


def make_run(at, agents, version=None):
    models = {name: [c for c in calls if "model" in c] for name, calls in agents.items()}
    trace = run_of(at, version, **models)
    turns = [span for span in trace.spans if span.name.startswith("invoke_agent")]
    for n, (turn, calls) in enumerate(zip(turns, agents.values(), strict=True)):
        for each in calls:
            if "tool_usd" in each:
                trace.tool(
                    "search", at + n, at + n + 1, turn, {"hoptrace.cost_usd": each["tool_usd"]}
                )
    return trace


# For each agent: its runs and their calls before, the same after, and the one part that changes.
PURE_CHANGES = {
    "nothing": (2, [BASE, SHORT], 2, [BASE, SHORT], {}),
    "more runs": (2, [BASE, SHORT, tool(0.01)], 5, [BASE, SHORT, tool(0.01)], {"runs": 0.038688}),
    "appears": (0, [], 2, [BASE, SHORT, tool(0.01)], {"runs": 0.025792}),
    "vanishes": (2, [BASE, tool(0.01)], 0, [], {"runs": -0.0256}),
    "more calls": (2, [BASE], 2, [BASE] * 3, {"calls": 0.0112}),
    "first calls": (2, [], 2, [BASE], {"calls": 0.0056}),
    "more calls to one model": (1, [BASE, SHORT], 1, [BASE, SHORT, SHORT], {"calls": 0.000096}),
    "an extra call to a new model": (1, [BASE], 1, [BASE, SHORT], {"calls": 0.000096}),
    "prompts": (2, [BASE], 2, [call(1500, 100)], {"prompts": 0.002}),
    "prompts of one model": (1, [BASE, SHORT], 1, [call(2000, 100), SHORT], {"prompts": 0.002}),
    "answers": (2, [BASE], 2, [call(1000, 300)], {"outputs": 0.0032}),
    "cache": (2, [call(1000, 100, cached=800)], 2, [BASE], {"cache": 0.0024}),
    "model": (2, [BASE], 2, [call(1000, 100, model=MINI)], {"model": -0.00448}),
    "model of the long prompts": (
        *(1, [BASE, call(5000, 0)]),
        *(1, [BASE, call(5000, 0, model=MINI)]),
        {"model": -0.008},
    ),
    "two models become one": (1, [BASE, SHORT], 1, [BASE, call(200, 10)], {"model": 0.000384}),
    "price": (
        *(2, [call(1000, 100, **{"gen_ai.usage.cost": 0.0028})]),
        *(2, [call(1000, 100, **{"openai.response.service_tier": "priority"})]),
        {"price": 0.0042},
    ),
    "tools": (2, [BASE, tool(0.01)], 2, [BASE, tool(0.02), tool(0.01)], {"tools": 0.04}),
    "reported": (2, [reported(0.01)], 2, [reported(0.03)], {"other": 0.04}),
    "loses its price": (2, [BASE], 2, [call(model=UNLISTED)], {"unpriced": -0.0056}),
    "an extra unpriced call": (2, [BASE], 2, [BASE, call(model=UNLISTED)], {}),
    "a call that used nothing": (2, [BASE], 2, [BASE, call(0, 0)], {}),
}


@pytest.fixture(scope="module")
def pure_bill(tmp_path_factory):
    traces = [
        make_run(day * DAY + n * 10, {agent: calls})
        for agent, change in PURE_CHANGES.items()
        for day, (runs, calls) in enumerate((change[:2], change[2:4]))
        for n in range(runs)
    ]
    return fill(tmp_path_factory.mktemp("store"), spans_of(traces)).compare(*PERIODS).bill


def parts(row):
    return {name.removesuffix("_usd"): row[name] for name in BILL_PARTS if row[name]}


@pytest.mark.parametrize("agent", PURE_CHANGES)
def test_a_pure_change_lands_wholly_in_its_own_part(pure_bill, agent):
    row = pure_bill.filter(agent=agent).row(0, named=True)
    assert parts(row) == pytest.approx(PURE_CHANGES[agent][-1])


def test_the_other_model_is_named(pure_bill):
    assert pure_bill.filter(agent="model")["models"].to_list() == [
        [{"before": "gpt-4.1", "after": MINI, "change_usd": -0.00448}]
    ]


def test_a_longer_period_has_more_runs_and_says_so(store):
    db = fill(store, spans_of(make_run(n * 6 * HOUR, {"a": [BASE]}) for n in range(16)))
    result = db.compare("2026-12-01..2026-12-02", "2026-12-02..2026-12-05")
    assert parts(result.bill.row(0, named=True)) == {"runs": pytest.approx(8 * 0.0028)}
    assert "The periods differ in length: 24h 00m, then 3d 0h." in result.summary
    assert "differ in length" not in db.compare(*PERIODS).summary
    assert "only a part" not in result.summary
    assert "only a part of the earlier period" in db.compare("2026-12-02..2026-12-05").summary


def test_losing_a_price_is_not_named_as_a_saving(store):
    before = make_run(0, {"a": [call(9000)], "b": [BASE]})
    after = make_run(DAY, {"a": [call(9000, model=UNLISTED)], "b": [BASE, BASE]})
    assert (
        fill(store, spans_of([before, after]))
        .compare(*PERIODS)
        .summary.startswith(
            "The change in the total cost is not fully known: $0.0208, then $0.00560+. "
            "b moved most: +$0.00280, through more calls."
        )
    )


def random_call(rng):
    tokens = rng.choice([0, 50, 3000, 250_000])
    return rng.choice(
        [
            call(tokens, rng.choice([0, 7, 900]), rng.randint(0, tokens), model)
            for model in ("gpt-4.1", MINI, "claude-sonnet-4-5", UNLISTED)
        ]
        + [tool(rng.random()), reported(rng.random()), call(tokens, None), BASE | {"tokens": None}]
    )


@pytest.fixture(scope="module")
def random_db(tmp_path_factory):
    """Thirteen days with different teams, calls and numbers of runs."""
    rng = random.Random(19)
    traces = []
    for day in range(13):
        habits = {name: [random_call(rng) for _ in range(4)] for name in rng.sample("abcdef", 4)}
        for n in range(rng.randint(1, 6)):
            team = rng.sample(sorted(habits), rng.randint(1, 4))
            agents = {name: rng.choices(habits[name], k=rng.randint(0, 4)) for name in team}
            traces.append(make_run(day * DAY + n * 60, agents))
    return fill(tmp_path_factory.mktemp("store"), spans_of(traces))


@pytest.mark.parametrize("day", range(1, 12))
def test_the_parts_add_up_for_each_agent_and_over_all_agents(random_db, day):
    start, middle, end = (f"2026-12-{n:02}" for n in (day, day + 1, day + 2 + day % 2))
    result = random_db.compare((start, middle), (middle, end))
    total, *agents = result.bill.to_dicts()
    before, after = (
        dict(random_db.cost("agent", since=since, until=until).select("agent", "cost_usd").rows())
        for since, until in ((start, middle), (middle, end))
    )

    def exactly(usd):
        return pytest.approx(usd, abs=1e-10)

    changes = {name: (after.get(name) or 0) - (before.get(name) or 0) for name in {*before, *after}}
    for row in (total, *agents):
        change = changes[row["agent"]] if row["agent"] else sum(changes.values())
        assert row["change_usd"] == exactly(change)
        assert sum(row[part] for part in BILL_PARTS) == exactly(change)
        assert sum(each["change_usd"] for each in row["models"]) == exactly(row["model_usd"])
    for part in BILL_PARTS:
        assert sum(row[part] for row in agents) == exactly(total[part])
    per_run = total["after_usd"] / result.runs_after - total["before_usd"] / result.runs_before
    assert sum(result.cost_split[0, part] for part in PARTS) == exactly(per_run)
    reverse = random_db.compare((middle, end), (start, middle)).bill.row(0, named=True)
    assert [-reverse[part] for part in BILL_PARTS] == exactly([total[part] for part in BILL_PARTS])


def test_a_filter_applies_to_periods_versions_and_trends(store):
    def make(n, service):
        calls = [BASE] * (1 if n < 12 or service == "prod" else 5)
        version = str(n // 12 if service == "prod" else n % 2)
        return run_of(n * 2 * HOUR, version, 1, (), {"a": f"a{n // 12}"}, service, a=calls)

    db = fill(store, spans_of(make(n, service) for n in range(24) for service in ("prod", "test")))
    where = {"service": "prod"}
    for cohorts in (PERIODS, ("0", "1"), ("a0", "a1"), ()):
        result = db.compare(*cohorts, where=where)
        assert (result.runs_before, result.runs_after, result.bill[0, "change_usd"]) == (12, 12, 0)
    assert db.compare("0", "1", where="service=test").runs_after == 12
    assert db.trends(where=where).changes.is_empty()
    assert db.trends(where=where).bill[0, "change_usd"] == 0
    assert db.trends(where="service=test").bill[0, "calls_usd"] == pytest.approx(48 * 0.0028)


def test_a_period_that_has_yet_to_end_is_as_long_as_it_has_run(store):
    now = datetime.now(UTC)
    now_s = now.timestamp() - ORIGIN_NS / 1e9
    db = fill(store, spans_of(run_of(now_s - hours * 3600, a=[call()]) for hours in (12, 36, 70)))
    start, middle, end = (now + timedelta(days) for days in (-3, -1, 1))
    summary = db.compare((start, middle), (middle, end)).summary
    assert "The periods differ in length: 2d 0h, then 24h 00m." in summary
