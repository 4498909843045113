"""Merging small span files changes no row, whoever is reading and wherever the job is killed."""

import subprocess
from contextlib import contextmanager

import pytest

from hoptrace_collector import connect
from hoptrace_collector.client.query import lake_caveats, open_query
from hoptrace_collector.lake.job import driver, rewriting
from hoptrace_collector.lake.job.engine import in_process_engine
from hoptrace_collector.lake.snapshots import SpanFile
from hoptrace_collector.lake.storage import Lake
from support import lakes
from support.lakes import attribute, put, put_in_pieces, span_ids, span_ids_in_files
from support.processes import HOPTRACE, hoptrace
from support.stores import fill

OLD = lakes.workload(4) + lakes.conversations(1)
NEW = lakes.conversations(2, seed=3)
SPAN_IDS = "select span_id from spans order by 1"


@pytest.fixture
def lake(tmp_path):
    """A lake with four attributed files, and four new ones that make a merge due."""
    lake = tmp_path / "lake"
    put_in_pieces(lake, OLD, 4)
    attribute(lake)
    put_in_pieces(lake, NEW, 4)
    return lake


def visible_span_ids(lake):
    return connect(lake).sql(SPAN_IDS)["span_id"].to_list()


@pytest.mark.slow
def test_small_files_are_merged_and_not_attributed_again(lake, store):
    assert "4 of 8 files of spans; merged 8 small files" in hoptrace("attribute", lake).stdout
    assert (len(list(lake.glob("spans/*/*"))), lake_caveats(lake)) == (1, [])
    assert span_ids_in_files(lake) == span_ids(OLD + NEW)
    put(lake, [late := lakes.score(OLD[0], 60)])
    lakes.backdate(lake)
    assert attribute(lake).attributed == 1
    assert not list(lake.glob("_standby/*"))
    fill(store, [*OLD, *NEW, late])
    lakes.assert_same_facts(lake, store)


def test_a_reader_follows_its_files_when_they_are_merged(lake):
    lakes.backdate(lake)
    with open_query(lake) as query:
        assert attribute(lake).replaced == 8
        assert query(SPAN_IDS, {})["span_id"].to_list() == span_ids(OLD)


@pytest.mark.slow
def test_a_job_can_be_killed_at_any_step(lake):
    states = lakes.states_if_killed(lake, lambda: attribute(lake))
    assert len(states) > 10
    for state in states:
        assert visible_span_ids(state) in (span_ids(OLD), span_ids(OLD + NEW))
        assert set(span_ids_in_files(state)) == set(span_ids(OLD + NEW))
        attribute(state)
        assert span_ids_in_files(state) == visible_span_ids(state) == span_ids(OLD + NEW)


@pytest.mark.slow
def test_readers_see_each_span_once_while_two_jobs_merge(lake):
    jobs = [subprocess.Popen([*HOPTRACE, "attribute", lake]) for _ in range(2)]
    while any(job.poll() is None for job in jobs):
        assert visible_span_ids(lake) in (span_ids(OLD), span_ids(OLD + NEW))
    assert [job.returncode for job in jobs] == [0, 0]
    assert visible_span_ids(lake) == span_ids(OLD + NEW)


def test_an_overtaken_job_does_not_merge_the_same_files_again(lake):
    @contextmanager
    def overtaken_engine(partitions):
        attribute(lake)
        with in_process_engine(partitions) as engine:
            yield engine

    driver.attribute_lake(Lake(lake), overtaken_engine, 2**25)
    assert span_ids_in_files(lake) == visible_span_ids(lake) == span_ids(OLD + NEW)
    assert len(list(lake.glob("_standby/*"))) == 8


def test_only_small_files_of_one_day_and_of_hoptrace_are_merged():
    def files(day, size, count, stem="{:032x}"):
        names = (f"spans/day={day}/{stem.format(size + n)}.parquet" for n in range(count))
        return dict.fromkeys(names, SpanFile(size, 0, 0))

    due = files("2026-12-01", 1000, 7) | files(
        "2026-12-01", 2000, 1, "20261201T000000Z-0123abcd-{:016x}"
    )
    others = files("2026-12-01", 100_000, 1) | files("2026-12-01", 1000, 8, "theirs-{}")
    others |= files("2026-12-02", 1000, 7) | files("2026-12-03", 2**24, 8)
    assert rewriting.plan_merges(due | others) == [list(due)]
