"""Export and restore lose nothing, whatever happens to the store, the lake or the process."""

import dataclasses
import pkgutil
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import duckdb
import polars as pl
import pyarrow as pa
import pytest

from hoptrace_collector import HoptraceError, connect
from hoptrace_collector.client.sessions import open_session
from hoptrace_collector.lake import span_files
from hoptrace_collector.lake.storage import Lake
from hoptrace_collector.store import rows
from hoptrace_collector.store.retention.removal import RemovalRequest
from hoptrace_collector.store.watermarks import exported_through
from hoptrace_collector.sync import export
from hoptrace_collector.sync.export import export_continuously, export_store
from support import lakes
from support.processes import collector, hoptrace
from support.stores import fill

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def spans():
    return lakes.workload(6)


def run_export(store, lake):
    return export_store(store, str(lake))


def lake_span_ids(lake):
    """Return the lake's span ids, including duplicates, as plain DuckDB reads them."""
    found = duckdb.sql(f"select span_id from '{lake}/spans/*/*.parquet'").fetchall()
    return sorted(span_id for (span_id,) in found)


def span_ids(spans):
    return sorted(span.span_id for span in spans)


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_only_new_spans_are_exported_and_the_watermark_follows(store, lake, spans):
    fill(store, spans[:40])
    assert exported_through(store) is None
    assert [run_export(store, lake).spans, run_export(store, lake).spans] == [40, 0]
    fill(store, spans[40:])
    assert exported_through(store) == 40
    assert run_export(store, lake).spans == 56
    assert (lake_span_ids(lake), exported_through(store)) == (span_ids(spans), 96)


def test_polars_reads_the_daily_partitions(store, lake):
    fill(store, lakes.related_traces())
    run_export(store, lake)
    found = pl.read_parquet(lake / "spans", hive_partitioning=True)
    assert found.columns == [*span_files.SCHEMA.names, "day"]
    assert found["day"].n_unique() == 4
    assert (pl.from_epoch(found["start_ns"], "ns").dt.date() == found["day"]).all()


@pytest.mark.parametrize("step", ["hoptrace_collector.store.watermarks.save", "os.fsync"])
def test_an_interrupted_export_is_finished_by_the_next(store, lake, spans, monkeypatch, step):
    monkeypatch.setattr(export, "_PAGE_BYTES", 20_000)
    monkeypatch.setattr(export, "_FILE_BYTES", 20_000)
    fill(store, spans)
    real = pkgutil.resolve_name(step)

    def failing(*arguments):
        if len(span_files.list_files(Lake(lake))) == 2:
            raise KeyboardInterrupt
        real(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(step, failing)
        run_export(store, lake)
    assert 0 < exported_through(store) <= len(lake_span_ids(lake)) < len(spans)
    run_export(store, lake)
    assert lake_span_ids(lake) == span_ids(spans)


def test_many_stores_can_create_one_lake_at_once(tmp_path, lake, spans):
    stores = [tmp_path / f"store{n}" for n in range(4)]
    for n, store in enumerate(stores):
        fill(store, spans[n::4])
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(run_export, stores, [lake] * 4))
    assert lake_span_ids(lake) == span_ids(spans)


def test_a_copy_of_a_store_exports_independently(tmp_path, store, lake, spans):
    fill(store, spans[:32])
    run_export(store, lake)
    copy = shutil.copytree(store, tmp_path / "copy")
    for folder, new_spans in ((store, spans[32:64]), (copy, spans[64:])):
        fill(folder, new_spans)
        run_export(folder, lake)
    assert lake_span_ids(lake) == span_ids(spans)


def test_a_database_restored_from_a_backup_skips_nothing(tmp_path, store, lake, spans):
    fill(store, spans[:16])
    run_export(store, lake)
    shutil.copy(store / "hoptrace.duckdb", tmp_path)
    fill(store, spans[16:48])
    run_export(store, lake)
    shutil.copy(tmp_path / "hoptrace.duckdb", store)
    fill(store, spans[48:])
    run_export(store, lake)
    assert lake_span_ids(lake) == span_ids(spans)


@pytest.mark.parametrize("count", [16, 64])
def test_retention_does_not_trust_the_watermark_of_another_database(store, lake, spans, count):
    fill(store, spans[:32])
    run_export(store, lake)
    (store / "hoptrace.duckdb").unlink()
    fill(store, spans[32 : 32 + count])
    with open_session(store) as open_store:
        assert open_store.remove(RemovalRequest(content_older_than="2100-01-01")).expired_runs == 0
        removed = open_store.remove(RemovalRequest("2100-01-01"))
    assert (removed.spans, removed.unexported_runs) == (0, count // 16)
    run_export(store, lake)
    assert lake_span_ids(lake) == span_ids(spans[: 32 + count])


def test_a_recreated_lake_gets_every_span(store, lake, spans):
    fill(store, spans)
    run_export(store, lake)
    shutil.rmtree(lake)
    run_export(store, lake)
    assert lake_span_ids(lake) == span_ids(spans)


def test_a_collector_notices_a_recreated_lake_before_retention_acts(store, lake, spans, caplog):
    fill(store, spans)
    run_export(store, lake)
    shutil.rmtree(lake)
    with open_session(store) as open_store, export_continuously(store, open_store.query, str(lake)):
        open_store.remove(RemovalRequest("2100-01-01"))
    assert lake_span_ids(lake) == span_ids(spans)
    assert "is not the lake that was there before" in caplog.text


def test_the_watermark_stays_if_the_lake_disappears_during_an_export(
    store, lake, spans, monkeypatch
):
    def unmounting(*arguments):
        lake.rename(lake.with_name("away"))
        return write(*arguments)

    write = span_files.write
    monkeypatch.setattr(span_files, "write", unmounting)
    fill(store, spans)
    with pytest.raises(HoptraceError, match="disappeared"):
        run_export(store, lake)
    assert exported_through(store) == 0


def test_a_span_exported_with_its_content_is_not_exported_again_without_it(store, lake, spans):
    fill(store, spans[:32])
    run_export(store, lake)
    with open_session(store) as open_store:
        open_store.remove(RemovalRequest(content_older_than="2100-01-01"))
        # This also deletes the last sampled spans.
        open_store.remove(RemovalRequest(run=spans[31].trace_id))
    fill(store, spans[32:48])
    run_export(store, lake)
    assert lake_span_ids(lake) == span_ids(spans[:48])


def test_a_gap_in_the_seqs_is_skipped(store, lake, spans, monkeypatch):
    monkeypatch.setattr(export, "_PAGE_SPANS", 8)
    started = [dataclasses.replace(span, end_ns=0) for span in spans[16:]]
    fill(store, spans[:16], started, spans[16:])
    run_export(store, lake)
    assert lake_span_ids(lake) == span_ids(spans)


def test_the_lake_that_is_furthest_behind_counts_until_it_is_forgotten(tmp_path, store, spans):
    fill(store, spans[:16])
    run_export(store, tmp_path / "gone")
    fill(store, spans[16:])
    run_export(store, tmp_path / "kept")
    assert exported_through(store) == 16
    hoptrace("export", "gone/", "--forget", "--store", store, cwd=tmp_path)
    assert exported_through(store) == 96
    repeated = hoptrace("export", "gone", "--forget", "--store", store, cwd=tmp_path, check=False)
    assert f"its lakes are {tmp_path / 'kept'}" in repeated.stderr


def test_prices_follow_the_store_unless_the_lake_has_others(store, lake, spans):
    fill(store, spans)
    for discount in ("10%", "20%"):
        (store / "prices.toml").write_text(lakes.PRICES.replace("25%", discount))
        assert run_export(store, lake).caveat is None
        assert discount in (lake / "prices.toml").read_text()
    (lake / "prices.toml").write_text(lakes.PRICES)
    (store / "prices.toml").write_text(lakes.PRICES.replace("25%", "30%"))
    assert "differs from" in run_export(store, lake).caveat
    assert (lake / "prices.toml").read_text() == lakes.PRICES


def test_a_lake_restores_a_running_collectors_store(tmp_path, store, lake):
    fill(store, lakes.related_traces() + lakes.workload(2))
    (store / "prices.toml").write_text(lakes.PRICES)
    with collector(store):
        hoptrace("export", lake, "--store", store)
    restored = tmp_path / "restored"
    for _ in range(2):
        assert "imported" in hoptrace("import", lake, "--store", restored).stdout
    # One of them was repriced in SQL, which adds the same costs in another order.
    lakes.assert_same_facts(restored, store, tolerance=1e-15)
    assert connect(restored).scores().height == 1


def test_a_restored_store_sends_back_only_what_is_new(tmp_path, store, lake, spans):
    fill(store, spans[:32])
    run_export(store, lake)
    restored = tmp_path / "restored"
    hoptrace("import", lake, "--store", restored)
    assert exported_through(restored) is None
    fill(restored, spans[32:])
    run_export(restored, lake)
    assert (lake_span_ids(lake), exported_through(restored)) == (span_ids(spans), 96)


def test_a_damaged_file_is_named_and_the_rest_restored(store, lake, spans):
    lakes.put(lake, spans[:16])
    [name] = span_files.list_files(Lake(lake))
    (lake / name).write_bytes((lake / name).read_bytes()[:-100])
    lakes.put(lake, spans[16:])
    result = hoptrace("import", lake, "--store", store, check=False)
    assert (result.returncode, name in result.stderr, connect(store).runs().height) == (1, True, 5)
    with pytest.raises(HoptraceError, match=name):
        lakes.attribute(lake)


@pytest.mark.parametrize(
    ("column", "value"), [("attributes", "{"), ("start_ns", None), ("trace_id", None)]
)
def test_a_file_that_only_looks_like_spans_is_named(store, lake, spans, column, value):
    table = rows.to_table(spans[:16])
    values = pa.array([value] * 16, table[column].type)
    table = table.set_column(table.column_names.index(column), column, values)
    lakes.put(lake, spans[16:32])
    pl.DataFrame(table).write_parquet(lake / "spans" / "foreign.parquet")
    with pytest.raises(HoptraceError, match=r"foreign\.parquet \(a span"):
        lakes.attribute(lake)
    result = hoptrace("import", lake, "--store", store, check=False)
    assert "foreign.parquet (a span" in result.stderr
    assert (result.stderr.count("\n"), connect(store).runs().height) == (1, 1)


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("{store}", "holds other files"),
        ("{store}/hoptrace.duckdb", "is a file"),
        ("gs://bucket", "cannot be at gs://"),
        ("s3://", "s3://BUCKET/PREFIX"),
        ("", "is empty"),
    ],
)
def test_an_address_that_cannot_be_a_lake_is_rejected(store, spans, address, message):
    fill(store, spans[:1])
    with pytest.raises(HoptraceError, match=message):
        run_export(store, address.format(store=store))
    assert exported_through(store) is None


def test_continuous_export_recovers_after_the_lake_is_unreachable(
    tmp_path, store, lake, spans, caplog
):
    with (
        open_session(store, create=True) as open_store,
        export_continuously(store, open_store.query, str(lake)),
    ):
        assert exported_through(store) == 0
        lake.rename(tmp_path / "away")
        open_store.add(spans[:32])
        eventually(lambda: "exporting failed" in caplog.text)
        assert (lake.exists(), exported_through(store)) == (False, 0)
        (tmp_path / "away").rename(lake)
        eventually(lambda: exported_through(store) == 32)
        for span in spans[32:]:
            open_store.add([span])
    assert lake_span_ids(lake) == span_ids(spans)
    assert len(span_files.list_files(Lake(lake))) <= 3
