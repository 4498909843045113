"""Removing old runs, old content, and one run's or one user's data."""

import secrets
import time
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import pytest

import workload
from fault_suite.faults import FAULTS
from fault_suite.plans import plans
from fault_suite.play import Play
from hoptrace_analysis.attribution import pipeline
from hoptrace_collector import connect
from hoptrace_collector.client.sessions import open_session
from hoptrace_collector.otlp import encode
from hoptrace_collector.otlp.protobuf import decode
from hoptrace_collector.store import watermarks
from hoptrace_collector.store.retention import compaction
from hoptrace_collector.store.retention.removal import RemovalRequest
from support.literal import Trace, job
from support.otlp import PROTOBUF, one_run
from support.processes import RECORDINGS, collector, hoptrace, post
from support.stores import fill, load

pytestmark = pytest.mark.slow

DAY = 86_400
EVERYTHING = "2100-01-01"
FACT_QUERIES = [
    "select * exclude (question) from runs",
    *("from turns", "from calls", "from handoffs", "from critical_path"),
    # A summary's quotations are content.
    "select * replace (regexp_extract(summary, '^[^“(]*') as summary) from findings",
    "select * exclude (preview) from messages",
    "select * exclude (comment) from scores",
]


def remove(store, **options):
    with open_session(store) as open_store:
        return open_store.remove(RemovalRequest(**options))


def read_facts(db):
    return {select: db.sql(f"{select} order by all").rows() for select in FACT_QUERIES}


def store_size(store):
    return sum(file.stat().st_size for file in store.iterdir())


def test_prune_deletes_what_ended_before_and_frees_the_space(store):
    requests = workload.Workload().requests(640)
    straddling = Trace()
    straddling.agent("night owl", DAY - 1, DAY + 1)
    old = [span for request in requests for span in decode(request.SerializeToString()).spans]
    db = fill(store, old, straddling.spans + job(2 * DAY))
    before = store_size(store)
    command = ["prune", "--older-than", "2026-12-02", "--store", store]
    assert "would remove 640 runs (10,240 spans)" in hoptrace(*command, "--dry-run").stdout
    assert db.runs().height == 642
    assert "removed 640 runs (10,240 spans); the store went from" in hoptrace(*command).stdout
    assert (db.agents()["agent"].sort().to_list(), db.sql("from spans").height) == (
        ["a", "night owl"],
        4,
    )
    assert store_size(store) < before / 2
    assert fill(store, job(3 * DAY)).runs().height == 3


def test_expiring_content_changes_no_fact_of_any_recording(store, monkeypatch):
    db = load(store, *RECORDINGS.glob("*/traces.otlp.jsonl"))
    before = read_facts(db)
    length_sql = "select sum(length(attributes) + length(events)) from spans"
    length = db.sql(length_sql).item()
    assert remove(store, content_older_than=EVERYTHING).expired_runs == db.runs().height
    assert read_facts(db) == before
    assert db.sql(length_sql).item() < length / 2
    assert remove(store, content_older_than=EVERYTHING).expired_runs == 0
    monkeypatch.setattr(pipeline, "VERSION", pipeline.VERSION + 1)
    assert read_facts(db) == before
    # Resending does not restore content.
    load(store, *RECORDINGS.glob("*/traces.otlp.jsonl"))
    assert (read_facts(db), db.sql(length_sql).item() < length / 2) == (before, True)


def test_expiring_content_changes_no_finding(traced, store, monkeypatch):
    for plan in plans(1, 2 * len(FAULTS)):
        Play(plan).run()
    db = traced()
    before = read_facts(db)
    assert db.sql("select count(distinct kind) from findings").item() > 5
    remove(store, content_older_than=EVERYTHING)
    monkeypatch.setattr(pipeline, "VERSION", pipeline.VERSION + 1)
    assert read_facts(db) == before
    assert db.sql("from messages where preview is not null").is_empty()
    assert db.sql("from runs where question is not null").is_empty()
    assert db.postmortem().verdict


def run_with_prompt(secret, user, at=0):
    t = Trace()
    root = t.root(at, at + 3, attributes={"user.id": user})
    prompt = {"gen_ai.input.messages": secret, "gen_ai.response.id": user}
    t.chat(at + 1, at + 2, t.agent("a", at, at + 3, root), more=prompt)
    return t.spans


@pytest.mark.parametrize("selector", ["--user", "--run", "content"])
def test_what_is_deleted_is_gone_from_the_disk(store, selector):
    # Random text cannot be compressed, so it can be found in the file.
    deleted_secret, retained_secret = secrets.token_urlsafe(4000), secrets.token_urlsafe(4000)
    spans = run_with_prompt(deleted_secret, "u1")
    with collector(store):
        db = fill(store, spans, run_with_prompt(retained_secret, "u2", 2 * DAY))
        assert any(
            deleted_secret[:50].encode() in file.read_bytes() for file in store.glob("hoptrace.d*")
        )
        command = {
            "--user": ["delete", "--user", "u1"],
            "--run": ["delete", "--run", spans[0].trace_id[:12]],
            "content": ["prune", "--content-older-than", "2026-12-02"],
        }
        assert "removed" in hoptrace(*command[selector], "--store", store).stdout
        assert not any(
            deleted_secret[:50].encode() in f.read_bytes() for f in store.glob("hoptrace.d*")
        )
        prompts = db.sql("select attributes ->> 'gen_ai.input.messages' from spans").to_series()
        assert prompts.drop_nulls().to_list() == [retained_secret]
        assert db.runs()["user"].to_list() == (["u2", "u1"] if selector == "content" else ["u2"])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["prune"], "--older-than"),
        (["prune", "--older-than", "30"], "is not a time"),
        (["delete"], "exactly one of --run and --user"),
        (["delete", "--user", "nobody"], "no run has the user"),
        (["serve", "--retain", "2026-12-01"], "takes an age"),
    ],
)
def test_an_invalid_removal_removes_nothing(store, arguments, cause):
    db = fill(store, job())
    result = hoptrace(*arguments, "--store", store, check=False)
    assert (result.returncode, cause in result.stderr, db.runs().height) == (1, True, 1)


def corrupt(spans):
    """Corrupt the spans, so that their run is quarantined."""
    spans[-1].attributes["hoptrace.expired"] = '{"request": {"response_id": 5}}'
    return spans


def test_removal_covers_quarantined_runs_second_users_and_damaged_spool_files(store):
    shared = run_with_prompt("a secret", "u2")
    shared[1].attributes["user.id"] = "u1"
    db = fill(
        store, shared, *(corrupt(run_with_prompt("a secret", user)) for user in ("u1", "u3", "u4"))
    )
    [body] = encode.encode_requests(shared)
    damaged = store / "spool" / "local-1.damaged"
    damaged.write_bytes(b"\x0a\x10" + bytes.fromhex(shared[0].trace_id) + body)
    assert (db.runs().height, remove(store, user="u1").spans, damaged.exists()) == (1, 6, False)
    assert remove(store, run=db.doctor()["run_id"][0][:12]).spans == 3
    remove(store, content_older_than=EVERYTHING)
    assert db.sql("select count(*), bool_or('secret' in attributes::text) from spans").row(0) == (
        3,
        False,
    )


def test_an_interrupted_compaction_is_finished_by_the_next_removal(store, monkeypatch):
    secret = secrets.token_urlsafe(4000)
    fill(store, run_with_prompt(secret, "u1") + run_with_prompt("kept", "u2"))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(compaction, "_copy_spans", Mock(side_effect=KeyboardInterrupt))
        remove(store, user="u1")
    before = (store / "hoptrace.duckdb").stat().st_ino
    assert remove(store, user="u1").spans == 0
    assert (store / "hoptrace.duckdb").stat().st_ino != before
    assert secret[:50].encode() not in (store / "hoptrace.duckdb").read_bytes()


def test_the_remaining_runs_have_the_same_facts_as_after_a_rebuild(store, monkeypatch):
    sender, receiver = Trace(), Trace()
    sent = sender.send(1, sender.agent("a", 0, 1))
    receiver.receive(2, 3, receiver.agent("b", 2, 5), sent)
    db = fill(store, sender.spans + receiver.spans)
    assert remove(store, run=sender.id).runs == 1
    after = read_facts(db)
    monkeypatch.setattr(pipeline, "VERSION", pipeline.VERSION + 1)
    assert read_facts(db) == after


def test_nothing_expires_before_every_lake_has_it(store):
    db = fill(store, job(0), job(10))
    watermarks.save(store, "s3://bucket/lake", watermarks.Watermark(through_seq=4))
    assert remove(store, content_older_than=EVERYTHING).expired_runs == 1
    removed = remove(store, older_than=EVERYTHING)
    assert (removed.runs, removed.unexported_runs, db.runs().height) == (1, 1, 1)


def test_a_collector_retains_by_age(store):
    now = (time.time_ns() - job()[0].start_ns) / 1e9
    old, middle_aged, new = (
        run_with_prompt("text", name, now - days * DAY)
        for name, days in [("old", 9), ("middling", 3), ("new", 1)]
    )
    db = fill(store, old + middle_aged + new)
    with_content = "select count(*) from spans where contains(attributes, '\"text\"')"
    with collector(store, "--retain", "7d", "--retain-content", "2d"):
        assert any(time.sleep(0.1) or db.sql(with_content).item() == 1 for _ in range(300))
        assert db.runs().select("user", "cost_usd").rows() == [("new", 0.002), ("middling", 0.002)]


def test_reports_are_current_while_the_file_is_compacted(store, monkeypatch):
    def count_runs():
        session.catch_up()
        return session.query("from runs", {}).num_rows

    def copy_after_a_report(*arguments):
        if not counts:
            session.add(job(20))
            counts.append(count_runs())
        return real(*arguments)

    doomed, counts, real = job(0), [], compaction._copy_spans
    fill(store, doomed + job(10))
    monkeypatch.setattr(compaction, "_copy_spans", copy_after_a_report)
    with open_session(store) as session:
        session.remove(RemovalRequest(run=doomed[0].trace_id))
        assert (counts, session.query("from runs", {}).num_rows) == ([2], 2)


def test_spans_that_arrive_during_compaction_are_attributed_before_the_swap(store, monkeypatch):
    def copy_after_a_new_run(*arguments):
        session.add(late)
        time.sleep(0.5)  # The copy's own time bounds that of attribution.
        late.clear()
        return real(*arguments)

    doomed, late, real = job(0), job(20), compaction._copy_spans
    db = fill(store, doomed + job(10))
    (store / "prices.toml").write_text('discounts."*" = "50%"')
    cost = db.runs()["cost_usd"][0]
    monkeypatch.setattr(compaction, "_copy_spans", copy_after_a_new_run)
    monkeypatch.setattr(compaction, "_MAX_ROUNDS", 1)
    with open_session(store) as session:
        session.remove(RemovalRequest(run=doomed[0].trace_id))
        assert session.backlog == 0
    assert db.runs()["cost_usd"].to_list() == [cost, cost]


def test_spans_that_arrive_during_compaction_are_kept(store):
    fill(store, *(job(-DAY * n) for n in range(1, 5)))
    with collector(store) as server, ThreadPoolExecutor(1) as pool:
        days = [f"2026-11-{day}" for day in range(28, 31)]
        pruning = pool.submit(lambda: [remove(store, older_than=day).runs for day in days])
        sent = 0
        while not pruning.done():
            assert post(server.traces, one_run(sent)[0].SerializeToString(), PROTOBUF)[0] == 200
            sent += 1
            assert connect(store).runs(since="2026-12-01").height == sent
        assert pruning.result() == [1, 1, 1]
    assert connect(store).runs(since="2026-12-01")["spans"].to_list() == [16] * sent
