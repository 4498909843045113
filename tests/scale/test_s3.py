"""A lake on a real S3 server."""

import subprocess

import pytest

from hoptrace_collector import HoptraceError, connect
from hoptrace_collector.client.query import open_query
from hoptrace_collector.lake import snapshots, span_files
from hoptrace_collector.lake.storage import Lake
from hoptrace_collector.store.watermarks import exported_through
from spark_cluster import free_ports
from support import lakes
from support.processes import HOPTRACE, hoptrace, report
from support.stores import fill

pytestmark = pytest.mark.scale


def test_export_attribute_twice_at_once_read_and_restore(tmp_path, store, s3):
    lake = f"{s3}/a lake/é"
    fill(store, lakes.workload(20) + lakes.related_traces())
    assert "exported" in hoptrace("export", lake, "--store", store).stdout
    assert "no new spans" in hoptrace("export", lake + "/", "--store", store).stdout
    jobs = [subprocess.Popen([*HOPTRACE, "attribute", lake]) for _ in range(2)]
    assert [job.wait() for job in jobs] == [0, 0]
    assert report("runs", HOPTRACE_STORE=lake) == report("runs", "--store", store)
    lakes.assert_same_facts(lake, store)
    assert f"{lake}: imported" in hoptrace("import", lake, "--store", tmp_path / "again").stdout
    lakes.assert_same_facts(tmp_path / "again", store)


def test_outdated_facts_are_deleted(s3, monkeypatch):
    lake, spans = f"{s3}/swept", lakes.workload(2)
    monkeypatch.setattr(snapshots, "_GRACE_S", -60)
    for delivery in (spans[:20], spans[20:]):
        lakes.put(lake, delivery)
        lakes.attribute(lake)
    assert Lake(lake).files("facts").keys() == snapshots.read_latest(Lake(lake)).fact_files()
    assert (len(span_files.list_files(Lake(lake))), connect(lake).runs().height) == (2, 2)


def test_files_are_merged_under_a_reader_and_a_run_is_deleted(s3, store):
    lake, kept, deleted = f"{s3}/merged", lakes.workload(4), lakes.conversations(1)
    lakes.put_in_pieces(lake, kept, 4)
    lakes.attribute(lake)
    lakes.put_in_pieces(lake, deleted + kept, 8)
    with open_query(lake) as query:
        assert lakes.attribute(lake).replaced == 12
        assert query("from spans", {}).height == len(kept)
    hoptrace("delete", "--run", deleted[0].trace_id, "--store", lake)
    assert (len(span_files.list_files(Lake(lake))), Lake(lake).files("_standby")) == (1, {})
    fill(store, kept)
    lakes.assert_same_facts(lake, store)


def test_a_missing_lake_is_not_an_empty_one(s3):
    with pytest.raises(HoptraceError, match="there is no lake at s3://traces/typo"):
        connect(f"{s3}/typo").runs()


def test_a_rejection_or_an_outage_is_a_one_line_error_and_sets_no_watermark(store, s3):
    fill(store, lakes.workload(1))
    [closed_port] = free_ports(1)
    for fault in (
        {"AWS_SECRET_ACCESS_KEY": "wrong"},
        {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{closed_port}"},
    ):
        result = hoptrace("export", f"{s3}/refused", "--store", store, check=False, **fault)
        [line] = result.stderr.splitlines()
        assert (result.returncode, "AWS_ENDPOINT_URL" in line) == (1, True)
    assert exported_through(store) is None
