"""findings.toml applies to old and new runs, wherever they are read."""

from contextlib import closing
from unittest.mock import Mock

import pytest

from hoptrace_analysis.attribution import findings_file, pipeline
from hoptrace_cli.testing import isolated
from hoptrace_collector import connect
from hoptrace_collector.client.query import lake_caveats
from hoptrace_collector.client.sessions import open_session
from hoptrace_collector.importers import reader
from hoptrace_collector.store.database import Store
from hoptrace_collector.store.derive.deriver import Deriver
from hoptrace_collector.sync.export import export_store
from hoptrace_dashboards.router import Site
from support import lakes
from support.literal import Trace, job
from support.pages import render_page, text
from support.processes import REPOSITORY, collector, hoptrace
from support.stores import assert_same_facts, fill

pytestmark = pytest.mark.slow

ALL_OFF = 'off = ["idle_spend"]'
POET_OFF = f"[agents.poet]\n{ALL_OFF}"


def idle(name, at=0):
    t = Trace()
    answer = '[{"role": "assistant", "parts": [{"type": "text", "content": "Nothing to do."}]}]'
    t.chat(at + 1, at + 2, t.agent(name, at, at + 3), more={"gen_ai.output.messages": answer})
    return t.spans


def both():
    return idle("clerk") + idle("poet", 30)  # The poet's run is the latest.


def blamed(db):
    return db.sql("select agent from findings order by agent")["agent"].to_list()


def write(folder, content):
    (folder / "findings.toml").write_text(content)


def test_past_and_new_runs_follow_the_file(store):
    db = fill(store, both())
    assert blamed(db) == ["clerk", "poet"]
    write(store, POET_OFF)
    assert blamed(db) == ["clerk"]
    assert blamed(fill(store, both())) == ["clerk", "clerk"]
    write(store, ALL_OFF)
    assert blamed(db) == []
    (store / "findings.toml").unlink()
    assert blamed(db) == ["clerk", "clerk", "poet", "poet"]


def test_post_mortems_budgets_and_open_pages_follow_the_file(store):
    db, site = fill(store, idle("poet")), Site(store)
    run_id = db.runs()["run_id"].item()

    def is_reported():
        report = db.postmortem()
        pages = (
            text(render_page(site, url)) for url in ("/", "/runs", f"/postmortem?run={run_id}")
        )
        return {
            report.findings.height > 0,
            bool(report.wasted_usd),
            set(db.check({"forbidden_findings": ["idle_spend"]})["status"]) != {"ok"},
            *("idle" in page.lower() for page in pages),
        }

    assert is_reported() == {True}
    write(store, POET_OFF)
    assert is_reported() == {False}


def test_only_errors_that_the_run_recovered_from_are_hidden(store):
    recovered, failed = Trace(), Trace()
    recovered.tool("search", 1, 2, recovered.agent("a", 0, 3), error="timeout")
    failed.agent("b", 10, 13, error="timeout")
    db = fill(store, recovered.spans + failed.spans)
    assert blamed(db) == ["a", "b"]
    write(store, 'off = ["error"]')
    assert (blamed(db), db.postmortem().suspects.height) == (["b"], 1)


def test_only_the_runs_that_can_change_are_attributed_again(store, monkeypatch):
    db = fill(store, both() + job(20))
    refresh = Mock(side_effect=Deriver.refresh)
    monkeypatch.setattr(Deriver, "refresh", lambda *arguments: refresh(*arguments))
    for content in ("", "off = []", 'off = ["schema_drift"]', "# None.", 'off = ["loop"]'):
        write(store, content)
        assert (len(blamed(db)), refresh.call_count) == (2, 0)
    write(store, f'off = ["loop"]\n{POET_OFF}')
    assert blamed(db) == ["clerk"]
    assert [len(call.args[2]) for call in refresh.call_args_list] == [1]


@pytest.mark.slow
def test_each_edit_gives_the_facts_of_a_fresh_analysis(tmp_path):
    faulty = REPOSITORY / "tests/analysis/facts/faulty_runs.otlp.jsonl.gz"
    spans = [span for part in reader.read(faulty) for span in part]
    with closing(Store(tmp_path)) as store:
        store.add(spans)
        store.catch_up()
        found = store.query("select distinct kind from findings order by 1", {})["kind"].to_pylist()
        kinds = [kind for kind in found if kind not in ("incomplete_trace", "budget_exceeded")]
        assert len(kinds) > 5
        for count in (*range(1, len(kinds) + 1), 2, 0):
            write(tmp_path, content := f"off = {kinds[:count]}")
            store.catch_up()
            assert_same_facts(store, spans, findings_off=findings_file.read(content))


def test_an_interrupted_edit_is_finished_by_the_next_command(store, monkeypatch):
    db = fill(store, both())
    write(store, POET_OFF)
    monkeypatch.setattr(Deriver, "refresh", Mock(side_effect=KeyboardInterrupt))
    with pytest.raises(KeyboardInterrupt):
        db.runs()
    monkeypatch.undo()
    assert blamed(db) == ["clerk"]


@pytest.mark.parametrize("mistake", [b"off = [", b'off = ["idle_spent"]', b"\xff\xfe\xfd"])
def test_a_mistake_leaves_the_last_valid_file_in_force(store, monkeypatch, mistake):
    db = fill(store, both())
    (store / "findings.toml").write_bytes(POET_OFF.replace("\n", "\r\n").encode("utf-16"))
    assert blamed(db) == ["clerk"]
    (store / "findings.toml").write_bytes(mistake)
    assert blamed(fill(store, idle("poet", 40))) == ["clerk"]
    assert "findings.toml, line 1: " in hoptrace("runs", "--store", store).stderr
    assert "findings.toml, line 1: " in text(render_page(store, "/"))
    monkeypatch.setattr(pipeline, "VERSION", pipeline.VERSION + 1)  # As an upgrade would.
    assert (blamed(db), db.doctor()["check"][0]) == (["clerk"], "invalid_findings")
    write(store, ALL_OFF)
    assert (blamed(db), "invalid_findings" in db.doctor()["check"]) == ([], False)


def test_a_collector_follows_the_file(store):
    with collector(store) as server, open_session(server.url) as remote:
        db = connect(server.url)
        remote.add(both())
        assert db.postmortem().findings.height == 1
        write(store, POET_OFF)
        remote.add(idle("poet", 40))
        assert (blamed(db), db.postmortem().findings.height) == (["clerk"], 0)
        write(store, "")
        assert blamed(db) == ["clerk", "poet", "poet"]


def test_a_finding_that_was_off_when_content_expired_can_be_turned_on(store):
    db = fill(store, both())
    write(store, POET_OFF)
    hoptrace("prune", "--content-older-than", "1s", "--store", store)
    assert db.sql("select bool_and(is_expired) from internal.spans").item()
    assert blamed(db) == ["clerk"]
    write(store, "")
    assert blamed(db) == ["clerk", "poet"]


def test_the_file_reaches_a_lake_its_job_and_a_restored_store(tmp_path, store):
    lake, restored = tmp_path / "lake", tmp_path / "restored"
    fill(store, both())
    export_store(store, str(lake))
    lakes.attribute(lake)
    write(lake, "off = []")
    assert (lake_caveats(lake), lakes.attribute(lake).attributed) == ([], 0)

    write(store, POET_OFF)
    assert export_store(store, str(lake)).caveat is None
    assert "before its findings.toml changed" in lake_caveats(lake)[0]
    assert connect(lake).postmortem().findings.height == 1  # It agrees with the lake's facts.
    lakes.attribute(lake)
    assert (blamed(connect(lake)), lake_caveats(lake)) == (["clerk"], [])
    lakes.assert_same_reports(lake, store)
    hoptrace("import", lake, "--store", restored)
    assert blamed(connect(restored)) == ["clerk"]

    (store / "findings.toml").unlink()
    assert export_store(store, str(lake)).caveat is None
    lakes.attribute(lake)
    assert blamed(connect(lake)) == ["clerk", "poet"]


def test_a_lakes_own_file_is_kept_and_its_mistakes_are_reported(tmp_path, store):
    lake = tmp_path / "lake"
    lake.mkdir()
    write(lake, POET_OFF)
    fill(store, both())
    write(store, ALL_OFF)
    (store / "prices.toml").write_text(lakes.PRICES)
    assert "the lake's findings will differ" in export_store(store, str(lake)).caveat
    assert (lake / "prices.toml").read_text() == lakes.PRICES
    lakes.attribute(lake)
    write(lake, 'off = ["idle_spent"]')
    assert "did you mean 'idle_spend'" in hoptrace("attribute", lake, check=False).stderr
    db = connect(lake)
    assert (blamed(db), db.doctor()["check"][0]) == (["clerk"], "invalid_findings")


def test_the_pytest_fixture_uses_the_file_of_the_usual_store(traced, store, tmp_path):
    fill(store, job())
    write(store, POET_OFF)
    (tmp_path / "test").mkdir()
    with isolated(tmp_path / "test"):
        assert blamed(fill(tmp_path / "test", both())) == ["clerk"]
