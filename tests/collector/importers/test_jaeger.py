import json

import pytest

from hoptrace_analysis.model.span import Kind
from hoptrace_collector.importers import reader, window

TRACE = "0af7651916cd43dd8448eb211c80319c"
PROCESSES = {"p1": {"serviceName": "desk", "tags": [{"key": "host", "value": "a"}]}}


def span(span_id="b7ad6b7169203331", trace_id=TRACE, **fields):
    times = {"startTime": 1_700_000_000_000_001, "duration": 250}
    named = {"traceID": trace_id, "spanID": span_id, "operationName": "plan", "processID": "p1"}
    return named | times | fields


def tags(*triples):
    return [{"key": key, "type": kind, "value": value} for key, kind, value in triples]


def reference(kind, span_id, trace_id=TRACE):
    return {"refType": kind, "traceID": trace_id, "spanID": span_id}


def read(tmp_path, *spans, wrap=True):
    trace = {"traceID": TRACE, "spans": spans, "processes": PROCESSES}
    path = tmp_path / "trace"
    path.write_text(json.dumps({"data": [trace], "errors": None} if wrap else trace))
    parts = list(reader.read(path))
    found = [span for part in parts if isinstance(part, list) for span in part]
    return found, [part.text for part in parts if isinstance(part, reader.Problem)]


@pytest.mark.parametrize("wrap", [True, False])
@pytest.mark.parametrize("size", [window.SIZE, 64])
def test_a_span_is_as_it_was_before_jaeger(tmp_path, monkeypatch, wrap, size):
    monkeypatch.setattr(window, "SIZE", size)
    given = span(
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
    [found], [] = read(tmp_path, given, wrap=wrap)
    assert (found.trace_id, found.span_id, found.name) == (TRACE, "b7ad6b7169203331", "plan")
    assert (found.start_ns, found.end_ns) == (1_700_000_000_000_001_000, 1_700_000_000_000_251_000)
    assert (found.kind, found.status_code, found.status_message) == (Kind.CLIENT, 2, "timed out")
    assert found.attributes == {"tokens": 2**53 + 1, "temperature": 1.0, "stream": False}
    assert found.scope == "openai"
    assert found.extra == {"scope_version": "2", "dropped_attributes_count": 3}
    assert found.events == [{"name": "retry", "time_ns": 7000, "attributes": {"n": 2}}]
    assert found.resource == {"service.name": "desk", "host": "a"}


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
    [found], [] = read(tmp_path, span(references=references))
    assert found.parent_span_id == (parent and f"{parent:016x}")
    assert [int(link["span_id"], 16) for link in found.links] == links


def test_ids_that_are_not_hex_are_derived_and_kept(tmp_path):
    given = span("A", "first"), span("a", "first", references=[reference("CHILD_OF", "A", "first")])
    (root, child), [] = read(tmp_path, *given)
    assert (child.trace_id, child.parent_span_id) == (root.trace_id, root.span_id)
    assert (root.span_id, child.span_id) == ("559aead08264d579", "000000000000000a")
    assert root.attributes == {"jaeger.trace_id": "first", "jaeger.span_id": "A"}


def test_an_error_tag_that_says_more_is_kept(tmp_path):
    [found], [] = read(tmp_path, span(tags=tags(("error", "string", "Timeout"))))
    assert (found.status_code, found.attributes) == (2, {"error": "Timeout"})


@pytest.mark.parametrize("fault", [{"startTime": "soon"}, {"tags": 3}, {"spanID": None}])
def test_a_bad_span_is_left_out_alone(tmp_path, fault):
    [_], [problem] = read(tmp_path, span(**fault), span())
    assert "left out span 'plan'" in problem
