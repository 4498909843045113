"""A store that a released version wrote still opens, with all of its data."""

import gzip

import pytest

from hoptrace_analysis.attribution import pipeline
from hoptrace_collector import connect
from support.literal import job
from support.processes import RELEASED
from support.stores import assert_balanced, fill


@pytest.mark.parametrize("is_rebuilt", [False, True])
def test_format_1(store, monkeypatch, is_rebuilt):
    source = RELEASED / "store_1"
    for packed in source.rglob("*.gz"):
        file = store / packed.relative_to(source).with_suffix("")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(gzip.decompress(packed.read_bytes()))
    monkeypatch.setattr(pipeline, "VERSION", pipeline.VERSION + is_rebuilt)
    db = connect(store)

    assert db.sql("select count(*) from spans").item() == 208
    totals = (
        "count(*), sum(model_calls), sum(input_tokens), sum(output_tokens), sum(cache_read_tokens)"
    )
    assert db.sql(f"select {totals} from runs").row(0) == (7, 34, 77_793, 9716, 21_120)
    calls = dict(db.agents().select("agent", "model_calls").rows())
    assert (calls["Lead Analyst"], calls["researcher"], calls["supervisor"]) == (2, 9, 3)
    assert ("malformed_payload", "planner") in db.sql("select kind, agent from findings").rows()
    assert db.sql("select name, value, comment from scores").rows() == [
        ("helpful", 0.25, "too short")
    ]
    assert db.sql("select distinct discount from calls where kind = 'model'").item() == 0.1
    assert "refused_requests" in db.doctor()["check"]
    assert_balanced(db)
    assert fill(store, job()).runs().height == 8
