import json
from dataclasses import replace

import pytest

from hoptrace_analysis.attribution.pipeline import attribute
from hoptrace_analysis.findings.scores import current_scores
from hoptrace_collector.importers import text_window
from support.imports import read, write
from support.stores import agents, load, recorded_spans

TRACE = "0af7651916cd43dd8448eb211c80319c"
START_MS = 1_767_225_600_000


def span(number, name, kind, parent=None, **fields):
    return {
        "id": "U3Bhbjox",
        "name": name,
        "context": {"trace_id": TRACE, "span_id": f"{number:016x}"},
        "span_kind": kind,
        "parent_id": parent and f"{parent:016x}",
        "start_time": "2026-01-01T00:00:00+00:00",
        "end_time": "2026-01-01T00:00:02+00:00",
        "status_code": "OK",
        "status_message": "",
        "attributes": {},
        "events": [],
    } | fields


CALL = {
    "llm.model_name": "gpt-4.1",
    "llm.token_count.prompt": 1000,
    "llm.token_count.completion": 100,
    "llm.input_messages.0.message.role": "user",
    "llm.input_messages.0.message.content": "Hello",
}
LABELS = {"session.id": "s1", "user.id": "u1", "tag.tags": ["beta"]}
SPANS = [
    span(1, "planner", "AGENT", attributes=LABELS),
    span(2, "chat", "LLM", 1, attributes=CALL),
    span(3, "search", "TOOL", 1, status_code="ERROR", status_message="timed out"),
]


def dataframe_record(record):
    columns = {f"attributes.{key}": record["attributes"].get(key) for key in CALL | LABELS}
    columns = {k: float(v) if type(v) is int else v for k, v in columns.items() if ".0." not in k}
    if record["span_kind"] == "LLM":
        messages = [{"message.role": "user", "message.content": "Hello"}]
        columns["attributes.llm.input_messages"] = messages
    plain = {k: v for k, v in record.items() if k not in ("id", "context", "attributes")}
    ids = {f"context.{key}": value for key, value in record["context"].items()}
    return plain | {"start_time": START_MS, "end_time": START_MS + 2000} | ids | columns


LINES = "".join(json.dumps(each) + "\n" for each in SPANS)
FORMS = {
    "the client's list": SPANS,
    "a page of the API": {"data": SPANS, "next_cursor": None},
    "single downloads, joined": "\n".join(json.dumps(each, indent=2) for each in SPANS),
    "a dataframe's records": [dataframe_record(each) for each in SPANS],
}


def test_a_download_gives_the_agent_its_cost_labels_and_errors_once(tmp_path):
    path = write(tmp_path, LINES)
    load(tmp_path / "store", path)
    db = load(tmp_path / "store", path)
    assert agents(db)["planner"]["cost_usd"] == pytest.approx(0.0028)
    assert db.sql("select count(*) from spans").item() == 3
    [(session, user, tags)] = db.sql('select session, "user", tags from runs').rows()
    assert (session, user, json.loads(tags)) == ("s1", "u1", {"beta": "true"})
    [run] = attribute(read(tmp_path, LINES)[0])
    assert [step.error for step in run.errors] == ["timed out"]


@pytest.mark.parametrize("size", [text_window.WINDOW_SIZE, 200])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_spans(tmp_path, monkeypatch, form, size):
    expected = read(tmp_path, LINES)[0]
    monkeypatch.setattr(text_window, "WINDOW_SIZE", size)
    spans, [] = read(tmp_path, FORMS[form])
    for each in (*spans, *expected):
        each.attributes = sorted(each.attributes.items())
    assert list(map(repr, spans)) == list(map(repr, expected))


def test_annotations_rate_their_span_or_the_whole_run(tmp_path):
    annotations = {
        "annotations.0.annotation.name": "helpful",
        "annotations.0.annotation.score": 0.25,
        "annotations.1.annotation.name": "answer",
        "annotations.1.annotation.label": "correct",
        "trace.annotations.0.annotation.name": "solved",
        "trace.annotations.0.annotation.score": 1,
    }
    [run] = attribute(read(tmp_path, [span(1, "planner", "AGENT", attributes=annotations)])[0])
    assert {(s.step.label, s.step.value, s.agent) for s in current_scores(run)} == {
        ("helpful", 0.25, "planner"),
        ("answer", 1, "planner"),
        ("solved", 1, None),
    }


def test_langgraphs_nodes_are_found_in_flattened_metadata(tmp_path):
    node = span(
        2, "writer", "CHAIN", 1, attributes={"metadata.langgraph_checkpoint_ns": "writer:1"}
    )
    spans, [] = read(tmp_path, [span(1, "LangGraph", "CHAIN"), node, span(3, "chat", "LLM", 2)])
    assert [turn.agent for turn in attribute(spans)[0].turns] == ["writer"]


@pytest.mark.parametrize(
    "recording",
    ["dspy_async_cached", "litellm_otel", "llamaindex_agents_as_tools", "llamaindex_openinference"],
)
def test_agents_and_calls_are_the_same_without_the_scope_that_phoenix_drops(recording):
    def calls(spans):
        return [(c.step.turn.agent, c.cost_usd) for run in attribute(spans) for c in run.calls]

    spans = recorded_spans(recording)
    assert calls([replace(each, scope="") for each in spans]) == calls(spans)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"token_count": 5}, "'token_count' is not a known field"),
        ({"status_code": "FAILED"}, "the status 'FAILED'"),
        ({"start_time": "01/02/2026"}, "not an ISO 8601 time"),
        ({"events": [{"name": "retry", "time": 1}]}, "'time' is not a known field"),
    ],
)
def test_a_span_in_an_unknown_form_is_left_out_with_the_cause(tmp_path, fields, cause):
    spans, [problem] = read(tmp_path, [SPANS[0], SPANS[1] | fields])
    assert (len(spans), cause in problem) == (1, True)


def test_a_truncated_download_keeps_its_whole_lines(tmp_path):
    spans, [problem] = read(tmp_path, LINES[:-40])
    assert (len(spans), problem.startswith("line 3: not valid JSON")) == (2, True)
