"""`hoptrace check` and `Client.check`: budgets, exit statuses, and errors in a budgets file."""

import json
import re

import pytest

from hoptrace_collector import HoptraceError, connect
from support.processes import REPOSITORY, hoptrace
from support.stores import fill
from support.teams import HOUR, call, run_of, spans_of


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Ten runs over two days. The first fails, and the last is expensive and slow."""
    traces = [
        run_of(
            n * 4 * HOUR,
            seconds=11 if n == 9 else 1,
            fails=["writer"] if n == 0 else [],
            planner=[call()],
            writer=[call(11_000 if n == 9 else 1000)],
        )
        for n in range(10)
    ]
    fill(store := tmp_path_factory.mktemp("store"), spans_of(traces))
    return store


def outcome(db, budgets, **scope):
    return db.check(budgets, **scope).select("agent", "status", "actual").rows()[1:]


@pytest.mark.parametrize(
    ("agent", "budget", "actual"),
    [
        (None, "run_cost_usd", 0.024),
        (None, "mean_run_cost_usd", 0.006),
        (None, "daily_cost_usd", 0.036),
        (None, "p95_s", 13),
        (None, "error_rate", 0.1),
        ("writer", "run_cost_usd", 0.022),
        ("writer", "mean_run_cost_usd", 0.004),
        ("writer", "daily_cost_usd", 0.028),
        ("writer", "p95_s", 6.5),
        ("writer", "error_rate", 0.1),
    ],
)
def test_a_limit_may_be_reached_but_not_exceeded(folder, agent, budget, actual):
    for limit, status in ((actual, "ok"), (actual * 0.999, "breached")):
        budgets = {"agents": {agent: {budget: limit}}} if agent else {budget: limit}
        assert outcome(connect(folder), budgets) == [(agent, status, actual)]


def test_forbidden_findings_wildcard_agents_and_since(folder):
    db = connect(folder)
    assert outcome(db, {"forbidden_findings": ["error", "loop"]}) == [
        (None, "breached", 1),
        (None, "ok", 0),
    ]
    agent_budgets = {"*": {"run_cost_usd": 0.001}, "writer": {"run_cost_usd": 1}}
    assert outcome(db, {"agents": agent_budgets}) == [
        ("writer", "ok", 0.022),
        ("planner", "breached", 0.002),
    ]
    recent = {"since": "2026-12-02", "error_rate": "0%"}
    assert outcome(db, recent) == [(None, "ok", 0)]
    assert outcome(db, recent, since="2026-12-01") == [(None, "breached", 0.1)]


def test_a_daily_budget_covers_the_complete_day(store):
    early = run_of(-1, seconds=4, writer=[call(50_000), call(5000)])  # Across midnight.
    morning = run_of(HOUR, writer=[call(), call(model="our-own")], planner=[call(3000)])
    db = fill(store, spans_of([early, morning, run_of(20 * HOUR, writer=[call()])]))
    agents = {"writer": {"daily_cost_usd": 1}, "planner": {"daily_cost_usd": 0.005}}
    budgets = {"run_cost_usd": 0.002, "daily_cost_usd": 0.01, "agents": agents}
    assert outcome(db, budgets, since="2026-12-01T12:00") == [
        (None, "ok", 0.002),
        (None, "breached", 0.02),
        ("writer", "unknown", 0.014),
        ("planner", "breached", 0.006),
    ]


def test_unpriced_calls_do_not_pass_unless_allowed(store):
    db = fill(store, run_of(0, planner=[call()], writer=[call(model="our-own")]).spans)
    budgets = {"run_cost_usd": 1, "daily_cost_usd": 0.001, "agents": {"*": {"run_cost_usd": 1}}}
    assert outcome(db, budgets) == [
        (None, "unknown", 0.002),
        (None, "breached", 0.002),
        ("planner", "ok", 0.002),
        ("writer", "unknown", None),
    ]
    assert "unknown" not in db.check(budgets | {"allow_unpriced": True})["status"]


@pytest.mark.parametrize(
    ("text", "code", "message"),
    [
        ("run_cost_usd = 1", 0, "10 runs checked: 1 ok"),
        ("run_cost_usd = 0.01\nmin_runs = 11", 1, "1 breached, 1 unknown"),
        ("run_cost_usd = 1\nsince = 2027-01-01", 3, "no runs to check"),
        ("run_cost_usd = 1\nsince = 2027-01-01\nmin_runs = 0", 0, "0 runs checked"),
        ("run_cost = 1", 2, "did you mean 'run_cost_usd'"),
    ],
)
def test_exit_status(folder, tmp_path, text, code, message):
    (tmp_path / "budgets.toml").write_text(text)
    process = hoptrace("check", "--store", folder, cwd=tmp_path, check=False)
    assert (process.returncode, message in process.stdout + process.stderr) == (code, True)


def test_an_empty_store_does_not_pass(tmp_path):
    (tmp_path / "budgets.toml").write_text("[agents.writer]\np95_s = 1", encoding="utf-16")
    process = hoptrace("check", "--format", "json", cwd=tmp_path, check=False)
    assert (process.returncode, [row["status"] for row in json.loads(process.stdout)]) == (
        3,
        ["unknown"],
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "sets no budget"),
        ("since = '7d'", "sets no budget"),
        ("run_cost_usd = $1", "not valid TOML.*line 1"),
        ("run_cost_usd = '1'", "bare number of dollars"),
        ("run_cost_usd = nan", "bare number"),
        ("p95_s = true", "bare number of seconds"),
        ("p95_s = -1", "0 or more"),
        ("error_rate = 5", 'as "5%" or 0.05'),
        ("error_rate = 1", 'as "5%" or 0.05'),
        ("forbidden_findings = 'loop'", "list kinds"),
        ("forbidden_findings = ['loops']", "did you mean 'loop'"),
        ("forbidden_findings = ['schema_drift']", "only a post-mortem"),
        ("hourly_cost_usd = '0x'", "multiple above 0"),
        ("hourly_cost_usd = 'twice'", 'a multiple as "2x"'),
        ("new_problems = '2x'", "number allowed"),
        ("allowed_tools = 'search'", "list names of tools"),
        ("forbidden_tools = []", "list names of tools"),
        ("p95_s = 1\nsince = 'lately'", "is not a time"),
        ("p95_s = 1\nsince = 7", "is not a time"),
        ("p95_s = 1\nallow_unpriced = 'no'", "true or false"),
        ("[agent.writer]\np95_s = 1", "did you mean 'agents'"),
        ("[agents]\np95_s = 1", "agents.p95_s is not a table"),
        ("[agents.writer]", "sets no budget"),
        ("[agents.writer]\np95 = 1", "did you mean 'p95_s'"),
        ("[agents.writer]\nsince = '7d'", "above the first table"),
        ("[agents.team.writer]\np95_s = 1", 'if the name is "team.writer"'),
        ("[agents.writr]\np95_s = 1", "did you mean 'writer'"),
    ],
)
def test_an_error_names_the_file_and_the_fix(folder, tmp_path, text, cause):
    (file := tmp_path / "limits.toml").write_text(text)
    with pytest.raises(HoptraceError, match=f"limits.toml.*{cause}"):
        connect(folder).check(file)


def test_the_documented_file_is_valid(store, tmp_path):
    page = (REPOSITORY / "docs" / "alerts.md").read_text()
    (file := tmp_path / "budgets.toml").write_text(re.search(r"```toml\n(.*?)```", page, re.S)[1])
    db = fill(store, run_of(0, researcher=[call()]).spans)
    assert set(db.check(file, since="2026-12-01")["status"]) == {"ok"}
