import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta

import duckdb
import psutil
import pytest

import workload
from hoptrace_analysis import dialects
from hoptrace_analysis.attribution import pipeline
from hoptrace_collector import HoptraceError, connect
from hoptrace_collector.otlp.protobuf import decode
from hoptrace_collector.store.database import Store
from hoptrace_collector.store.derive import trace_index, workers
from support.literal import Trace, job
from support.processes import report
from support.stores import fill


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
    monkeypatch.setattr(pipeline, "VERSION", pipeline.VERSION + 1)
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


@pytest.mark.parametrize("stage", ["reading", "books"])
def test_a_run_that_breaks_the_analysis_is_set_aside_until_it_is_mended(store, monkeypatch, stage):
    bad, late = job(5), Trace()
    late.agent("b", 9, 10, links=[bad[0]])
    module, name = (dialects, "read") if stage == "reading" else (pipeline, "charge_handoffs")
    real = getattr(module, name)

    def faulty(given):
        if bad[0].trace_id in (getattr(given, "trace_id", None), getattr(given, "id", None)):
            raise ZeroDivisionError("a bug")
        return real(given)

    with monkeypatch.context() as broken:
        broken.setattr(module, name, faulty)
        db = fill(store, job(0) + bad + job(20), late.spans + job(30))
        assert db.runs()["cost_usd"].to_list() == [0.002] * 3
        [found] = db.doctor().to_dicts()
        assert (found["check"], found["count"], found["run_id"]) == (
            "set_aside",
            4,
            bad[0].trace_id,
        )
        assert found["examples"] == ["ZeroDivisionError: a bug"]
        assert db.sql("select sum(spans) from losses").item() == 4
    monkeypatch.setattr(pipeline, "VERSION", pipeline.VERSION + 1)
    assert (db.runs().height, db.doctor().height) == (4, 0)


def test_old_traces_are_found_among_recent_ones(store, monkeypatch):
    monkeypatch.setattr(trace_index, "_RECENT_SEQS", 2)
    monkeypatch.setattr(trace_index, "_GAP_SEQS", 1)
    jobs = [job(10 * n) for n in range(4)]
    db = fill(store, *(spans[1:] for spans in jobs), [spans[0] for spans in jobs])
    assert db.runs().select("status", "spans").rows() == [("ok", 3)] * 4


def test_workers_give_the_same_facts_even_if_one_is_killed(store, tmp_path):
    spans = [
        s for r in workload.Workload().requests(96) for s in decode(r.SerializeToString()).spans
    ]
    store.mkdir()
    with closing(Store(store)) as opened:
        before = set(psutil.Process().children())
        opened.expect_load()
        for part in (spans[:700], spans[500:1100], spans[1100:]):
            opened.add(part)
            opened.catch_up()
            for worker in list(set(psutil.Process().children()) - before)[:1]:
                worker.kill()
    alone = fill(tmp_path / "alone", spans)
    assert connect(store).runs().equals(alone.runs())
    assert connect(store).sql("from spans").height == len(spans)


@pytest.mark.skipif(os.cpu_count() == 1, reason="one core has no workers")
@pytest.mark.slow
def test_a_run_that_keeps_killing_its_worker_is_set_aside(store, monkeypatch):
    jobs = [job(10 * n) for n in range(3)]
    fatal = jobs[1][0].trace_id
    crash = (
        "import os; from hoptrace_analysis import attribution as a; real = a.charge; "
        f"a.charge = lambda run: os._exit(9) if run.id == {fatal!r} else real(run); _serve()"
    )
    monkeypatch.setattr(workers, "_PROGRAM", workers._PROGRAM.replace("_serve()", crash))
    monkeypatch.setattr(workers, "_WORTH_SHARING", 1)
    store.mkdir()
    with closing(Store(store)) as opened:
        opened.expect_load()
        opened.add([span for spans in jobs for span in spans])
        opened.catch_up()
    assert connect(store).runs().height == 2
    assert connect(store).doctor().select("check", "count", "run_id").rows() == [
        ("set_aside", 3, fatal)
    ]


def test_calls_outside_agents_keep_their_handoff_once_a_message_crosses_runs(store):
    sender, receiver = Trace(), Trace()
    send = sender.send(1, sender.agent("a", 0, 2))
    receiver.receive(3, 4, receiver.agent("b", 3, 5), send)
    lone = Trace()
    lone.chat(6, 7, lone.root(6, 7))
    db = fill(store, [*sender.spans, *receiver.spans, *lone.spans])
    assert db.handoffs().filter(receiver="(none)")["cost_usd"].to_list() == [0.002]


def test_a_span_that_cannot_be_stored_costs_other_senders_nothing(store):
    lots = [job(n * 10) for n in range(64)]
    for spans in lots[::8]:
        spans[0].attributes["odd"] = object()
    store.mkdir()
    with closing(Store(store)) as opened, ThreadPoolExecutor(16) as senders:
        sent = [senders.submit(opened.add, spans) for spans in lots]
        assert [n for n, each in enumerate(sent) if each.exception()] == list(range(0, 64, 8))
    assert connect(store).runs()["spans"].to_list() == [3] * 56
