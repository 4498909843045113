"""A lake and its metadata from a released version are still read and written in the same way."""

import json
import shutil
from dataclasses import asdict

from hoptrace_collector import connect
from hoptrace_collector.lake.snapshots import Snapshot
from hoptrace_collector.store import watermarks
from hoptrace_collector.store.retention.removal import RemovalRequest, RemovalResult
from support import lakes
from support.lakes import attribute
from support.processes import RELEASED, hoptrace

METADATA = RELEASED / "lake_metadata_1"


def test_a_lake_of_the_first_format_still_opens(tmp_path, store):
    lake = shutil.copytree(RELEASED / "lake_1", tmp_path / "lake")
    attribute(lake)
    hoptrace("import", lake, "--store", store)
    lakes.assert_same_facts(lake, store)
    db = connect(lake)
    assert db.runs().height == 7
    assert db.sql("select name, value from scores").rows() == [("helpful", 0)]
    # 1,000 tokens at the lake's own $3 a million, reported in two traces.
    assert db.runs().filter(name="asker")["cost_usd"].item() == 0.003


def test_a_released_lake_is_whole_after_a_merge_and_can_be_deleted_from(tmp_path, store):
    released = RELEASED / "lake_conversations_1"
    lake = shutil.copytree(released, tmp_path / "lake")
    assert attribute(lake).replaced == 9
    hoptrace("import", released, "--store", store)
    lakes.assert_same_facts(lake, store)
    totals = "select count(*), sum(spans), round(sum(cost_usd), 7) from runs"
    assert connect(lake).sql(totals).row(0) == (4, 36, 0.0633469)  # As the release reported.
    run_id = connect(lake).runs()["run_id"][0]
    for target in (lake, store):
        hoptrace("delete", "--run", run_id, "--store", target)
    lakes.assert_same_facts(lake, store)


def test_the_export_watermarks_keep_their_keys(tmp_path):
    [(address, watermark)] = watermarks.read(METADATA).items()
    assert watermarks.exported_through(METADATA) == watermark.through_seq == 12
    assert (watermark.receipt[:8], watermark.prices_version[:8]) == ("0b39bb0b", "ee1c89af")
    assert list(watermark.sample_ids) == ["4", "8", "12"]
    watermarks.save(tmp_path, address, watermark)
    assert (tmp_path / "exports.json").read_text() == (METADATA / "exports.json").read_text()


def test_a_snapshot_keeps_its_keys():
    stored = json.loads((METADATA / "snapshot.json").read_text())
    snapshot = Snapshot.from_json(stored | {"added_by_a_later_release": 1})
    [part], [file] = snapshot.parts, snapshot.span_files.values()
    assert (part.weight, part.last_ns, file.size) == (24_696, 1798192613200154347, 5905)
    assert part.file("runs") == "facts/20261226T120758Z-d8ef2f80/runs/3b5bd24b42599054.parquet"
    assert snapshot.to_json() == stored


def test_the_removal_route_keeps_its_keys():
    request = "older_than content_older_than run user is_dry_run is_routine"
    reply = "runs spans expired_runs unexported_runs bytes_before bytes_after"
    assert (list(asdict(RemovalRequest())), list(asdict(RemovalResult()))) == (
        request.split(),
        reply.split(),
    )
