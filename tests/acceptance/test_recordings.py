"""Real frameworks and instrumentors, against the ledger of the model server that they called."""

import json
from collections import Counter

import pytest

import hoptrace
from hoptrace._capture import scrub
from hoptrace_collector.importers import reader
from support import stores
from support.processes import RECORDINGS

CASES = sorted(folder.name for folder in RECORDINGS.iterdir() if folder.is_dir())
# Their scripted models state a figure that no tool gave, or answer after their only tool failed.
SCRIPTED_MISTAKES = {
    "haystack_pipeline": ["unsourced_claim"],
    "mlflow_team": ["ignored_failure", "unsourced_claim"],
    "vercel_ai_v6_streaming": ["ignored_failure"],
}


def assert_true(db, case):
    """What the spans cannot tell is unknown, or flagged as partial. All else equals the ledger."""
    truth = json.loads((RECORDINGS / case / "truth.json").read_text())
    [(status, unpriced)] = db.runs().select("status", "unpriced_calls").rows()
    assert (status, unpriced == 0) == (truth.get("status", "ok"), truth["recoverable"]["tokens"])
    found = {
        name: row for name, row in stores.agents(db).items() if row["turns"] or row["model_calls"]
    }
    assert found.keys() == {
        *truth["agents"],
        *(name for pair in truth["handoffs"] for name in pair),
    }
    for name, ledger in truth["agents"].items():
        for column, count in ledger.items():
            is_lost = not truth["recoverable"]["cache_tokens" if "cache" in column else "tokens"]
            assert found[name][column] in ((count, None) if is_lost else (count,)), (name, column)
    passed = db.sql("select sender, receiver from handoffs where channel <> 'entry'").rows()
    passed = set(passed) if truth.get("has_distinct_handoffs") else passed
    assert Counter(passed) == Counter(map(tuple, truth["handoffs"]))
    for label in ("session", "user"):
        if label in truth and truth["recoverable"].get(label, True):
            assert db.runs()[label].item() == truth[label]
    warnings = set(db.doctor().filter(severity="warning")["check"])
    gaps = {"tokens": "no_usage", "cache_tokens": "no_cache_counts"}
    assert warnings == {check for part, check in gaps.items() if not truth["recoverable"][part]}
    stores.assert_balanced(db)
    report = db.postmortem()
    has_errors = db.runs()["errors"].item() > 0
    assert not has_errors or "fail" in truth["notes"] or status == "error"
    expected = {*(["error"] if has_errors else []), *SCRIPTED_MISTAKES.get(case, ())}
    assert set(report.findings["kind"]) == expected
    assert has_errors or report.suspects.is_empty()


@pytest.mark.parametrize("case", CASES)
def test_a_recording_equals_its_ledger(store, case):
    assert_true(stores.load(store, RECORDINGS / case / "traces.otlp.jsonl"), case)


@pytest.mark.parametrize(
    "case", ["autogen_swarm_openlit", "langgraph_double_openinference", "langgraph_interrupt"]
)
@pytest.mark.parametrize("direction", [1, -1])
def test_a_run_of_many_traces_comes_together_piece_by_piece(store, case, direction):
    spans = spans_of(case)[::direction]
    assert_true(stores.fill(store, *(spans[at : at + 9] for at in range(0, len(spans), 9))), case)


def test_protobuf_and_json_hold_the_same_spans(store):
    folder = RECORDINGS / "openai_agents_openinference"
    db = stores.load(store, folder / "traces.pb", folder / "traces.otlp.jsonl")
    assert db.sql("from spans").height == 16
    assert_true(db, folder.name)


def test_any_traces_id_finds_its_run(store):
    db = stores.load(store, RECORDINGS / "autogen_swarm_openlit" / "traces.otlp.jsonl")
    [run_id] = db.runs()["run_id"]
    members = db.sql("select distinct trace_id from spans where run_id = $id", {"id": run_id})
    assert members.height == 30
    assert db.postmortem(members["trace_id"].max()[:10]).run_id == run_id


def spans_of(case):
    return [span for part in reader.read(RECORDINGS / case / "traces.otlp.jsonl") for span in part]


def test_an_interrupt_is_paused_until_it_is_resumed_and_updates_are_state_writes(store):
    spans = sorted(spans_of("langgraph_interrupt"), key=lambda span: span.start_ns)
    db = stores.fill(store, [span for span in spans if span.trace_id == spans[0].trace_id])
    assert (db.postmortem().status, db.postmortem().findings.height) == ("paused", 0)
    db = stores.fill(store, spans)
    assert db.runs().select("run_id", "status", "session").rows() == [
        (spans[0].trace_id, "ok", "thread-1")
    ]
    assert db.state(key="approved").select("writer", "value").rows() == [
        ("writer", "false"),
        ("reviewer", "true"),
    ]


@pytest.mark.parametrize(
    ("case", "culprit"),
    [("openai_agents_openinference", "Research Agent"), ("langgraph_traceloop", "researcher")],
)
def test_the_detectors_work_on_a_frameworks_spans(store, tmp_path, case, culprit):
    db = stores.load(tmp_path / "as recorded", RECORDINGS / case / "traces.otlp.jsonl")
    call = db.sql(
        "select arg_max(span_id, started_at) from calls where agent = $a and kind = 'model'",
        {"a": culprit},
    ).item()
    last = db.sql("select arg_max(turn_id, started_at) from turns where turn_id is not null").item()
    spans = spans_of(case)
    for span in spans:
        if span.span_id == call:
            span.attributes["llm.finish_reason"] = "length"
        elif span.span_id == last:
            span.status_code, span.status_message = 2, "RuntimeError: no good"
    first = stores.fill(store, spans).postmortem().suspects.row(0, named=True)
    assert (first["agent"], first["span_id"]) == (culprit, call)


# That recording has a cache count only within a prompt's repr. Without content, it is unknown.
@pytest.mark.slow
@pytest.mark.parametrize("case", [case for case in CASES if case != "llamaindex_agents_as_tools"])
def test_the_figures_are_the_same_without_content(traced, store, tmp_path, case):
    hoptrace.init(store=store, capture_content=False)
    spans = spans_of(case)
    for span in spans:
        span.attributes = scrub.scrub_attributes(span.attributes)
        span.status_message = scrub.scrub_status(span.status_message or "")
        for part in (*span.events, *span.links):
            part["attributes"] = scrub.scrub_attributes(part["attributes"])
    whole, withheld = (
        stores.fill(tmp_path / "a", spans_of(case)),
        stores.fill(tmp_path / "b", spans),
    )
    for query in (
        "select run_id, status, cost_usd, unpriced_calls, session, user from runs",
        "select agent, name, input_tokens, output_tokens, cache_read_tokens, cost_usd from calls",
        "select sender, receiver from handoffs",
    ):
        assert Counter(withheld.sql(query).rows()) == Counter(whole.sql(query).rows())
