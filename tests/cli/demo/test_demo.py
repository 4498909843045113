"""The demo, and the commands that need its weeks of history to show anything."""

import csv
import io
import json
import time
from collections import Counter

import pytest

from hoptrace_analysis.findings import KINDS
from hoptrace_cli.demo import history
from hoptrace_collector import connect
from support.literal import Trace
from support.processes import hoptrace, report
from support.stores import assert_balanced, fill

HOUR_NS = 3600 * 10**9


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """Run the demo beside a default store that has a real run, so that it uses a separate store."""
    folder = tmp_path_factory.mktemp("demo")
    trace = Trace()
    trace.agent("real", 0, 1)
    real = fill(folder / ".hoptrace", trace.spans)
    process = hoptrace("demo", "--no-ui", cwd=folder)
    assert (real.runs().height, process.stderr) == (1, "")
    return folder / ".hoptrace-demo", process.stdout


def test_the_output_is_short_and_includes_a_postmortem(demo):
    store, shown = demo
    assert all(text in shown for text in ("--store .hoptrace-demo", "simulated", "Critical path"))
    assert len(shown.splitlines()) < 120
    assert connect(store).postmortem().verdict.startswith("Likely cause: analyst's write")


def test_the_history_has_data_for_every_report(demo):
    db = connect(demo[0])
    assert_balanced(db)
    runs = db.runs()
    assert all(json.loads(tags)["simulated"] == "true" for tags in runs["tags"])
    assert (runs["started_at"].max() - runs["started_at"].min()).days >= 26
    assert set(runs["status"]) == {"ok", "error"}
    assert db.sql("select count(*) from spans where started_at > now()").item() == 0
    assert db.agents().filter(turns=0).height + 5 == db.agents().height
    assert db.handoffs()["pending"].sum() == 3
    assert db.sql("select count(distinct kind) from findings where wasted_usd > 0").item() >= 3
    assert set(db.scores()["agent"]) == {None, "researcher", "writer"}
    assert db.doctor().is_empty()
    worst = db.scores().filter(agent="researcher")["worst_run_id"].item()
    assert "unfilled template" in db.postmortem(worst).verdict


def test_only_the_new_versions_researcher_misses_the_cache(demo):
    store, shown = demo
    misses = "from findings join runs using (run_id) where kind = 'cache_miss'"
    found = connect(store).sql(f"select distinct version, agent {misses}").rows()
    assert found == [("1.5", "researcher")]
    assert "at the start of the system prompt" in " ".join(shown.split())


def test_only_the_planted_wrong_answers_are_found(demo):
    db = connect(demo[0])
    kinds = {name for name, kind in KINDS.items() if kind.is_wrong_answer} | {"invalid_tool_call"}
    found = db.sql("select kind, agent, status from findings join runs using (run_id)").rows()
    assert Counter(row for row in found if row[0] in kinds) == {
        ("unsourced_claim", "analyst", "ok"): 3,
        ("ignored_failure", "researcher", "ok"): 3,
    }


def test_the_swapped_figure_is_traced_from_a_comment_and_by_the_suggested_command(demo):
    db = connect(demo[0])
    change = "began with analyst's model, which changed it: 13.8 percent became 31.8 percent"
    for run_id in db.sql("select run_id from findings where kind = 'unsourced_claim'")["run_id"]:
        assert change in db.postmortem(run_id).verdict
    assert 'hoptrace why "31.8 percent"' in demo[1]
    assert change in db.why("31.8 percent").summary


def test_compare_explains_the_planted_regression(demo):
    comparison = report("compare", "--store", demo[0])
    worse = {
        (r["subject"], r["metric"])
        for r in comparison["changes"]
        if r["level"] == "agent" and r["verdict"] == "worse"
    }
    assert worse == {("researcher", m) for m in ("cost_usd", "time_s", "score")} | {
        ("writer", "cost_usd")
    }
    _, researcher, writer, *_ = comparison["cost_split"]
    assert min(researcher[part] for part in ("cache_usd", "prompts_usd", "calls_usd")) > 0.003
    # It runs a little less often, because more runs fail before its turn.
    assert writer["price_usd"] == pytest.approx(writer["change_usd"], rel=0.15)
    assert comparison["summary"] in demo[1]


@pytest.mark.parametrize(
    ("command", "in_table", "in_csv"),
    [
        ("compare", "Change in cost per run, by cause", "cache_usd"),
        ("trends", "Handoffs that fail most often", "error_rate"),
        ("scores", "grounded", "worst_run_id"),
    ],
)
def test_tables_and_csv(demo, command, in_table, in_csv):
    shown = hoptrace(command, "--store", demo[0]).stdout
    assert all(text in shown for text in (in_table, "researcher", "simulated"))
    rows = csv.DictReader(
        io.StringIO(hoptrace(command, "--store", demo[0], "--format", "csv").stdout)
    )
    assert any(row[in_csv] for row in rows)


@pytest.mark.parametrize("command", [["compare"], ["trends"], ["scores"], ["whatif", "gpt-4o"]])
def test_an_empty_store_gives_a_hint(tmp_path, command):
    process = hoptrace(*command, cwd=tmp_path)
    [hint] = process.stderr.splitlines()
    assert (process.stdout, "hoptrace demo" in hint) == ("", True)


def test_generating_the_history_again_updates_times_and_adds_no_runs(store, monkeypatch):
    monkeypatch.setattr(history, "RUNS", 40)
    now = time.time_ns()
    figures = ["run_id", "duration_s", "cost_usd", "spans", "status"]
    first = fill(store, history.generate_spans(now - 80 * HOUR_NS)).runs()
    second = fill(store, history.generate_spans(now)).runs()
    assert second.select(figures).equals(first.select(figures))
    assert (second["started_at"] > first["started_at"]).all()


def test_the_history_has_a_daily_rhythm():
    roots = (span for span in history.generate_spans(time.time_ns()) if span.parent_span_id is None)
    hours = Counter(span.start_ns // HOUR_NS % 24 // 6 for span in roots)
    assert hours[2] > 3 * hours[0] > 0
