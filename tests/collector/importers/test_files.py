import gzip
import json
import tracemalloc

import pytest
from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData

import workload
from hoptrace_collector.importers import reader, window
from hoptrace_collector.importers.formats import protobuf

REQUESTS = [next(workload.Workload(seed).requests(1)) for seed in (1, 2, 3)]
DOCUMENTS = [workload.to_json(request) for request in REQUESTS]
LINES = "".join(json.dumps(document) + "\n" for document in DOCUMENTS)
BODIES = [request.SerializeToString() for request in REQUESTS]
BATCHES = [by_resource for document in DOCUMENTS for by_resource in document["resourceSpans"]]


@pytest.fixture(params=["whole", "in pieces"])
def any_size(request, monkeypatch):
    if request.param == "in pieces":
        monkeypatch.setattr(window, "SIZE", 700)
        monkeypatch.setattr(protobuf, "_PIECE_BYTES", 700)


def backwards(value):
    """With the spans before their scope and their resource."""
    if isinstance(value, dict):
        return {key: backwards(value[key]) for key in reversed(value)}
    return [backwards(item) for item in value] if isinstance(value, list) else value


def other_signals():
    logs, metrics = LogsData(), MetricsData()
    logs.resource_logs.add().scope_logs.add().log_records.add(time_unix_nano=1)
    metrics.resource_metrics.add().scope_metrics.add().metrics.add(name="n").sum.data_points.add()
    return logs.SerializeToString(), metrics.SerializeToString()


def read(tmp_path, content):
    path = tmp_path / "traces"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    parts = list(reader.read(path))
    spans = [repr(span) for part in parts if isinstance(part, list) for span in part]
    return spans, [part.text for part in parts if isinstance(part, reader.Problem)]


FORMS = {
    "protobuf": b"".join(BODIES),
    "framed protobuf": b"".join(len(body).to_bytes(4) + body for body in BODIES),
    "gzipped protobuf": b"".join(map(gzip.compress, BODIES)),
    "one request": json.dumps({"resourceSpans": BATCHES}),
    "one pretty request": json.dumps({"resourceSpans": BATCHES}, indent="\t"),
    "context last": json.dumps(backwards({"resourceSpans": BATCHES})),
    "no indent": json.dumps(DOCUMENTS, indent=0),
    "a request a line": "[" + ",\n".join(LINES.splitlines()) + "]",
    "no line ends": LINES.replace("\n", ""),
    "Tempo": json.dumps({"batches": BATCHES}).replace("scopeSpans", "instrumentationLibrarySpans"),
    "Tempo's API v2": json.dumps({"trace": {"resourceSpans": BATCHES}, "metrics": {}}),
    "Jaeger's API v3": json.dumps({"result": {"resourceSpans": BATCHES}}),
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
def test_the_form_makes_no_difference(tmp_path, any_size, form):
    expected, _ = read(tmp_path, LINES)
    assert len(expected) == 48
    assert read(tmp_path, FORMS[form]) == (expected, [])


@pytest.mark.parametrize("number", [1, 2, 3])
def test_a_bad_line_is_named_and_the_rest_is_kept(tmp_path, number):
    lines = LINES.splitlines()
    lines[number - 1] = lines[number - 1][:500]
    spans, [problem] = read(tmp_path, "\n".join(lines))
    assert len(spans) == 32
    assert problem.startswith(f"line {number}: not valid JSON")


def test_a_line_may_be_cut_anywhere(tmp_path):
    first, second, third = LINES.splitlines()
    for end in range(1, 900):
        spans, [problem] = read(tmp_path, f"{first}\n{second[:end]}\n{third}\n")
        assert (len(spans), problem[:7]) == (32, "line 2:"), end


def test_a_line_longer_than_the_window_does_not_swallow_the_next(tmp_path, monkeypatch):
    monkeypatch.setattr(window, "SIZE", 700)
    _, second, third = LINES.splitlines()
    expected, _ = read(tmp_path, LINES)
    for end in range(700, 1500):
        spans, [problem] = read(tmp_path, f"{second[:end]}\n{third}\n")
        assert (spans[-16:], problem[:7]) == (expected[-16:], "line 1:"), end


def test_each_bad_line_is_named(tmp_path):
    first, second, third = LINES.splitlines()
    lines = ["oops", first, second[:90], second[:200], "", "[1]", "\0\0", second[:50] + third]
    spans, problems = read(tmp_path, "\r\n".join(lines))
    assert len(spans) == 32
    assert [problem.split(":")[0] for problem in problems] == [
        f"line {number}" for number in (1, 3, 4, 6, 7, 8)
    ]


@pytest.mark.parametrize(
    "form", ["protobuf", "framed protobuf", "pretty array", "one pretty request", "one request"]
)
def test_what_came_before_a_cut_is_kept(tmp_path, any_size, form):
    expected, _ = read(tmp_path, LINES)
    content, kept = FORMS[form], []
    for end in range(len(content) // 7, len(content), 997):
        spans, [problem] = read(tmp_path, content[:end])
        assert spans == expected[: len(spans)]
        assert "cut off" in problem
        if isinstance(content, str):
            assert problem.startswith(f"line {len(content[:end].rstrip().splitlines())}:")
        kept.append(len(spans))
    assert kept == sorted(kept)
    assert kept[-1] >= 46


def test_what_came_before_a_cut_in_gzip_is_kept(tmp_path):
    spans, problems = read(tmp_path, FORMS["gzip"][:-200])
    assert len(spans) == 32
    assert "gzip data is cut off" in problems[0]


@pytest.mark.parametrize("form", ["pretty array", "pretty documents"])
def test_reading_resumes_at_the_next_document(tmp_path, any_size, form):
    lines = FORMS[form].splitlines()
    lines[60] = "oops"
    spans, [problem] = read(tmp_path, "\n".join(lines))
    assert spans[-32:] == read(tmp_path, LINES)[0][-32:]
    assert problem.startswith("line 61:")


@pytest.mark.parametrize("form", ["JSON", "context last", "protobuf"])
def test_one_huge_request_is_not_held_whole(tmp_path, monkeypatch, form):
    monkeypatch.setattr(window, "SIZE", 2**14)
    monkeypatch.setattr(protobuf, "_PIECE_BYTES", 2**14)
    request = type(REQUESTS[0]).FromString(BODIES[0])
    spans = request.resource_spans[0].scope_spans[0].spans
    spans.extend(list(spans) * 149)
    document = workload.to_json(request)
    text = json.dumps(backwards(document) if form == "context last" else document)
    path = tmp_path / "traces"
    path.write_bytes(request.SerializeToString() if form == "protobuf" else text.encode())
    tracemalloc.start()
    try:
        count = sum(len(part) for part in reader.read(path))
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
        *((body, "logs or metrics") for body in other_signals()),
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
def test_what_is_not_otlp_gets_its_cause(tmp_path, content, cause):
    spans, [problem] = read(tmp_path, content)
    assert (spans, cause in problem) == ([], True)
