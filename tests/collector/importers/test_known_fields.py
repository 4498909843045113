"""No reader takes a record that only resembles its format."""

import pytest

from hoptrace_collector.importers.results import FORMAT_HINT
from support.imports import read

TRACE, SPAN = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"


def console(**fields):
    context = {"trace_id": f"0x{TRACE}", "span_id": f"0x{SPAN}"}
    return {"name": "plan", "context": context, "start_time": "2026-01-01T00:00:00Z"} | fields


def otlp(top="resourceSpans", scopes="scopeSpans", **fields):
    span = {"traceId": TRACE, "spanId": SPAN, "name": "plan"} | fields
    return {top: [{scopes: [{"spans": [span]}]}]}


def jaeger(**fields):
    return {"spans": [{"traceID": TRACE, "spanID": SPAN, "startTime": 1} | fields], "processes": {}}


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        (console(status_code="ERROR"), "'status_code'"),
        (console(parent_span_id=SPAN), "'parent_span_id'"),
        (console(status={"code": 2}), "'code'"),
        (console(status={"status_code": "FAILED"}), "'FAILED'"),
        (console(kind="LLM"), "'LLM'"),
        (otlp(scopes="scope_spans"), "'scope_spans'"),
        (otlp(parent_span_id=SPAN), "'parent_span_id'"),
        (otlp("batches", startTime="2026-01-01"), "'startTime'"),
        (otlp(status={"statusCode": 2}), "'statusCode'"),
        (otlp(events=[{"name": "retry", "timestamp": 5}]), "'timestamp'"),
        (otlp(attributes=[{"key": "a", "value": {"string_value": "b"}}]), "'string_value'"),
        (jaeger(tag={"error": True}), "'tag'"),
        (jaeger(tags=[{"key": "a", "vStr": "b"}]), "'vStr'"),
        (jaeger(references=[{"refType": 0, "spanID": SPAN}]), "the reference '0'"),
    ],
)
def test_a_record_that_would_be_misread_is_refused_with_the_cause(tmp_path, document, cause):
    [], [problem] = read(tmp_path, document)
    assert cause in problem


@pytest.mark.parametrize(
    "document",
    [
        console(notes=None),
        otlp(futureField=1),
        otlp(attributes=[{"key": "a", "value": {}}]),
        jaeger(depth=1, relativeStartTime=5),
    ],
)
def test_a_field_that_holds_nothing_of_the_span_is_ignored(tmp_path, document):
    [_], [] = read(tmp_path, document)


@pytest.mark.parametrize(
    "content",
    ["notes", "[section]\nkey = 1\n", {"runs": [1]}, console(usage=5), otlp(scopes="scope_spans")],
)
def test_an_unknown_format_is_refused_with_the_list_of_formats(tmp_path, content):
    [], [problem] = read(tmp_path, content)
    assert problem.count(FORMAT_HINT) == 1
