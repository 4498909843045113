import json

import pytest
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from hoptrace_collector.importers import reader
from hoptrace_collector.otlp import protobuf

START = 1_700_000_000_250_000_000
OTHER_OUTPUT = [
    "starting",
    "[INFO] 3 agents",
    "{'plan': 1}",
    '{"level": "info"}',
    '{\n    "body": "a log record"\n}',
    '[{"role": "user", ...',
    '{"answer": ',
    "\x1b[32mdone\x1b[0m",
]


def record_spans():
    exporter, provider = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    tracer = provider.get_tracer("test")
    state = trace.TraceState([("vendor", "1")])
    remote = trace.SpanContext(5, 6, True, trace.TraceFlags(1), state)
    for name in ("plan", 'say "hi"', "write"):
        span = tracer.start_span(
            name,
            trace.set_span_in_context(trace.NonRecordingSpan(remote)),
            trace.SpanKind.CLIENT,
            {"tokens": 3, "stops": ["a", "é"], "score": float("nan")},
            [trace.Link(remote, {"why": "queue"})],
            START,
        )
        span.add_event("retry", {"n": 1}, START + 1000)
        span.set_status(trace.StatusCode.ERROR, "timed out")
        span.end(START + 5000)
    return exporter.get_finished_spans()


SPANS = record_spans()
PRINTED = [span.to_json() + "\n" for span in SPANS]
FORMS = {
    "as printed": "".join(PRINTED),
    "a line each": "\n".join(span.to_json(indent=None) for span in SPANS),
    "array": json.dumps([json.loads(text) for text in PRINTED], indent=2),
    "after an unfinished line": "".join(f"thinking... {text}" for text in PRINTED),
    "after a long log": "[INFO] working\n" * 5000 + "".join(PRINTED),
    **{f"among {output!a}": f"{output}\n".join(["", *PRINTED, ""]) for output in OTHER_OUTPUT},
}


def read(tmp_path, text):
    (tmp_path / "output").write_text(text)
    results = list(reader.read(tmp_path / "output"))
    spans = [span for result in results if isinstance(result, list) for span in result]
    return spans, [result.text for result in results if isinstance(result, reader.Problem)]


@pytest.mark.parametrize("form", FORMS)
def test_the_spans_equal_those_from_otlp_except_for_the_scope(tmp_path, form):
    expected = protobuf.decode(encode_spans(SPANS).SerializeToString()).spans
    for span in expected:
        span.scope = ""
    spans, problems = read(tmp_path, FORMS[form])
    assert (list(map(repr, spans)), problems) == (list(map(repr, expected)), [])


def test_a_span_interrupted_by_other_output_is_reported(tmp_path):
    lines = "".join(PRINTED).splitlines()
    lines.insert(8, "another thread")
    spans, [problem] = read(tmp_path, "\n".join(lines))
    assert [span.name for span in spans] == ['say "hi"', "write"]
    assert problem.startswith("line 9: not valid JSON")


def test_a_span_truncated_at_any_point_does_not_affect_the_others(tmp_path):
    for end in range(1, len(PRINTED[1]) - 1):
        spans, [problem] = read(tmp_path, PRINTED[0] + PRINTED[1][:end])
        assert (len(spans), "cut off" in problem) == (1, True)
    for end in range(30, len(PRINTED[1]) - 2):
        spans, [problem] = read(tmp_path, f"{PRINTED[0]}{PRINTED[1][:end]}\n{PRINTED[2]}")
        assert [span.name for span in spans] == ["plan", "write"], end
