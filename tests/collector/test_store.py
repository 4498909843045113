from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import duckdb
import pytest

from hoptrace_analysis import attribution
from hoptrace_collector import HoptraceError, connect
from support.literal import Trace
from support.processes import report
from support.stores import fill


def job(at=0, trace_id=None):
    t = Trace()
    t.id = trace_id or t.id
    t.chat(at + 1, at + 2, t.agent("a", at, at + 3, t.root(at, at + 3)))
    return t.spans


def tamper(store, statement):
    with duckdb.connect(store / "hoptrace.duckdb") as db:
        db.execute(statement)


def test_a_late_parent_repairs_its_run(store):
    root, *rest = job(1)
    assert fill(store, rest).runs().select("status", "cost_usd").rows() == [("incomplete", 0.002)]
    assert fill(store, [root]).runs().select("status", "repairs").rows() == [("ok", [])]


def test_a_new_analysis_rebuilds_the_facts(store, monkeypatch):
    before = fill(store, job()).agents()
    tamper(store, "update internal.turns set cost_usd = 99")
    assert connect(store).agents()["cost_usd"].item() == 99
    monkeypatch.setattr(attribution, "VERSION", attribution.VERSION + 1)
    assert connect(store).agents().equals(before)


def test_a_newer_format_is_refused_and_left_alone(store):
    fill(store, job())
    tamper(store, "update internal.format set version = 99")
    before = (store / "hoptrace.duckdb").read_bytes()
    with pytest.raises(HoptraceError, match=r"format 99.*upgrade"):
        connect(store).runs()
    assert (store / "hoptrace.duckdb").read_bytes() == before


def test_readers_and_writers_wait_their_turn(store):
    fill(store, job())
    with ThreadPoolExecutor(6) as pool:
        commands = [pool.submit(report, "runs", "--store", store) for _ in range(3)]
        writers = [pool.submit(fill, store, job(at)) for at in range(1, 6)]
        assert all(each.result() for each in commands + writers)
    assert connect(store).runs().height == 6


def test_reading_does_not_make_a_store(store):
    assert connect(store).agents().is_empty()
    assert not store.exists()


def test_runs_are_selected_by_their_start(store):
    db = fill(store, job(0) + job(86_400) + job(2 * 86_400))
    second_day = datetime(2026, 12, 2, tzinfo=UTC)
    assert db.runs(since="2026-12-02", until="2026-12-03T00:00Z")["started_at"].item() == second_day
    assert db.agents(since=second_day)["turns"].item() == 2
    assert db.handoffs(until="2026-12-02T01:00+01:00")["count"].item() == 1
    assert db.runs(since=datetime.now(UTC) - second_day + timedelta(hours=1)).height == 2
    with pytest.raises(HoptraceError, match="is not a time"):
        db.runs(since="last week")


def test_a_prefix_must_be_unique(store):
    db = fill(store, job(0, "ab" + "1" * 30) + job(9, "ac" + "1" * 30))
    assert db.postmortem("AB").run_id.startswith("ab")
    assert db.postmortem().run_id.startswith("ac")
    with pytest.raises(HoptraceError, match="fits several runs"):
        db.postmortem("a")
    with pytest.raises(HoptraceError, match="no run has an id"):
        db.postmortem("%")


@pytest.mark.parametrize(
    "statement",
    [
        "delete from internal.spans",
        "drop view runs",
        "select 1; delete from internal.spans",
        "explain analyze delete from internal.spans",
        "copy runs to '{file}'",
        "select * from read_text('{file}')",
        "set enable_external_access = true",
    ],
)
def test_sql_only_reads_the_store(store, tmp_path, statement):
    file = tmp_path / "private.txt"
    file.write_text("private")
    db = fill(store, job())
    with pytest.raises(HoptraceError):
        db.sql(statement.format(file=file))
    assert (db.sql("from spans").height, db.runs().height, file.read_text()) == (3, 1, "private")


def test_sql_gives_plain_types(store):
    row = connect(store).sql("select sum(1) n, 1.5 n, interval 90 second wait").row(0)
    assert (row, type(row[0])) == ((1, 1.5, timedelta(seconds=90)), int)
