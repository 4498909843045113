"""Exporting loses nothing, whatever happens to the store, the lake or the export."""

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
from hoptrace_collector.client.sessions import session
from hoptrace_collector.lake import span_files
from hoptrace_collector.lake.storage import Lake
from hoptrace_collector.store import rows
from hoptrace_collector.store.retention.removal import Removal
from hoptrace_collector.store.watermarks import exported_through
from hoptrace_collector.sync import export as exporting
from hoptrace_collector.sync.export import continually, export_store
from support import lakes
from support.processes import collector, hoptrace
from support.stores import fill


@pytest.fixture(scope="module")
def spans():
    return lakes.workload(6)


def export(store, lake):
    return export_store(store, str(lake))


def held(lake):
    """The ids of its spans, with any repeats, as plain DuckDB reads them."""
    found = duckdb.sql(f"select span_id from '{lake}/spans/*/*.parquet'").fetchall()
    return sorted(span_id for (span_id,) in found)


def ids(spans):
    return sorted(span.span_id for span in spans)


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_only_new_spans_go_and_the_mark_follows(store, lake, spans):
    fill(store, spans[:40])
    assert exported_through(store) is None
    assert [export(store, lake).spans, export(store, lake).spans] == [40, 0]
    fill(store, spans[40:])
    assert exported_through(store) == 40
    assert export(store, lake).spans == 56
    assert (held(lake), exported_through(store)) == (ids(spans), 96)


def test_polars_reads_the_days(store, lake):
    fill(store, lakes.tangle())
    export(store, lake)
    found = pl.read_parquet(lake / "spans", hive_partitioning=True)
    assert found.columns == [*span_files.SCHEMA.names, "day"]
    assert found["day"].n_unique() == 4
    assert (pl.from_epoch(found["start_ns"], "ns").dt.date() == found["day"]).all()


@pytest.mark.parametrize("step", ["hoptrace_collector.store.watermarks.save", "os.fsync"])
def test_an_interrupted_export_is_finished_by_the_next(store, lake, spans, monkeypatch, step):
    monkeypatch.setattr(exporting, "_PAGE_BYTES", 20_000)
    monkeypatch.setattr(exporting, "_FILE_BYTES", 20_000)
    fill(store, spans)
    real = pkgutil.resolve_name(step)

    def failing(*arguments):
        if len(span_files.files(Lake(lake))) == 2:
            raise KeyboardInterrupt
        real(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(step, failing)
        export(store, lake)
    assert 0 < exported_through(store) <= len(held(lake)) < len(spans)
    export(store, lake)
    assert held(lake) == ids(spans)


def test_many_stores_make_one_lake_at_once(tmp_path, lake, spans):
    stores = [tmp_path / f"store{n}" for n in range(4)]
    for n, store in enumerate(stores):
        fill(store, spans[n::4])
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(export, stores, [lake] * 4))
    assert held(lake) == ids(spans)


def test_a_copy_of_a_store_goes_its_own_way(tmp_path, store, lake, spans):
    fill(store, spans[:32])
    export(store, lake)
    copy = shutil.copytree(store, tmp_path / "copy")
    for folder, more in ((store, spans[32:64]), (copy, spans[64:])):
        fill(folder, more)
        export(folder, lake)
    assert held(lake) == ids(spans)


def test_a_database_put_back_from_a_backup_skips_nothing(tmp_path, store, lake, spans):
    fill(store, spans[:16])
    export(store, lake)
    shutil.copy(store / "hoptrace.duckdb", tmp_path)
    fill(store, spans[16:48])
    export(store, lake)
    shutil.copy(tmp_path / "hoptrace.duckdb", store)
    fill(store, spans[48:])
    export(store, lake)
    assert held(lake) == ids(spans)


@pytest.mark.parametrize("count", [16, 64])
def test_retention_does_not_trust_the_mark_of_another_database(store, lake, spans, count):
    fill(store, spans[:32])
    export(store, lake)
    (store / "hoptrace.duckdb").unlink()
    fill(store, spans[32 : 32 + count])
    with session(store) as opened:
        assert opened.remove(Removal(content_older_than="2100-01-01")).expired_runs == 0
        removed = opened.remove(Removal("2100-01-01"))
    assert (removed.spans, removed.unexported_runs) == (0, count // 16)
    export(store, lake)
    assert held(lake) == ids(spans[: 32 + count])


def test_a_lake_that_is_made_anew_gets_everything(store, lake, spans):
    fill(store, spans)
    export(store, lake)
    shutil.rmtree(lake)
    export(store, lake)
    assert held(lake) == ids(spans)


def test_a_collector_sees_a_lake_made_anew_before_retention_acts(store, lake, spans, caplog):
    fill(store, spans)
    export(store, lake)
    shutil.rmtree(lake)
    with session(store) as opened, continually(store, opened.query, str(lake)):
        opened.remove(Removal("2100-01-01"))
    assert held(lake) == ids(spans)
    assert "is not the lake that was there before" in caplog.text


def test_a_lake_that_goes_away_in_mid_export_moves_no_mark(store, lake, spans, monkeypatch):
    def unmounting(*arguments):
        lake.rename(lake.with_name("away"))
        return write(*arguments)

    write = span_files.write
    monkeypatch.setattr(span_files, "write", unmounting)
    fill(store, spans)
    with pytest.raises(HoptraceError, match="went away"):
        export(store, lake)
    assert exported_through(store) == 0


def test_a_span_that_went_whole_does_not_go_again_without_its_content(store, lake, spans):
    fill(store, spans[:32])
    export(store, lake)
    with session(store) as opened:
        opened.remove(Removal(content_older_than="2100-01-01"))
        opened.remove(Removal(run=spans[31].trace_id))  # And with it the last witnesses.
    fill(store, spans[32:48])
    export(store, lake)
    assert held(lake) == ids(spans[:48])


def test_a_gap_in_the_store_is_stepped_over(store, lake, spans, monkeypatch):
    monkeypatch.setattr(exporting, "_PAGE_SPANS", 8)
    started = [dataclasses.replace(span, end_ns=0) for span in spans[16:]]
    fill(store, spans[:16], started, spans[16:])
    export(store, lake)
    assert held(lake) == ids(spans)


def test_the_lake_that_is_furthest_behind_counts_until_it_is_forgotten(tmp_path, store, spans):
    fill(store, spans[:16])
    export(store, tmp_path / "gone")
    fill(store, spans[16:])
    export(store, tmp_path / "kept")
    assert exported_through(store) == 16
    hoptrace("export", "gone/", "--forget", "--store", store, cwd=tmp_path)
    assert exported_through(store) == 96
    again = hoptrace("export", "gone", "--forget", "--store", store, cwd=tmp_path, check=False)
    assert f"its lakes are {tmp_path / 'kept'}" in again.stderr


def test_prices_follow_the_store_unless_the_lake_has_others(store, lake, spans):
    fill(store, spans)
    for share in ("10%", "20%"):
        (store / "prices.toml").write_text(lakes.PRICES.replace("25%", share))
        assert export(store, lake).caveat is None
        assert share in (lake / "prices.toml").read_text()
    (lake / "prices.toml").write_text(lakes.PRICES)
    (store / "prices.toml").write_text(lakes.PRICES.replace("25%", "30%"))
    assert "differs from" in export(store, lake).caveat
    assert (lake / "prices.toml").read_text() == lakes.PRICES


def test_a_lake_restores_a_running_collectors_store(tmp_path, store, lake):
    fill(store, lakes.tangle() + lakes.workload(2))
    (store / "prices.toml").write_text(lakes.PRICES)
    with collector(store):
        hoptrace("export", lake, "--store", store)
    restored = tmp_path / "restored"
    for _ in range(2):
        assert "imported" in hoptrace("import", lake, "--store", restored).stdout
    lakes.assert_same_facts(restored, store)
    assert connect(restored).scores().height == 1


def test_a_restored_store_sends_back_only_what_is_new(tmp_path, store, lake, spans):
    fill(store, spans[:32])
    export(store, lake)
    restored = tmp_path / "restored"
    hoptrace("import", lake, "--store", restored)
    assert exported_through(restored) is None
    fill(restored, spans[32:])
    export(restored, lake)
    assert (held(lake), exported_through(restored)) == (ids(spans), 96)


def test_a_damaged_file_is_named_and_the_rest_restored(store, lake, spans):
    lakes.put(lake, spans[:16])
    [name] = span_files.files(Lake(lake))
    (lake / name).write_bytes((lake / name).read_bytes()[:-100])
    lakes.put(lake, spans[16:])
    done = hoptrace("import", lake, "--store", store, check=False)
    assert (done.returncode, name in done.stderr, connect(store).runs().height) == (1, True, 5)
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
    done = hoptrace("import", lake, "--store", store, check=False)
    assert "foreign.parquet (a span" in done.stderr
    assert (done.stderr.count("\n"), connect(store).runs().height) == (1, 1)


@pytest.mark.parametrize(
    ("place", "said"),
    [
        ("{store}", "holds other files"),
        ("{store}/hoptrace.duckdb", "is a file"),
        ("gs://bucket", "cannot be at gs://"),
        ("s3://", "s3://BUCKET/PREFIX"),
        ("", "is empty"),
    ],
)
def test_a_place_that_cannot_be_a_lake_is_refused(store, spans, place, said):
    fill(store, spans[:1])
    with pytest.raises(HoptraceError, match=said):
        export(store, place.format(store=store))
    assert exported_through(store) is None


def test_continual_export_outlasts_a_lake_that_is_away(tmp_path, store, lake, spans, caplog):
    with session(store, create=True) as opened, continually(store, opened.query, str(lake)):
        assert exported_through(store) == 0
        lake.rename(tmp_path / "away")
        opened.add(spans[:32])
        eventually(lambda: "exporting is held up" in caplog.text)
        assert (lake.exists(), exported_through(store)) == (False, 0)
        (tmp_path / "away").rename(lake)
        eventually(lambda: exported_through(store) == 32)
        for span in spans[32:]:
            opened.add([span])
    assert held(lake) == ids(spans)
    assert len(span_files.files(Lake(lake))) <= 3
