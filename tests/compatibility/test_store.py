"""A store that a released version wrote still opens, with all of its data."""

import gzip
import time

import polars as pl
import pytest

from hoptrace_analysis.facts.views import VIEWS
from hoptrace_collector import connect
from hoptrace_collector.client.sessions import open_session
from hoptrace_collector.store import database
from hoptrace_collector.store.retention.removal import RemovalRequest
from hoptrace_dashboards.router import PAGES
from support.literal import job
from support.pages import render_page, text
from support.processes import RELEASED, collector, script
from support.stores import assert_balanced, fill


@pytest.fixture
def store(store):
    source = RELEASED / "store_1"
    for packed in source.rglob("*.gz"):
        file = store / packed.relative_to(source).with_suffix("")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(gzip.decompress(packed.read_bytes()))
    return store


def test_format_1(store):
    assert_whole(store)


def test_the_old_facts_serve_every_page_until_they_are_rebuilt(store, monkeypatch, caplog):
    with monkeypatch.context() as patch:
        patch.setattr(database, "_REFRESH_S", 0)
        db = connect(store)
        assert db.sql("select sum(model_calls) from runs").item() == 34
        assert "are from before the upgrade" in caplog.text
        assert "outdated_runs" in db.doctor()["check"]
        for view in VIEWS:
            db.sql(f"from {view}")
        for page in PAGES:
            tree = render_page(store, f"/{page}?since=2020-01-01")
            assert "are from before the upgrade" in text(tree), page
        # Compaction copies tables whose columns are in another order.
        run = fill(store, job()).runs().filter(name="job")["run_id"].item()
        with open_session(store) as session:
            assert session.remove(RemovalRequest(run=run)).runs == 1
        assert db.sql("select sum(model_calls) from runs").item() == 34
    assert "outdated_runs" not in db.doctor()["check"]
    assert_whole(store)


def test_old_facts_give_no_all_clear(store, monkeypatch):
    budgets = {
        "new_problems": 0,
        "forbidden_findings": ["cache_miss"],
        "budgets": [{"where": {"status": "ok"}, "daily_cost_usd": 9}],
    }

    def statuses():
        rows = connect(store).check(budgets).filter(pl.col("budget") != "min_runs")
        return rows["status"].to_list()

    with monkeypatch.context() as patch:
        patch.setattr(database, "_REFRESH_S", 0)
        assert statuses() == ["unknown"] * 3
        for page in ("", "problems"):
            shown = text(render_page(store, f"/{page}?since=all&where=status=error"))
            assert "may have problems not yet found" in shown
            assert "checks found no" not in shown
    assert statuses() == ["ok", "breached", "ok"]


@pytest.mark.slow
def test_a_collector_rebuilds_in_the_background(store):
    with collector(store):
        deadline = time.monotonic() + 60
        while "outdated_runs" in connect(store).doctor()["check"]:
            assert time.monotonic() < deadline
    assert_whole(store)


@pytest.mark.slow
@pytest.mark.parametrize("function", ["_adapt_table", "prepare", "drop_facts", "_run_pass"])
def test_the_upgrade_survives_a_kill(store, tmp_path, function):
    program = f"""
import os, sys, hoptrace_collector

def kill_after_function(frame, event, _):
    if event == "return" and frame.f_code.co_name == {function!r}:
        if "hoptrace_collector" in frame.f_code.co_filename:
            os.kill(os.getpid(), 9)

sys.setprofile(kill_after_function)
hoptrace_collector.connect({str(store)!r}).doctor()
"""
    assert script(tmp_path, program, check=False).returncode == -9
    assert_whole(store)


def assert_whole(store):
    db = connect(store)

    assert db.sql("select count(*) from spans").item() == 208
    totals = (
        "count(*), sum(model_calls), sum(input_tokens), sum(output_tokens), sum(cache_read_tokens)"
    )
    assert db.sql(f"select {totals} from runs").row(0) == (7, 34, 77_793, 9716, 21_120)
    calls = dict(db.agents().select("agent", "model_calls").rows())
    assert (calls["Lead Analyst"], calls["researcher"], calls["supervisor"]) == (2, 9, 3)
    assert ("malformed_payload", "planner") in db.sql("select kind, agent from findings").rows()
    assert db.sql("select name, value, comment from scores").rows() == [
        ("helpful", 0.25, "too short")
    ]
    assert db.sql("select distinct discount from calls where kind = 'model'").item() == 0.1
    assert "refused_requests" in db.doctor()["check"]
    assert_balanced(db)
    assert fill(store, job()).runs().height == 8
