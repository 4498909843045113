"""Requests are acknowledged from the journal, and reach the database exactly once."""

import shutil
from contextlib import closing
from unittest.mock import Mock

import pytest

import workload
from hoptrace_collector import connect
from hoptrace_collector.otlp.protobuf import decode
from hoptrace_collector.store import journal
from hoptrace_collector.store.database import Store
from hoptrace_collector.store.file import StoreError
from hoptrace_collector.store.writer import Writer
from support.otlp import one_run


@pytest.fixture
def collector(store):
    store.mkdir()
    with closing(Store(store, has_collector=True)) as opened:
        yield opened


def send(collector, *seeds):
    for seed in seeds:
        body = one_run(seed)[0].SerializeToString()
        collector.add(decode(body).spans, body)


def stored_spans(collector):
    return collector.query("from internal.spans", {}).num_rows


def test_what_a_crash_leaves_is_read_by_the_next_command(collector, store, tmp_path):
    send(collector, 1, 2)
    assert (stored_spans(collector), collector.backlog) == (0, 32)
    (crashed := tmp_path / "crashed").mkdir()
    for file in store.glob("hoptrace.journal-*"):
        shutil.copy(file, crashed)
    Store(crashed).close()
    assert connect(crashed).runs()["spans"].to_list() == [16, 16]
    assert not [*crashed.glob("hoptrace.journal-*"), *crashed.glob("spool/*")]


def test_a_failed_flush_is_repeated(collector, store, monkeypatch):
    send(collector, 1)
    with monkeypatch.context() as patch, pytest.raises(StoreError):
        patch.setattr(Writer, "append_prepared", Mock(side_effect=StoreError("the disk is full")))
        collector.catch_up()
    send(collector, 2)
    collector.catch_up()
    assert (stored_spans(collector), collector.backlog) == (32, 0)
    assert not list(store.glob("hoptrace.journal-*"))


def test_large_and_small_requests_keep_their_order(collector):
    large = next(workload.Workload().requests(32))
    bodies = [each.SerializeToString() for each in (one_run(2)[0], large, one_run(3)[0])]
    for body in bodies:
        collector.add(decode(body).spans, body)
    assert stored_spans(collector) == 0
    collector.catch_up()
    stored = collector.query("select span_id from internal.spans order by seq", {})["span_id"]
    assert stored.to_pylist() == [span.span_id for body in bodies for span in decode(body).spans]


def test_a_resource_counts_once_for_each_span_that_repeats_it(collector):
    request = next(workload.Workload().requests(32))
    request.resource_spans[0].resource.attributes.add(key="a").value.string_value = "a" * 20_000
    body = request.SerializeToString()
    for _ in range(2):
        collector.add(decode(body).spans, body)
    assert stored_spans(collector) == 512


def test_the_journal_does_not_outgrow_its_limit(collector, monkeypatch):
    monkeypatch.setattr(journal, "_MAX_BYTES", 1)
    send(collector, 1, 2, 3)
    assert stored_spans(collector) == 32
