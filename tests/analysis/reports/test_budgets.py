"""Budgets by the hour, relative to the usual, on tools and on new problems."""

from hoptrace_collector import connect
from support import lakes
from support.literal import Trace
from support.stores import fill
from support.teams import HOUR, call, run_of, spans_of

DAY = 24 * HOUR


def result(db, budgets, **scope):
    [row] = db.check(budgets, **scope).to_dicts()[1:]
    return row


def figures(db, budgets, **scope):
    row = result(db, budgets, **scope)
    return row["status"], row["actual"], row["limit"]


def with_tools(at, **agents):
    t = Trace()
    root = t.root(at, at + 2)
    for name, tools in agents.items():
        turn = t.agent(name, at, at + 1, root)
        for tool in tools:
            t.tool(tool, at, at + 1, turn)
    return t


def test_an_hour_is_any_sixty_minutes(store):
    times = (0, HOUR + 3000, 2 * HOUR + 600, 2 * HOUR + 3000)
    traces = [run_of(at, planner=[call()], writer=[call(4000)]) for at in times]
    db = fill(store, spans_of(traces))
    assert figures(db, {"hourly_cost_usd": 0.02}) == ("ok", 0.02, 0.02)
    row = result(db, {"hourly_cost_usd": 0.019})
    assert (row["status"], row["detail"]) == ("breached", "in the hour to 2026-12-01 02:10 UTC")
    assert row["cause"] == "writer spent $0.0160 on gpt-4.1; planner spent $0.00400 on gpt-4.1"
    writer = {"agents": {"writer": {"hourly_cost_usd": 1}}}
    assert figures(db, writer, since="2026-12-01T02:30") == ("ok", 0.016, 1)


def test_spending_is_compared_with_the_usual_for_its_time_of_day(store):
    """Each noon costs five times as much as other hours. The last hour triples."""
    tokens = [5000 if hour % 24 == 12 else 1000 for hour in range(110)] + [3000]
    db = fill(store, spans_of(run_of(n * HOUR, a=[call(t)]) for n, t in enumerate(tokens)))
    budget = {"hourly_cost_usd": "2x"}
    assert figures(db, budget, since="2026-12-05T14:00") == ("breached", 0.006, 0.004)
    assert result(db, budget, since="2026-12-05", until="2026-12-05T14:00")["status"] == "ok"
    assert figures(db, budget, until="2026-12-01T03:00") == ("unknown", 0.002, None)
    assert figures(db, {"daily_cost_usd": "1.5x"}) == ("ok", 0.056, 0.084)
    assert figures(db, {"daily_cost_usd": "2x"}, until="2026-12-04") == ("unknown", 0.056, None)


def test_runs_are_compared_with_the_week_before(store):
    traces = [run_of(n * HOUR, a=[call()]) for n in range(20)]
    traces += [run_of(2 * DAY, seconds=3, fails=["a"], a=[call(5000)]), run_of(2 * DAY, a=[call()])]
    db = fill(store, spans_of(traces))
    assert figures(db, {"run_cost_usd": "2x"}) == ("breached", 0.01, 0.004)
    assert figures(db, {"run_cost_usd": "2x"}, run=traces[-1].id) == ("ok", 0.002, 0.004)
    assert figures(db, {"mean_run_cost_usd": "3x"}) == ("ok", 0.006, 0.006)
    assert figures(db, {"agents": {"a": {"p95_s": "2x"}}}) == ("breached", 2.9, 2)
    assert figures(db, {"error_rate": "2x"}) == ("breached", 0.5, 0.1)
    assert "a, in 1 run" in result(db, {"error_rate": "2x"})["cause"]
    assert "19 of the 20 runs" in result(db, {"p95_s": "2x"}, since="2026-12-01T19:00")["detail"]


def test_a_usual_cost_that_is_partly_unknown_shows_no_breach(store):
    traces = [run_of(n * HOUR, a=[call(), call(model="our-own")]) for n in range(20)]
    db = fill(store, spans_of([*traces, run_of(2 * DAY, a=[call(5000)])]))
    for name in ("mean_run_cost_usd", "hourly_cost_usd"):
        for more, status in (({}, "unknown"), ({"allow_unpriced": True}, "breached")):
            assert result(db, {name: "2x"} | more, since="2026-12-02")["status"] == status


def test_tools(store):
    db = fill(store, with_tools(0, reader=["search", "git_log", "rm", "rm"], ops=["rm[1]"]).spans)
    row = result(db, {"agents": {"reader": {"allowed_tools": ["search", "git_*"]}}})
    assert (row["status"], row["actual"]) == ("breached", 2)
    assert row["cause"] == "reader called rm (2 calls)"
    assert figures(db, {"allowed_tools": []}) == ("breached", 5, 0)
    assert figures(db, {"forbidden_tools": ["rm[1]", "r?"]}) == ("breached", 1, 0)
    assert figures(db, {"agents": {"ops": {"forbidden_tools": ["rm"]}}}) == ("ok", 0, 0)


def test_a_problem_is_new_only_the_first_time_and_on_a_lake_too(store, tmp_path):
    failures = ((0, "a"), (DAY, "a"), (2 * DAY, "b"))
    spans = spans_of(run_of(at, fails=[name], **{name: [call()]}) for at, name in failures)
    db = fill(store, spans)
    assert figures(db, {"new_problems": 0}, since="2026-12-02", until="2026-12-03") == ("ok", 0, 0)
    row = result(db, {"new_problems": 0}, since="2026-12-02")
    assert (row["status"], row["actual"], row["cause"][:2]) == ("breached", 1, "b:")
    assert figures(db, {"new_problems": 2}) == ("ok", 2, 2)
    lakes.put(lake := tmp_path / "lake", spans)
    lakes.attribute(lake)
    budgets = {"new_problems": 0, "hourly_cost_usd": 0, "daily_cost_usd": "2x", "allowed_tools": []}
    assert connect(lake).check(budgets).rows() == db.check(budgets).rows()
