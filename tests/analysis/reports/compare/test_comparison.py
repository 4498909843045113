"""Comparisons and trends, tested from spans through a real store."""

import random
import statistics
from datetime import UTC, datetime, timedelta

import pytest

from hoptrace_analysis.reports.compare import change_text, cohorts, samples
from hoptrace_analysis.reports.compare.cost_split import PARTS
from hoptrace_collector import HoptraceError, connect
from hoptrace_collector.client.query import open_query
from support.stores import fill
from support.teams import HOUR, call, run_of, scored, spans_of

DAY = 24 * HOUR
CACHE_WRITE_TOKENS = "gen_ai.usage.cache_write.input_tokens"
SONNET = "claude-sonnet-4-5"
# The writer's calls in each version. The planner that runs before it never changes.
VERSIONS = {
    "base": [call(1000, 100)],
    "same": [call(1000, 100)],
    "calls": [call(1000, 100)] * 3,
    "prompts": [call(1500, 100)],
    "outputs": [call(1000, 300)],
    "cache": [call(1000, 100, cached=800)],
    "price": [call(1000, 100, model="gpt-4o")],
    "all": [call(3000, 50, cached=1000, model="gpt-4o")] * 2,
    "unpriced": [call(1000, 100, model="unlisted-model")],
    "half unpriced": [call(500, 100), call(500, model="unlisted-model")],
    "costlier and unpriced": [call(9000, 100), call(500, model="unlisted-model")],
    "emitter": [call(1000, 100, model="unlisted-model", **{"gen_ai.usage.cost": 0.01})],
    "reads": [call(1000, 100, cached=900, model=SONNET)],
    "writes": [call(1000, 100, model=SONNET, **{CACHE_WRITE_TOKENS: 900})],
    "cached 4o": [call(1000, 100, cached=800, model="gpt-4o")],
    "idle": [],
}


@pytest.fixture(scope="module")
def db(tmp_path_factory):
    traces = [
        run_of(v * DAY + n * 10, version, planner=[call()], writer=calls)
        for v, (version, calls) in enumerate(VERSIONS.items())
        for n in range(10)
    ]
    return fill(tmp_path_factory.mktemp("store"), spans_of(traces))


def change_row(result, subject, metric="cost_usd"):
    return result.changes.filter(subject=subject, metric=metric).row(0, named=True)


def cost_causes(result, agent):
    [split] = [entry for entry in result.cost_split.to_dicts() if entry["agent"] == agent]
    return {name.removesuffix("_usd"): split[name] for name in PARTS if abs(split[name]) > 1e-13}


def significant_changes(result):
    rows = result.changes.select("subject", "metric", "verdict").rows()
    return {entry for entry in rows if entry[2] in ("worse", "better")}


@pytest.mark.parametrize(
    ("before", "after", "cause", "usd"),
    [
        ("base", "calls", "calls", 2 * 0.0028),
        ("base", "prompts", "prompts", 500 * 2e-6),
        ("base", "outputs", "outputs", 200 * 8e-6),
        ("base", "cache", "cache", -800 * 1.5e-6),
        ("base", "price", "price", 1000 * 0.5e-6 + 100 * 2e-6),
        ("reads", "writes", "cache", 900 * (3.75e-6 - 0.3e-6)),
        ("cache", "cached 4o", "price", 200 * 0.5e-6 + 800 * 0.75e-6 + 100 * 2e-6),
        ("base", "emitter", "price", 0.01 - 0.0028),
        ("idle", "base", "calls", 0.0028),
        ("base", "unpriced", "unpriced", -0.0028),
    ],
)
def test_a_change_with_one_cause_is_attributed_only_to_that_cause(db, before, after, cause, usd):
    result = db.compare(before, after)
    assert cost_causes(result, "writer") == cost_causes(result, None) == {cause: pytest.approx(usd)}
    assert cost_causes(result, "planner") == {}


@pytest.mark.parametrize("before", ["base", "writes", "emitter", "idle"])
def test_causes_agents_and_handoffs_each_add_up_to_the_change(db, before):
    result, reverse = db.compare(before, "all"), db.compare("all", before)
    change = pytest.approx(change_row(result, "run")["change"], abs=1e-12)
    assert sum(cost_causes(result, None).values()) == change
    for level in ("agent", "handoff"):
        assert result.changes.filter(level=level, metric="cost_usd")["change"].sum() == change
    assert cost_causes(reverse, None) == pytest.approx(
        {k: -usd for k, usd in cost_causes(result, None).items()}
    )


def test_costs_with_no_variance(db):
    assert significant_changes(db.compare("base", "same")) == set()
    assert "-$0.00280 per run, since it now costs nothing" in db.compare("base", "idle").summary
    result = db.compare("base", "prompts")
    assert {subject for subject, *_ in significant_changes(result)} == {
        "run",
        "writer",
        "planner → writer (message)",
    }
    assert result.summary.startswith("Cost per run rose 21%, from $0.00480 to $0.00580.")
    assert "writer's, +$0.00100 per run, mostly due to prompt length" in result.summary


@pytest.mark.parametrize("version", ["unpriced", "half unpriced"])
def test_losing_or_gaining_a_price_is_not_reported_as_a_change(db, version):
    for result in (db.compare("base", version), db.compare(version, "base")):
        assert significant_changes(result) == set()
        for subject in ("run", "writer", "planner → writer (message)"):
            assert (
                change_row(result, subject)["verdict"],
                change_row(result, subject)["change"],
            ) == (
                "unpriced",
                None,
            )
        assert "unknown" in result.summary


def test_a_rise_is_reported_even_if_later_calls_are_unpriced(db):
    result = db.compare("base", "costlier and unpriced")
    cost = change_row(result, "run")
    assert (cost["verdict"], cost["low"], cost["high"]) == ("worse", pytest.approx(0.016), None)
    assert "rose at least $0.0160," in result.summary
    assert (cost["relative"], change_text.format_relative(cost)) == (None, "")


def test_one_unpriced_call_among_many_widens_the_interval(store):
    old = [run_of(n * 10, "1", writer=[call(2000)]) for n in range(40)]
    new = [run_of(DAY + n * 10, "2", writer=[call()]) for n in range(39)]
    new.append(run_of(2 * DAY, "2", writer=[call(), call(model="unlisted-model")]))
    cost = change_row(fill(store, spans_of(old + new)).compare(), "writer")
    assert (cost["verdict"], cost["unpriced_after"]) == ("better", 1)
    assert cost["high"] == pytest.approx(-0.002 + 0.004 / 40)


@pytest.fixture(scope="module")
def noisy_store(tmp_path_factory):
    """Three versions that run concurrently. In the last, the writer's prompts are 20% longer."""
    rng = random.Random(3)

    def calls(scale=1):
        return [call(round(1000 * scale * rng.lognormvariate(0, 0.25)))]

    traces = []
    for n in range(600):
        version = "abc"[n % 3]
        team = {"planner": calls(), "writer": calls(1.2 if version == "c" else 1)}
        team |= {"editor": calls()} if rng.random() < 0.3 else {}
        fails = ["planner"] if rng.random() < (0.3 if version == "c" else 0.02) else []
        trace = run_of(n * 60, version, rng.randint(1, 3), fails, **team)
        scored(trace, "helpful", float(rng.random() < 0.8))
        scored(trace, "toxicity", rng.random() / 10 + (version == "c") / 10, "writer")
        traces.append(trace)
    folder = tmp_path_factory.mktemp("store")
    return folder, fill(folder, spans_of(traces))


def test_one_cohort_may_be_batched_and_the_other_not(noisy_store, monkeypatch):
    _, db = noisy_store
    periods = "..2026-12-01T09:00", "2026-12-01T09:00.."
    single = change_row(db.compare(*periods), "writer")
    monkeypatch.setattr(samples, "_MAX_SINGLE_RUNS", 100)
    batched = change_row(db.compare(*periods), "writer")
    assert batched["change"] == pytest.approx(single["change"])
    assert batched["high"] - batched["low"] == pytest.approx(single["high"] - single["low"], 0.15)


def test_runs_with_the_same_start_time_are_spread_over_batches(store, monkeypatch):
    traces = [run_of(0, str(n % 2), writer=[call(1000 + n * 37 % 500)]) for n in range(80)]
    db = fill(store, spans_of(traces))
    single = change_row(db.compare("0", "1"), "writer")
    monkeypatch.setattr(samples, "_MAX_SINGLE_RUNS", 10)
    batched = change_row(db.compare("0", "1"), "writer")
    assert batched["high"] - batched["low"] == pytest.approx(single["high"] - single["low"], 0.3)


def test_a_planted_regression_is_found_and_nothing_else(noisy_store):
    _, db = noisy_store
    unchanged = db.compare("a", "b")
    assert significant_changes(unchanged) == set()
    assert (
        f"the change may be {change_text.format_interval(change_row(unchanged, 'run'))}."
        in unchanged.summary
    )
    result = db.compare()
    assert (result.before, result.after, result.runs_before) == ("version b", "version c", 200)
    assert {
        entry
        for entry in significant_changes(result)
        if entry[0] in ("planner", "writer", "editor")
    } == {
        ("writer", "cost_usd", "worse"),
        ("writer", "score", "worse"),
        ("planner", "error_rate", "worse"),
    }
    cost = change_row(result, "writer")
    assert cost["low"] < 0.2 * cost["before"] < cost["high"]
    assert cost_causes(result, "writer") == {"prompts": pytest.approx(cost["change"])}


@pytest.mark.parametrize(("max_single_runs", "tolerance"), [(4096, 1e-9), (10, 0.3)])
def test_mean_and_variance_are_per_run_with_or_without_batches(
    noisy_store, monkeypatch, max_single_runs, tolerance
):
    folder, db = noisy_store
    monkeypatch.setattr(samples, "_MAX_SINGLE_RUNS", max_single_runs)
    monkeypatch.setattr(samples, "_BATCHES", 64)
    costs = db.sql("""
        select sum(t.cost_usd) from runs r join turns t using (run_id)
        where r.version = 'c' and agent = 'editor' group by run_id
    """).to_series()
    with open_query(folder) as query:
        measures = samples.measure_cohorts(
            query, cohorts.choose_cohorts(query, "b", "c", None, None, None), (200, 200)
        )
    [measure] = [m for m in measures if (m.subject, m.metric) == ({"agent": "editor"}, "cost_usd")]
    assert measure.after.mean == pytest.approx(statistics.mean(costs))
    assert measure.after.variance == pytest.approx(statistics.variance(costs), rel=tolerance)


@pytest.mark.parametrize("runs", [1, 3])
def test_a_few_runs_show_the_change_but_give_no_verdict(store, runs):
    traces = [
        run_of(n * 10, str(n % 2), writer=[call(1000 + n % 2 * 1000)]) for n in range(2 * runs)
    ]
    result = fill(store, spans_of(traces)).compare()
    assert (change_row(result, "run")["change"], set(result.changes["verdict"])) == (
        0.002,
        {"too few runs"},
    )
    assert connect(store).trends().after is None


def test_comparing_agent_versions(store):
    def make_run(n, version):
        versions = {"planner": "1", "writer": version}
        return run_of(
            n * 10, None, versions=versions, planner=[call()], writer=[call(1000 * int(version))]
        )

    traces = [make_run(n, "12"[n % 2]) for n in range(24)]
    both = make_run(30, "1")
    both.agent("writer", 301, 302, both.spans[0], {"gen_ai.agent.version": "2"})
    db = fill(store, spans_of([*traces, both, run_of(35, planner=[call()])]))
    for result in (db.compare(), db.compare("1", "2"), db.compare("2"), db.compare(agent="writer")):
        assert (result.after, result.runs_before, result.runs_after) == (
            "version 2 of writer",
            12,
            12,
        )
        assert (
            change_row(result, "writer")["relative"],
            change_row(result, "writer")["verdict"],
        ) == (1, "worse")
    with pytest.raises(HoptraceError, match="no turn of 'planner' has an earlier version"):
        db.compare(agent="planner")


def test_a_version_is_compared_within_its_service_and_excludes_other_runs(store):
    history = [("api", "9"), ("cron", "0.1"), ("api", "10"), ("api", None), ("api", "10")]
    traces = [run_of(n * 10, v, service=s, writer=[call()]) for n, (s, v) in enumerate(history)]
    result = fill(store, spans_of(traces)).compare()
    assert (result.before, result.after, result.runs_after) == ("version 9", "version 10", 2)


def test_comparing_periods(store):
    traces = [run_of(n * 12 * HOUR, writer=[call(2000 if n >= 36 else 1000)]) for n in range(50)]
    db = fill(store, spans_of(traces))
    day = lambda n: datetime(2026, 12, 1, tzinfo=UTC) + timedelta(days=n)  # noqa: E731
    for result in (
        db.compare(),
        db.compare("2026-12-12..2026-12-19", "2026-12-19.."),
        db.compare((day(18), day(25))),
        db.compare(since=day(18), until=day(25)),
    ):
        assert (result.runs_before, result.runs_after, change_row(result, "run")["relative"]) == (
            14,
            14,
            1,
        )
    early = db.compare(until=day(2))
    assert (early.runs_before, early.runs_after) == (2, 2)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("base", "bass"), "no run or agent has the version 'bass'; the versions are idle, "),
        (("base", "base"), "before and after are both"),
        (("base",), "an earlier version"),
        (("7d",), "as in 7d.."),
        (("base", "7d.."), "cannot be compared with a period"),
        (("2026-12-01..2026-12-05", "2026-12-04.."), "overlap"),
        (("2026-12-05..2026-12-01",), "ends before it starts"),
        (("..2026-12-01", "2026-12-01.."), "no runs match 'up to 2026-12-01"),
        (("..2026-12-05",), "needs a start"),
        (("soon..",), "is not a time"),
    ],
)
def test_invalid_comparisons_raise_errors(db, arguments, cause):
    with pytest.raises(HoptraceError, match=cause):
        db.compare(*arguments)


def test_trends(store):
    def make_run(n):
        is_late = n >= 20
        team = {"planner": [call()], "writer": [call(3000 if is_late else 1000)]}
        team["in-house"] = [call(model="unlisted-model")]
        trace = run_of(
            n * HOUR, None, 2 if is_late else 1, ["writer"] if n % 10 == 0 else [], **team
        )
        return scored(scored(trace, "clear", 0.9, "planner"), "clear", 0.2 + n % 2 * 0.6, "writer")

    db = fill(store, spans_of(map(make_run, range(40))))
    result = db.trends()
    slower = {(name, "time_s", "worse") for name in ("planner", "writer", "in-house")}
    assert significant_changes(result) == slower | {("writer", "cost_usd", "worse")}
    assert result.unpriced_agents == ["in-house"]
    assert result.scores.select("agent", "mean", "low").rows() == [
        ("writer", 0.5, 20),
        ("planner", 0.9, 0),
    ]
    assert result.handoffs.rows() == [("planner", "writer", "message", 40, 4, 0.1, 40, 4)]
    assert db.trends(until="2026-12-01T20:00").changes.is_empty()
