"""Reading one file: its layouts and encodings, damage, and memory use."""

import gzip
import json
import tracemalloc

import pytest
from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData

import workload
from hoptrace_collector.importers import reader, text_window
from hoptrace_collector.importers.formats import otlp_protobuf

REQUESTS = [next(workload.Workload(seed).requests(1)) for seed in (1, 2, 3)]
DOCUMENTS = [workload.to_json(request) for request in REQUESTS]
LINES = "".join(json.dumps(document) + "\n" for document in DOCUMENTS)
BODIES = [request.SerializeToString() for request in REQUESTS]
RESOURCE_SPANS = [
    resource_spans for document in DOCUMENTS for resource_spans in document["resourceSpans"]
]


@pytest.fixture(params=["at once", "in chunks"])
def any_window_size(request, monkeypatch):
    if request.param == "in chunks":
        monkeypatch.setattr(text_window, "WINDOW_SIZE", 700)
        monkeypatch.setattr(otlp_protobuf, "_CHUNK_BYTES", 700)


def reverse_keys(value):
    """Reverse the order of all keys, so that spans come before their scope and resource."""
    if isinstance(value, dict):
        return {key: reverse_keys(value[key]) for key in reversed(value)}
    return [reverse_keys(item) for item in value] if isinstance(value, list) else value


def logs_and_metrics_bodies():
    logs, metrics = LogsData(), MetricsData()
    logs.resource_logs.add().scope_logs.add().log_records.add(time_unix_nano=1)
    metrics.resource_metrics.add().scope_metrics.add().metrics.add(name="n").sum.data_points.add()
    return logs.SerializeToString(), metrics.SerializeToString()


def read(tmp_path, content):
    path = tmp_path / "traces"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    results = list(reader.read(path))
    spans = [repr(span) for result in results if isinstance(result, list) for span in result]
    return spans, [result.text for result in results if isinstance(result, reader.Problem)]


FORMS = {
    "protobuf": b"".join(BODIES),
    "length-prefixed protobuf": b"".join(len(body).to_bytes(4) + body for body in BODIES),
    "gzipped protobuf": b"".join(map(gzip.compress, BODIES)),
    "one request": json.dumps({"resourceSpans": RESOURCE_SPANS}),
    "one pretty request": json.dumps({"resourceSpans": RESOURCE_SPANS}, indent="\t"),
    "context last": json.dumps(reverse_keys({"resourceSpans": RESOURCE_SPANS})),
    "no indent": json.dumps(DOCUMENTS, indent=0),
    "a request a line": "[" + ",\n".join(LINES.splitlines()) + "]",
    "no line ends": LINES.replace("\n", ""),
    "Tempo": json.dumps({"batches": RESOURCE_SPANS}).replace(
        "scopeSpans", "instrumentationLibrarySpans"
    ),
    "Tempo's API v2": json.dumps({"trace": {"resourceSpans": RESOURCE_SPANS}, "metrics": {}}),
    "Jaeger's API v3": json.dumps({"result": {"resourceSpans": RESOURCE_SPANS}}),
    "a BOM on each line": "".join("\ufeff" + line for line in LINES.splitlines(True)),
    "UTF-16 with no BOM": ("\n" + LINES).encode("utf-16-le"),
    "PowerShell": json.dumps(DOCUMENTS, indent=4).replace("\n", "\r\n").encode("utf-16"),
    "gzip": gzip.compress(LINES.encode(), mtime=0),
    "array": json.dumps(DOCUMENTS),
    "pretty array": json.dumps(DOCUMENTS, indent=2),
    "pretty documents": "\n".join(json.dumps(document, indent=2) for document in DOCUMENTS),
    "base64 ids and named enums": json.dumps([MessageToDict(r) for r in REQUESTS]),
    "snake case": json.dumps(
        [MessageToDict(r, preserving_proto_field_name=True) for r in REQUESTS]
    ),
    "blank lines and CRLF": "\n\n" + LINES.replace("\n", "\r\n\r\n"),
    "BOM": LINES.encode("utf-8-sig"),
    "UTF-16": LINES.encode("utf-16"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_layout_and_encoding_gives_the_same_spans(tmp_path, any_window_size, form):
    expected, _ = read(tmp_path, LINES)
    assert len(expected) == 48
    assert read(tmp_path, FORMS[form]) == (expected, [])


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (b'{"doubleValue": NaN}', "NaN"),
        (b'{"doubleValue": 1e999}', "Infinity"),
        (b'{"intValue": %d}' % 10**30, str(10**30)),
        (rb'{"stringValue": "a\ud83d"}', "a?"),
        (rb'{"stringValue": "\udc00a"}', "?a"),
        (b'{"stringValue": "caf\xe9"}', "caf\ufffd"),
    ],
)
def test_values_that_strict_json_parsers_reject_are_read(
    tmp_path, any_window_size, value, expected
):
    content = FORMS["one request"].encode().replace(b'{"stringValue": "invoke_workflow"}', value)
    spans, problems = read(tmp_path, content)
    assert (len(spans), problems) == (48, [])
    assert f"'gen_ai.operation.name': {expected!r}" in spans[0]


@pytest.mark.parametrize("number", [1, 2, 3])
def test_a_bad_line_is_reported_and_the_other_lines_are_read(tmp_path, number):
    lines = LINES.splitlines()
    lines[number - 1] = lines[number - 1][:500]
    spans, [problem] = read(tmp_path, "\n".join(lines))
    assert len(spans) == 32
    assert problem.startswith(f"line {number}: not valid JSON")


def test_a_line_truncated_at_any_point_loses_only_its_own_spans(tmp_path):
    first, second, third = LINES.splitlines()
    for end in range(1, 900):
        spans, [problem] = read(tmp_path, f"{first}\n{second[:end]}\n{third}\n")
        assert (len(spans), problem[:7]) == (32, "line 2:"), end


def test_a_truncated_line_longer_than_the_window_does_not_affect_the_next_line(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(text_window, "WINDOW_SIZE", 700)
    _, second, third = LINES.splitlines()
    expected, _ = read(tmp_path, LINES)
    for end in range(700, 1500):
        spans, [problem] = read(tmp_path, f"{second[:end]}\n{third}\n")
        assert (spans[-16:], problem[:7]) == (expected[-16:], "line 1:"), end


def test_each_bad_line_is_reported_with_its_number(tmp_path):
    first, second, third = LINES.splitlines()
    lines = ["oops", first, second[:90], second[:200], "", "[1]", "\0\0", second[:50] + third]
    spans, problems = read(tmp_path, "\r\n".join(lines))
    assert len(spans) == 32
    assert [problem.split(":")[0] for problem in problems] == [
        f"line {number}" for number in (1, 3, 4, 6, 7, 8)
    ]


@pytest.mark.parametrize(
    "form",
    ["protobuf", "length-prefixed protobuf", "pretty array", "one pretty request", "one request"],
)
def test_the_complete_spans_of_a_truncated_file_are_read(tmp_path, any_window_size, form):
    expected, _ = read(tmp_path, LINES)
    content, span_counts = FORMS[form], []
    for end in range(len(content) // 7, len(content), 997):
        spans, [problem] = read(tmp_path, content[:end])
        assert spans == expected[: len(spans)]
        assert "cut off" in problem
        if isinstance(content, str):
            assert problem.startswith(f"line {len(content[:end].rstrip().splitlines())}:")
        span_counts.append(len(spans))
    assert span_counts == sorted(span_counts)
    assert span_counts[-1] >= 46


def test_the_complete_spans_of_a_truncated_gzip_file_are_read(tmp_path):
    spans, problems = read(tmp_path, FORMS["gzip"][:-200])
    assert len(spans) == 32
    assert "gzip data is cut off" in problems[0]


@pytest.mark.parametrize("form", ["pretty array", "pretty documents"])
def test_reading_resumes_at_the_next_document(tmp_path, any_window_size, form):
    lines = FORMS[form].splitlines()
    lines[60] = "oops"
    spans, [problem] = read(tmp_path, "\n".join(lines))
    assert spans[-32:] == read(tmp_path, LINES)[0][-32:]
    assert problem.startswith("line 61:")


@pytest.mark.parametrize("form", ["JSON", "context last", "protobuf"])
def test_one_huge_request_is_read_in_bounded_memory(tmp_path, monkeypatch, form):
    monkeypatch.setattr(text_window, "WINDOW_SIZE", 2**14)
    monkeypatch.setattr(otlp_protobuf, "_CHUNK_BYTES", 2**14)
    request = type(REQUESTS[0]).FromString(BODIES[0])
    spans = request.resource_spans[0].scope_spans[0].spans
    spans.extend(list(spans) * 149)
    document = workload.to_json(request)
    text = json.dumps(reverse_keys(document) if form == "context last" else document)
    path = tmp_path / "traces"
    path.write_bytes(request.SerializeToString() if form == "protobuf" else text.encode())
    tracemalloc.start()
    try:
        count = sum(len(result) for result in reader.read(path))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert count == 2400
    assert peak < path.stat().st_size / 3


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        ("name,cost\nplanner,3\n", "is not OTLP"),
        ("\nnotes\n", "is not OTLP"),
        (b"\x89PNG\r\n\x1a\n\x00\x00", "is not OTLP"),
        ('{"name": "my-package"}', "is JSON, but not OTLP"),
        ("[1, 2, 3]", "is JSON, but not OTLP"),
        ("{}", "holds no spans"),
        ('{"resourceLogs": []}', "logs or metrics"),
        (FORMS["protobuf"][:60], "cut off"),
        (FORMS["gzip"][:60], "gzip data is cut off"),
        *((body, "logs or metrics") for body in logs_and_metrics_bodies()),
        ('{"level": "info"}\n' * 500, "is JSON, but not OTLP"),
        ("[section]\nkey = 1\n", "not valid JSON"),
        ('[{"traceId": "a", "id": "b"}]', "Zipkin"),
        ('{"traces": [{"traceID": "a"}]}', "search results"),
        ('{"data": null, "errors": [{"code": 404, "msg": "trace not found"}]}', "not found"),
        (b"PK\x03\x04\x14\x00", "zip archive"),
        (b"\x00\x00\x01\x00\x28\xb5\x2f\xfd", "zstd"),
        ("[" * 100_000, "nested too deeply"),
    ],
    ids=lambda value: ascii(value[:20]),
)
def test_a_file_without_spans_gets_one_problem_that_names_the_cause(tmp_path, content, cause):
    spans, [problem] = read(tmp_path, content)
    assert (spans, cause in problem) == ([], True)
