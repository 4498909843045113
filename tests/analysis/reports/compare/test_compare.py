"""Comparisons, from spans through a real store."""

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
WRITTEN = "gen_ai.usage.cache_write.input_tokens"
SONNET = "claude-sonnet-4-5"
# What the writer does in each version. A planner before it never changes.
VERSIONS = {
    "base": [call(1000, 100)],
    "same": [call(1000, 100)],
    "calls": [call(1000, 100)] * 3,
    "prompts": [call(1500, 100)],
    "outputs": [call(1000, 300)],
    "cache": [call(1000, 100, cached=800)],
    "price": [call(1000, 100, model="gpt-4o")],
    "all": [call(3000, 50, cached=1000, model="gpt-4o")] * 2,
    "unpriced": [call(1000, 100, model="our-own")],
    "half unpriced": [call(500, 100), call(500, model="our-own")],
    "dearer and unpriced": [call(9000, 100), call(500, model="our-own")],
    "emitter": [call(1000, 100, model="our-own", **{"gen_ai.usage.cost": 0.01})],
    "reads": [call(1000, 100, cached=900, model=SONNET)],
    "writes": [call(1000, 100, model=SONNET, **{WRITTEN: 900})],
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


def row(found, subject, metric="cost_usd"):
    return found.changes.filter(subject=subject, metric=metric).row(0, named=True)


def parts(found, agent):
    [split] = [each for each in found.cost_split.to_dicts() if each["agent"] == agent]
    return {name.removesuffix("_usd"): split[name] for name in PARTS if abs(split[name]) > 1e-13}


def clear(found):
    rows = found.changes.select("subject", "metric", "verdict").rows()
    return {each for each in rows if each[2] in ("worse", "better")}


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
def test_a_change_with_one_cause_is_booked_to_it_alone(db, before, after, cause, usd):
    found = db.compare(before, after)
    assert parts(found, "writer") == parts(found, None) == {cause: pytest.approx(usd)}
    assert parts(found, "planner") == {}


@pytest.mark.parametrize("before", ["base", "writes", "emitter", "idle"])
def test_the_parts_and_the_agents_and_the_handoffs_add_up(db, before):
    found, back = db.compare(before, "all"), db.compare("all", before)
    change = pytest.approx(row(found, "run")["change"], abs=1e-12)
    assert sum(parts(found, None).values()) == change
    for level in ("agent", "handoff"):
        assert found.changes.filter(level=level, metric="cost_usd")["change"].sum() == change
    assert parts(back, None) == pytest.approx({k: -usd for k, usd in parts(found, None).items()})


def test_constant_costs(db):
    assert clear(db.compare("base", "same")) == set()
    assert "-$0.00280 a run, since it now costs nothing" in db.compare("base", "idle").summary
    found = db.compare("base", "prompts")
    assert {subject for subject, *_ in clear(found)} == {
        "run",
        "writer",
        "planner → writer (message)",
    }
    assert found.summary.startswith("Cost per run rose 21%, from $0.00480 to $0.00580.")
    assert "writer's, +$0.00100 a run, mostly through prompt length" in found.summary


@pytest.mark.parametrize("version", ["unpriced", "half unpriced"])
def test_unpriced_calls_are_no_saving_and_pricing_them_is_no_rise(db, version):
    for found in (db.compare("base", version), db.compare(version, "base")):
        assert clear(found) == set()
        for subject in ("run", "writer", "planner → writer (message)"):
            assert (row(found, subject)["verdict"], row(found, subject)["change"]) == (
                "unpriced",
                None,
            )
        assert "unknown" in found.summary


def test_a_rise_is_a_rise_whatever_is_unpriced_after_it(db):
    found = db.compare("base", "dearer and unpriced")
    cost = row(found, "run")
    assert (cost["verdict"], cost["low"], cost["high"]) == ("worse", pytest.approx(0.016), None)
    assert "rose at least" in found.summary


def test_one_unpriced_call_among_many_widens_the_interval(store):
    old = [run_of(n * 10, "1", writer=[call(2000)]) for n in range(40)]
    new = [run_of(DAY + n * 10, "2", writer=[call()]) for n in range(39)]
    new.append(run_of(2 * DAY, "2", writer=[call(), call(model="our-own")]))
    cost = row(fill(store, spans_of(old + new)).compare(), "writer")
    assert (cost["verdict"], cost["unpriced_after"]) == ("better", 1)
    assert cost["high"] == pytest.approx(-0.002 + 0.004 / 40)


@pytest.fixture(scope="module")
def noisy(tmp_path_factory):
    """Versions that run side by side. In the last, the writer's prompts are a fifth longer."""
    draw = random.Random(3)

    def calls(scale=1):
        return [call(round(1000 * scale * draw.lognormvariate(0, 0.25)))]

    traces = []
    for n in range(600):
        version = "abc"[n % 3]
        team = {"planner": calls(), "writer": calls(1.2 if version == "c" else 1)}
        team |= {"editor": calls()} if draw.random() < 0.3 else {}
        fails = ["planner"] if draw.random() < (0.3 if version == "c" else 0.02) else []
        t = run_of(n * 60, version, draw.randint(1, 3), fails, **team)
        scored(t, "helpful", float(draw.random() < 0.8))
        scored(t, "toxicity", draw.random() / 10 + (version == "c") / 10, "writer")
        traces.append(t)
    folder = tmp_path_factory.mktemp("store")
    return folder, fill(folder, spans_of(traces))


def test_one_side_may_be_in_batches_and_the_other_not(noisy, monkeypatch):
    _, db = noisy
    periods = "..2026-12-01T09:00", "2026-12-01T09:00.."
    single = row(db.compare(*periods), "writer")
    monkeypatch.setattr(samples, "_MAX_SINGLE_RUNS", 100)
    batched = row(db.compare(*periods), "writer")
    assert batched["change"] == pytest.approx(single["change"])
    assert batched["high"] - batched["low"] == pytest.approx(single["high"] - single["low"], 0.15)


def test_runs_that_start_at_one_instant_are_not_one_batch(store, monkeypatch):
    traces = [run_of(0, str(n % 2), writer=[call(1000 + n * 37 % 500)]) for n in range(80)]
    db = fill(store, spans_of(traces))
    single = row(db.compare("0", "1"), "writer")
    monkeypatch.setattr(samples, "_MAX_SINGLE_RUNS", 10)
    batched = row(db.compare("0", "1"), "writer")
    assert batched["high"] - batched["low"] == pytest.approx(single["high"] - single["low"], 0.3)


def test_a_planted_regression_is_found_and_nothing_else(noisy):
    _, db = noisy
    equal = db.compare("a", "b")
    assert clear(equal) == set()
    assert f"the change may be {change_text.interval(row(equal, 'run'))}." in equal.summary
    found = db.compare()
    assert (found.before, found.after, found.runs_before) == ("version b", "version c", 200)
    assert {each for each in clear(found) if each[0] in ("planner", "writer", "editor")} == {
        ("writer", "cost_usd", "worse"),
        ("writer", "score", "worse"),
        ("planner", "error_rate", "worse"),
    }
    cost = row(found, "writer")
    assert cost["low"] < 0.2 * cost["before"] < cost["high"]
    assert parts(found, "writer") == {"prompts": pytest.approx(cost["change"])}


@pytest.mark.parametrize(("most_single", "tolerance"), [(4096, 1e-9), (10, 0.3)])
def test_the_run_is_the_unit_singly_or_in_batches(noisy, monkeypatch, most_single, tolerance):
    folder, db = noisy
    monkeypatch.setattr(samples, "_MAX_SINGLE_RUNS", most_single)
    monkeypatch.setattr(samples, "_BATCHES", 64)
    costs = db.sql("""
        select coalesce(sum(t.cost_usd) filter (agent = 'editor'), 0)
        from runs r join turns t using (run_id) where r.version = 'c' group by run_id
    """).to_series()
    with open_query(folder) as query:
        measures = samples.measures(
            query, cohorts.choose_cohorts(query, "b", "c", None, None, None), (200, 200)
        )
    [found] = [m for m in measures if (m.subject, m.metric) == ({"agent": "editor"}, "cost_usd")]
    assert found.after.mean == pytest.approx(statistics.mean(costs))
    assert found.after.variance == pytest.approx(statistics.variance(costs), rel=tolerance)


@pytest.mark.parametrize("runs", [1, 3])
def test_a_few_runs_show_the_change_but_give_no_verdict(store, runs):
    traces = [
        run_of(n * 10, str(n % 2), writer=[call(1000 + n % 2 * 1000)]) for n in range(2 * runs)
    ]
    found = fill(store, spans_of(traces)).compare()
    assert (row(found, "run")["change"], set(found.changes["verdict"])) == (0.002, {"too few runs"})
    assert connect(store).trends().after is None


def test_the_versions_of_an_agent(store):
    def one(n, version):
        versions = {"planner": "1", "writer": version}
        return run_of(
            n * 10, None, versions=versions, planner=[call()], writer=[call(1000 * int(version))]
        )

    traces = [one(n, "12"[n % 2]) for n in range(24)]
    both = one(30, "1")
    both.agent("writer", 301, 302, both.spans[0], {"gen_ai.agent.version": "2"})
    db = fill(store, spans_of([*traces, both, run_of(35, planner=[call()])]))
    for found in (db.compare(), db.compare("1", "2"), db.compare("2"), db.compare(agent="writer")):
        assert (found.after, found.runs_before, found.runs_after) == ("version 2 of writer", 12, 12)
        assert (row(found, "writer")["relative"], row(found, "writer")["verdict"]) == (1, "worse")
    with pytest.raises(HoptraceError, match="no turn of 'planner' has an earlier version"):
        db.compare(agent="planner")


def test_a_version_is_set_against_its_own_services_and_only_its_own_runs_count(store):
    history = [("api", "9"), ("cron", "0.1"), ("api", "10"), ("api", None), ("api", "10")]
    traces = [run_of(n * 10, v, service=s, writer=[call()]) for n, (s, v) in enumerate(history)]
    found = fill(store, spans_of(traces)).compare()
    assert (found.before, found.after, found.runs_after) == ("version 9", "version 10", 2)


def test_periods(store):
    traces = [run_of(n * 12 * HOUR, writer=[call(2000 if n >= 36 else 1000)]) for n in range(50)]
    db = fill(store, spans_of(traces))
    day = lambda n: datetime(2026, 12, 1, tzinfo=UTC) + timedelta(days=n)  # noqa: E731
    for found in (
        db.compare(),
        db.compare("2026-12-12..2026-12-19", "2026-12-19.."),
        db.compare((day(18), day(25))),
        db.compare(since=day(18), until=day(25)),
    ):
        assert (found.runs_before, found.runs_after, row(found, "run")["relative"]) == (14, 14, 1)
    early = db.compare(until=day(2))
    assert (early.runs_before, early.runs_after) == (2, 2)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("base", "bass"), "no run or agent has the version 'bass'; the versions are idle, "),
        (("base", "base"), "both sides"),
        (("base",), "an earlier version"),
        (("7d",), "as in 7d.."),
        (("base", "7d.."), "cannot be compared with a period"),
        (("2026-12-01..2026-12-05", "2026-12-04.."), "overlap"),
        (("2026-12-05..2026-12-01",), "ends before it starts"),
        (("..2026-12-01", "2026-12-01.."), r"one side has no runs \(up to 2026-12-01"),
        (("..2026-12-05",), "needs a start"),
        (("soon..",), "is not a time"),
    ],
)
def test_what_cannot_be_compared(db, arguments, cause):
    with pytest.raises(HoptraceError, match=cause):
        db.compare(*arguments)


def test_trends(store):
    def one(n):
        is_late = n >= 20
        team = {"planner": [call()], "writer": [call(3000 if is_late else 1000)]}
        team["own"] = [call(model="our-own")]
        t = run_of(n * HOUR, None, 2 if is_late else 1, ["writer"] if n % 10 == 0 else [], **team)
        return scored(scored(t, "clear", 0.9, "planner"), "clear", 0.2 + n % 2 * 0.6, "writer")

    db = fill(store, spans_of(map(one, range(40))))
    found = db.trends()
    slower = {(name, "time_s", "worse") for name in ("planner", "writer", "own")}
    assert clear(found) == slower | {("writer", "cost_usd", "worse")}
    assert found.unpriced_agents == ["own"]
    assert found.scores.select("agent", "mean", "low").rows() == [
        ("writer", 0.5, 20),
        ("planner", 0.9, 0),
    ]
    assert found.handoffs.rows() == [("planner", "writer", "message", 40, 4, 0.1)]
    assert db.trends(until="2026-12-01T20:00").changes.is_empty()
