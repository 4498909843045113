"""A lake's readers get a complete result or a clear error, and cannot change the lake."""

import shutil
from contextlib import contextmanager

import pyarrow.parquet as pq
import pytest

from hoptrace_analysis.attribution import pipeline
from hoptrace_collector import HoptraceError, connect
from hoptrace_collector.client.query import lake_caveats, open_query
from hoptrace_collector.lake import snapshots
from hoptrace_collector.lake.job import driver, tasks
from hoptrace_collector.lake.job.engine import in_process_engine
from hoptrace_collector.lake.storage import Lake
from hoptrace_collector.sync.export import export_store
from support import lakes
from support.lakes import attribute, backdate, contents, put
from support.processes import REPOSITORY, hoptrace, report
from support.stores import fill

SPANS = lakes.workload(3)
FIRST, SECOND, THIRD = SPANS[:16], SPANS[16:32], SPANS[32:]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    lake = tmp_path_factory.mktemp("original")
    put(lake, FIRST)
    attribute(lake)
    return lake


@pytest.fixture
def lake(original, tmp_path):
    """A lake with one attributed run."""
    return shutil.copytree(original, tmp_path / "lake")


def test_a_lake_with_no_facts_says_so(tmp_path):
    Lake(tmp_path).create()
    assert connect(tmp_path).runs().is_empty()
    put(tmp_path, FIRST)
    with pytest.raises(HoptraceError, match=f"no figures yet; run `hoptrace attribute {tmp_path}`"):
        connect(tmp_path).agents()


@pytest.mark.slow
def test_spans_newer_than_the_facts_are_left_out_and_reported(lake):
    put(lake, SECOND)
    result = hoptrace("sql", "select count(*) as n from spans", "--format", "csv", "--store", lake)
    assert result.stdout.split() == ["n", "16"]
    assert "leave out 1 file of spans not yet attributed, from 2026-12-01 on" in result.stderr
    assert "attributed 1 of 2 files" in hoptrace("attribute", lake).stdout
    assert (len(report("runs", "--store", lake)), lake_caveats(lake)) == (2, [])


def test_new_prices_are_reported_and_then_applied_to_every_run(lake, store):
    for folder in (lake, store):
        folder.mkdir(exist_ok=True)
        (folder / "prices.toml").write_text(lakes.PRICES, encoding="utf-16")
    assert "before its prices.toml changed" in lake_caveats(lake)[0]
    list_price_cost = connect(lake).runs()["cost_usd"].item()
    attribute(lake)
    assert connect(lake).runs()["cost_usd"].item() == fill(store, FIRST).runs()["cost_usd"].item()
    assert connect(lake).runs()["cost_usd"].item() < list_price_cost


def test_facts_from_another_analysis_are_rejected_and_then_rebuilt(lake, monkeypatch):
    monkeypatch.setattr(pipeline, "VERSION", pipeline.VERSION + 1)
    with pytest.raises(HoptraceError, match="another version of hoptrace attributed the lake"):
        connect(lake).runs()
    assert attribute(lake).attributed == 1
    assert connect(lake).runs().height == 1


def test_a_newer_format_is_rejected_and_left_unchanged(lake, store):
    (lake / "hoptrace-lake.json").write_text('{"format": 2}')
    before = contents(lake)
    fill(store, SECOND)
    for operation in (
        connect(lake).runs,
        lambda: attribute(lake),
        lambda: export_store(store, lake),
    ):
        with pytest.raises(HoptraceError, match="is in format 2"):
            operation()
    assert "is in format 2" in hoptrace("import", lake, "--store", store, check=False).stderr
    assert contents(lake) == before


def test_a_lake_is_read_only(lake):
    before, db = contents(lake), connect(lake)
    with pytest.raises(HoptraceError, match="read-only"):
        db.score("helpful", 1, run_id=FIRST[0].trace_id)
    for sql in (
        "drop view runs",
        "select 1; select 2",
        f"copy runs to '{lake}/out.csv'",
        f"from read_text('{lake}/hoptrace-lake.json')",
        f"from '{lake}/spans/*/*.parquet'",
        "set enable_external_access = true",
        "select current_setting('temp_directory')",
    ):
        with pytest.raises(HoptraceError):
            db.sql(sql)
    recording = REPOSITORY / "tests/recordings/crewai_openinference"
    assert "read-only" in hoptrace("import", recording, "--store", lake, check=False).stderr
    assert contents(lake) == before


def test_queries_have_the_stores_limits(lake, monkeypatch):
    monkeypatch.setenv("HOPTRACE_QUERY_ROWS", "10")
    with pytest.raises(HoptraceError, match="over 10 rows"):
        connect(lake).sql("from spans")
    monkeypatch.setenv("HOPTRACE_QUERY_SECONDS", "0.2")
    with pytest.raises(HoptraceError, match="was stopped"):
        connect(lake).sql("select sum(hash(range, span_id)) from spans, range(100000000000)")


def test_a_reader_keeps_its_snapshot_while_a_job_commits(lake):
    backdate(lake)
    with open_query(lake) as query:
        put(lake, SECOND)
        attribute(lake)
        assert [query(f"from {view}", {}).height for view in ("runs", "spans")] == [1, 16]
    assert connect(lake).runs().height == 2


def test_a_job_that_dies_changes_nothing_and_its_files_are_deleted_later(lake, monkeypatch):
    put(lake, SECOND)
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(snapshots, "commit", lambda *_: exit(1))
        attribute(lake)
    assert connect(lake).runs().height == 1
    attribute(lake)
    (lake / "facts" / ".DS_Store").touch()
    backdate(lake)
    attribute(lake)
    assert Lake(lake).files("facts").keys() == snapshots.read_latest(Lake(lake)).fact_files()
    assert (len(Lake(lake).files("snapshots")), connect(lake).runs().height) == (1, 2)


def test_tasks_that_run_twice_count_once(lake, store, monkeypatch):
    derive = tasks.derive_part

    def twice(*arguments):
        *leading, packets = arguments
        packets = list(packets)
        list(derive(*leading, iter(packets)))
        return derive(*leading, iter(packets))

    monkeypatch.setattr(tasks, "derive_part", twice)
    put(lake, SECOND)
    attribute(lake)
    fill(store, FIRST + SECOND)
    lakes.assert_same_facts(lake, store)


def test_a_slow_job_does_not_undo_one_that_overtook_it(lake, store):
    @contextmanager
    def overtaken_engine(partitions):
        put(lake, THIRD)
        attribute(lake)
        with in_process_engine(partitions) as engine:
            yield engine

    put(lake, SECOND)
    driver.attribute_lake(Lake(lake), overtaken_engine, 2**25)
    fill(store, SPANS)
    lakes.assert_same_facts(lake, store)


@pytest.mark.parametrize("pattern", ["snapshots/*", "facts/*/runs/*"])
def test_damaged_facts_are_an_error_until_they_are_rebuilt(lake, pattern):
    [path] = lake.glob(pattern)
    path.write_bytes(b"")
    with pytest.raises(HoptraceError, match="hoptrace attribute"):
        connect(lake).runs()
    attribute(lake)
    assert connect(lake).runs().height == 1


def corrupt_column(path, column):
    """Flip a bit in a column's last byte, leaving the file's size and footer unchanged."""
    metadata = pq.read_metadata(path)
    chunk = metadata.row_group(0).column(metadata.schema.names.index(column))
    start = chunk.dictionary_page_offset or chunk.data_page_offset
    content = bytearray(path.read_bytes())
    content[start + chunk.total_compressed_size - 1] ^= 1
    path.write_bytes(content)


def test_a_changed_bit_in_the_spans_is_noticed(lake):
    [path] = lake.glob("spans/*/*")
    corrupt_column(path, "end_ns")
    with pytest.raises(HoptraceError, match=r"checksum.*restore it"):
        connect(lake).postmortem()


def test_a_job_names_the_file_of_facts_that_it_cannot_read(lake):
    [path] = lake.glob("facts/*/runs/*")
    path.write_bytes(b"PAR1" + b"\xff" * 200 + path.read_bytes()[204:])
    put(lake, SECOND)
    with pytest.raises(HoptraceError, match=f"{path.name}.*delete it"):
        attribute(lake)
