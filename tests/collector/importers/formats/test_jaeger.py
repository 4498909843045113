import json

import pytest

from hoptrace_analysis.model.span import Kind
from hoptrace_collector.importers import reader, text_window

TRACE = "0af7651916cd43dd8448eb211c80319c"
PROCESSES = {"p1": {"serviceName": "desk", "tags": [{"key": "host", "value": "a"}]}}


def span(span_id="b7ad6b7169203331", trace_id=TRACE, **fields):
    times = {"startTime": 1_700_000_000_000_001, "duration": 250}
    identity = {"traceID": trace_id, "spanID": span_id, "operationName": "plan", "processID": "p1"}
    return identity | times | fields


def tags(*triples):
    return [{"key": key, "type": kind, "value": value} for key, kind, value in triples]


def reference(kind, span_id, trace_id=TRACE):
    return {"refType": kind, "traceID": trace_id, "spanID": span_id}


def read(tmp_path, *spans, wrap=True):
    trace = {"traceID": TRACE, "spans": spans, "processes": PROCESSES}
    path = tmp_path / "trace"
    path.write_text(json.dumps({"data": [trace], "errors": None} if wrap else trace))
    results = list(reader.read(path))
    imported = [span for result in results if isinstance(result, list) for span in result]
    return imported, [result.text for result in results if isinstance(result, reader.Problem)]


@pytest.mark.parametrize("wrap", [True, False])
@pytest.mark.parametrize("size", [text_window.WINDOW_SIZE, 64])
def test_jaeger_tags_and_logs_are_converted_back_to_otlp_fields(tmp_path, monkeypatch, wrap, size):
    monkeypatch.setattr(text_window, "WINDOW_SIZE", size)
    jaeger_span = span(
        tags=tags(
            ("span.kind", "string", "client"),
            ("error", "bool", True),
            ("otel.status_description", "string", "timed out"),
            ("otel.scope.name", "string", "openai"),
            ("otel.scope.version", "string", "2"),
            ("otel.dropped_attributes_count", "int64", 3),
            ("tokens", "int64", "9007199254740993"),
            ("temperature", "float64", 1),
            ("stream", "bool", "false"),
        ),
        logs=[{"timestamp": 7, "fields": tags(("event", "string", "retry"), ("n", "int64", 2))}],
    )
    [imported], [] = read(tmp_path, jaeger_span, wrap=wrap)
    assert (imported.trace_id, imported.span_id, imported.name) == (
        TRACE,
        "b7ad6b7169203331",
        "plan",
    )
    assert (imported.start_ns, imported.end_ns) == (
        1_700_000_000_000_001_000,
        1_700_000_000_000_251_000,
    )
    assert (imported.kind, imported.status_code, imported.status_message) == (
        Kind.CLIENT,
        2,
        "timed out",
    )
    assert imported.attributes == {"tokens": 2**53 + 1, "temperature": 1.0, "stream": False}
    assert imported.scope == "openai"
    assert imported.extra == {"scope_version": "2", "dropped_attributes_count": 3}
    assert imported.events == [{"name": "retry", "time_ns": 7000, "attributes": {"n": 2}}]
    assert imported.resource == {"service.name": "desk", "host": "a"}


@pytest.mark.parametrize(
    ("references", "parent", "links"),
    [
        ([reference("CHILD_OF", "1")], 1, []),
        ([reference("FOLLOWS_FROM", "2"), reference("CHILD_OF", "1")], 1, [2]),
        ([reference("CHILD_OF", "1"), reference("CHILD_OF", "2")], 1, [2]),
        ([reference("FOLLOWS_FROM", "2")], 2, [2]),
        ([reference("CHILD_OF", "2", "ff")], None, [2]),
        (None, None, []),
    ],
)
def test_references_become_a_parent_and_links(tmp_path, references, parent, links):
    [imported], [] = read(tmp_path, span(references=references))
    assert imported.parent_span_id == (parent and f"{parent:016x}")
    assert [int(link["span_id"], 16) for link in imported.links] == links


def test_ids_that_are_not_hex_are_hashed_and_kept_as_attributes(tmp_path):
    references = [reference("CHILD_OF", "A", "first")]
    (root, child), [] = read(
        tmp_path, span("A", "first"), span("a", "first", references=references)
    )
    assert (child.trace_id, child.parent_span_id) == (root.trace_id, root.span_id)
    assert (root.span_id, child.span_id) == ("559aead08264d579", "000000000000000a")
    assert root.attributes == {"jaeger.trace_id": "first", "jaeger.span_id": "A"}


def test_an_error_tag_with_a_descriptive_value_is_kept(tmp_path):
    [imported], [] = read(tmp_path, span(tags=tags(("error", "string", "Timeout"))))
    assert (imported.status_code, imported.attributes) == (2, {"error": "Timeout"})


@pytest.mark.parametrize("bad_field", [{"startTime": "soon"}, {"tags": 3}, {"spanID": None}])
def test_a_bad_span_is_rejected_and_the_others_are_read(tmp_path, bad_field):
    [_], [problem] = read(tmp_path, span(**bad_field), span())
    assert "left out span 'plan'" in problem
