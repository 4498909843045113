"""The store keeps its facts correct through late spans, upgrades, concurrency and failures."""

import os
import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta

import duckdb
import psutil
import pytest

import workload
from hoptrace_analysis import dialects, time_limit
from hoptrace_analysis.attribution import pipeline
from hoptrace_collector import HoptraceError, connect
from hoptrace_collector.otlp.protobuf import decode
from hoptrace_collector.store import rows
from hoptrace_collector.store.database import Store
from hoptrace_collector.store.derive import deriver, passes, trace_index, workers
from support.literal import Trace, job
from support.processes import report
from support.stores import assert_same_facts, fill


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


def test_a_newer_format_is_rejected_and_left_unchanged(store):
    fill(store, job())
    tamper(store, "update internal.format set version = 99")
    before = (store / "hoptrace.duckdb").read_bytes()
    with pytest.raises(HoptraceError, match=r"format 99.*upgrade"):
        connect(store).runs()
    assert (store / "hoptrace.duckdb").read_bytes() == before


@pytest.mark.slow
def test_readers_and_writers_wait_their_turn(store):
    fill(store, job())
    with ThreadPoolExecutor(6) as pool:
        commands = [pool.submit(report, "runs", "--store", store) for _ in range(3)]
        writers = [pool.submit(fill, store, job(at)) for at in range(1, 6)]
        assert all(future.result() for future in commands + writers)
    assert connect(store).runs().height == 6


def test_reading_does_not_create_a_store(store):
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
    with pytest.raises(HoptraceError, match="matches several runs"):
        db.postmortem("a")
    with pytest.raises(HoptraceError, match="no run has an id"):
        db.postmortem("%")


@pytest.mark.parametrize("stage", ["reading", "attribution"])
def test_a_run_that_breaks_the_analysis_is_quarantined_until_that_is_fixed(
    store, monkeypatch, stage
):
    bad, late = job(5), Trace()
    late.agent("b", 9, 10, links=[bad[0]])
    module, name = (dialects, "read") if stage == "reading" else (pipeline, "charge_handoffs")
    real = getattr(module, name)

    def faulty(argument):
        if bad[0].trace_id in (getattr(argument, "trace_id", None), getattr(argument, "id", None)):
            raise ZeroDivisionError("a bug")
        return real(argument)

    with monkeypatch.context() as patch:
        patch.setattr(module, name, faulty)
        db = fill(store, job(0) + bad + job(20), late.spans + job(30))
        assert db.runs()["cost_usd"].to_list() == [0.002] * 3
        [problem] = db.doctor().to_dicts()
        assert (problem["check"], problem["count"], problem["run_id"]) == (
            "set_aside",
            4,
            bad[0].trace_id,
        )
        assert problem["examples"] == ["ZeroDivisionError: a bug"]
        assert db.sql("select sum(spans) from losses").item() == 4
    monkeypatch.setattr(pipeline, "VERSION", pipeline.VERSION + 1)
    assert (db.runs().height, db.doctor().height) == (4, 0)


def test_a_run_whose_analysis_hangs_is_quarantined(store, monkeypatch):
    bad, real = job(5), pipeline.charge_handoffs

    def hanging(run):
        while run.id == bad[0].trace_id:
            time.sleep(0.01)
        real(run)

    fill(store, job(0))  # The price list takes a while to load.
    monkeypatch.setattr(pipeline, "charge_handoffs", hanging)
    monkeypatch.setattr(time_limit, "BASE_S", 1)
    db = fill(store, bad + job(20))
    assert db.runs().height == 2
    assert "did not finish in time" in db.doctor()["examples"][0][0]


def test_a_damaged_store_says_how_to_restore_it(store):
    fill(store, job())
    with (store / "hoptrace.duckdb").open("r+b") as file:
        file.seek(4096)
        file.write(b"damage" * 2000)
    with pytest.raises(HoptraceError, match=r"is damaged.*backup.*hoptrace import LAKE"):
        connect(store).runs()


@pytest.mark.parametrize("is_interrupted", [False, True])
def test_a_backlog_of_mixed_traces_is_attributed_trace_by_trace(store, monkeypatch, is_interrupted):
    def count(table):
        read.append(len(table))
        if is_interrupted and len(read) == 6:
            raise KeyboardInterrupt
        return real(table)

    [request] = workload.Workload().requests(32)
    spans = decode(request.SerializeToString()).spans
    read, real = [], rows.to_spans
    monkeypatch.setattr(passes, "PASS_SPANS", 48)
    monkeypatch.setattr(deriver, "_MIXED_TRACES", 4)
    monkeypatch.setattr(rows, "to_spans", count)
    with suppress(KeyboardInterrupt):
        fill(store, random.Random(1).sample(spans + spans[:20], len(spans) + 20))
    with closing(Store(store)) as reopened:
        reopened.catch_up()
        assert_same_facts(reopened, spans)
        assert reopened.query("from spans", {}).num_rows == len(spans)
    assert sum(read) < 2 * len(spans)


def test_old_traces_are_found_among_recent_ones(store, monkeypatch):
    monkeypatch.setattr(trace_index, "_RECENT_SEQS", 2)
    monkeypatch.setattr(trace_index, "_CLUSTER_GAP_SEQS", 1)
    jobs = [job(10 * n) for n in range(4)]
    db = fill(store, *(spans[1:] for spans in jobs), [spans[0] for spans in jobs])
    assert db.runs().select("status", "spans").rows() == [("ok", 3)] * 4


@pytest.mark.slow
def test_workers_give_the_same_facts_even_if_one_is_killed(store, tmp_path):
    spans = [
        s for r in workload.Workload().requests(96) for s in decode(r.SerializeToString()).spans
    ]
    store.mkdir()
    with closing(Store(store)) as open_store:
        before = set(psutil.Process().children())
        open_store.start_workers()
        for part in (spans[:700], spans[500:1100], spans[1100:]):
            open_store.add(part)
            open_store.catch_up()
            for worker in list(set(psutil.Process().children()) - before)[:1]:
                worker.kill()
    without_workers = fill(tmp_path / "alone", spans)
    assert connect(store).runs().equals(without_workers.runs())
    assert connect(store).sql("from spans").height == len(spans)


@pytest.mark.skipif(os.cpu_count() == 1, reason="one core has no workers")
@pytest.mark.slow
def test_a_run_that_keeps_killing_its_worker_is_quarantined(store, monkeypatch):
    jobs = [job(10 * n) for n in range(3)]
    fatal_trace_id = jobs[1][0].trace_id
    crash = (
        "import os; from hoptrace_analysis.attribution import pipeline; "
        "real = pipeline.charge_handoffs; pipeline.charge_handoffs = "
        f"lambda run: os._exit(9) if run.id == {fatal_trace_id!r} else real(run); _worker_main()"
    )
    monkeypatch.setattr(workers, "_PROGRAM", workers._PROGRAM.replace("_worker_main()", crash))
    monkeypatch.setattr(workers, "_MIN_ROWS_FOR_WORKERS", 1)
    store.mkdir()
    with closing(Store(store)) as open_store:
        open_store.start_workers()
        open_store.add([span for spans in jobs for span in spans])
        open_store.catch_up()
    assert connect(store).runs().height == 2
    assert connect(store).doctor().select("check", "count", "run_id").rows() == [
        ("set_aside", 3, fatal_trace_id)
    ]


def test_calls_outside_agents_keep_their_handoff_once_a_message_crosses_runs(store):
    sender, receiver = Trace(), Trace()
    send = sender.send(1, sender.agent("a", 0, 2))
    receiver.receive(3, 4, receiver.agent("b", 3, 5), send)
    standalone = Trace()
    standalone.chat(6, 7, standalone.root(6, 7))
    db = fill(store, [*sender.spans, *receiver.spans, *standalone.spans])
    assert db.handoffs().filter(receiver="(none)")["cost_usd"].to_list() == [0.002]


def test_a_span_that_cannot_be_stored_does_not_affect_other_senders(store):
    batches = [job(n * 10) for n in range(64)]
    for spans in batches[::8]:
        spans[0].attributes["odd"] = object()
    store.mkdir()
    with closing(Store(store)) as open_store, ThreadPoolExecutor(16) as senders:
        futures = [senders.submit(open_store.add, spans) for spans in batches]
        assert [n for n, future in enumerate(futures) if future.exception()] == list(
            range(0, 64, 8)
        )
    assert connect(store).runs()["spans"].to_list() == [3] * 56
