"""The collector follows the OTLP specification, and works with real exporters."""

import gzip
import json
import shutil
import urllib.error
import urllib.request
import zlib

import grpc
import pytest
import zstandard
from google.rpc.status_pb2 import Status
from opentelemetry.exporter.otlp.proto.grpc.metric_exporter import OTLPMetricExporter as GrpcMetrics
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter as GrpcExporter
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader, MetricExportResult
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from prometheus_client.parser import text_string_to_metric_families

import workload
from hoptrace_collector import connect
from support.otlp import PROTOBUF, export, one_run, spans_in, stored
from support.processes import REPOSITORY, collector, hoptrace, needed, post, report, run

COMPRESSORS = {
    "gzip": lambda data: gzip.compress(data[:99]) + gzip.compress(data[99:]),
    "deflate": zlib.compress,
    "zstd": lambda data: zstandard.compress(data[:99]) + zstandard.compress(data[99:]),
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with collector(tmp_path_factory.mktemp("store")) as process:
        yield process


@pytest.mark.parametrize("transport", ["plain", "gzip", "deflate", "grpc", "grpc+gzip"])
def test_the_stock_exporters(server, transport):
    if transport.startswith("grpc"):
        compression = grpc.Compression.Gzip if "gzip" in transport else None
        exporter = GrpcExporter(server.grpc, insecure=True, compression=compression)
    else:
        exporter = OTLPSpanExporter(
            server.traces, compression=None if transport == "plain" else Compression(transport)
        )
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    attributes = {"text": "nul\x00é", "zero": 0, "no": False, "nan": float("nan"), "list": [1, 2]}
    with provider.get_tracer("test").start_as_current_span(
        transport, attributes=attributes
    ) as span:
        trace_id = f"{span.get_span_context().trace_id:032x}"
    provider.shutdown()
    [row] = stored(server, trace_id).to_dicts()
    assert (row["name"], json.loads(row["attributes"])) == (transport, attributes | {"nan": "NaN"})


def test_protobuf_and_json_give_the_same_rows_and_get_replies_in_their_own_encoding(server):
    request, trace_id = one_run(1)
    assert post(server.traces, request.SerializeToString(), PROTOBUF) == (200, PROTOBUF, b"")
    rows = stored(server, trace_id)
    text = json.dumps(workload.to_json(request)).replace(trace_id, trace_id.upper()).encode()
    for encoding, compress in COMPRESSORS.items():
        body = compress(text)
        reply = post(
            server.traces, body, "application/json; charset=utf-8", Content_Encoding=encoding
        )
        assert reply == (200, "application/json", b"{}")
    assert rows.height == 16
    assert stored(server, trace_id).equals(rows)


def test_one_bad_span_is_rejected_without_its_batch(server):
    request, trace_id = one_run(2)
    document = workload.to_json(request)
    document["resourceSpans"][0]["scopeSpans"][0]["spans"][-1]["spanId"] = "abc"
    status, _, body = post(server.traces, json.dumps(document).encode())
    assert (status, json.loads(body)["partialSuccess"]["rejectedSpans"]) == (200, "1")
    assert stored(server, trace_id).height == 15


@pytest.mark.parametrize(
    ("body", "content_type", "headers", "status"),
    [
        (b"", PROTOBUF, {}, 200),
        (b"{}", "application/json", {}, 200),
        (b"\xff\xff", PROTOBUF, {}, 400),
        (b"{", "application/json", {}, 400),
        (b"[1]", "application/json", {}, 400),
        (b'{"resourceSpans": 3}', "application/json", {}, 400),
        (b"plain", PROTOBUF, {"Content_Encoding": "gzip"}, 400),
        (gzip.compress(bytes(999))[:-9], PROTOBUF, {"Content_Encoding": "gzip"}, 400),
        (
            zstandard.compress(b"{} " * 99)[:-3],
            "application/json",
            {"Content_Encoding": "zstd"},
            400,
        ),
        (b"{}", "text/plain", {}, 415),
        (b"{}", PROTOBUF, {"Content_Encoding": "br"}, 415),
    ],
    ids=range(11),
)
def test_statuses(server, body, content_type, headers, status):
    actual_status, reply_type, reply = post(server.traces, body, content_type, **headers)
    assert actual_status == status
    if status != 200:
        assert (
            Status.FromString(reply).message
            if reply_type == PROTOBUF
            else json.loads(reply)["message"]
        )


@pytest.mark.install
def test_the_nodejs_json_exporter(server, tmp_path):
    shutil.copytree(
        REPOSITORY / "tests" / "collector" / "server" / "node", tmp_path, dirs_exist_ok=True
    )
    run([needed("npm"), "install", "--ignore-scripts", "--no-audit", "--no-fund"], cwd=tmp_path)
    for compression in ("none", "gzip"):
        trace_id = run(["node", "agent.mjs", server.traces, compression], cwd=tmp_path).stdout
        agents = connect(server.store).agents(trace_id).select("agent", "input_tokens", "cost_usd")
        assert agents.rows() == [("schreiberin 🖋", 1000, 0.002)]


@pytest.mark.parametrize(
    ("seed", "path"), [(10, "/v1/traces/"), (11, "/api/public/otel/v1/traces")]
)
def test_a_chunked_body_on_the_other_paths(server, seed, path):
    request, trace_id = one_run(seed)
    body = request.SerializeToString()
    chunks = (body[start : start + 1000] for start in range(0, len(body), 1000))
    assert post(server.url + path, chunks, PROTOBUF)[0] == 200
    assert stored(server, trace_id).height == 16


def test_other_methods_and_paths_are_rejected_with_a_status(server):
    with pytest.raises(urllib.error.HTTPError) as raised:
        urllib.request.urlopen(server.traces)
    with raised.value as reply:
        assert (reply.status, reply.headers["Allow"]) == (405, "POST")
    for path in ("/", "/v1/traces/v1/traces"):
        status, _, body = post(server.url + path, b"", PROTOBUF)
        assert (status, "POST traces to /v1/traces" in Status.FromString(body).message) == (
            404,
            True,
        )


def test_metrics_are_accepted_and_dropped(server):
    reader = InMemoryMetricReader()
    provider = MeterProvider([reader], shutdown_on_exit=False)
    provider.get_meter("test").create_counter("calls").add(1)
    metrics = reader.get_metrics_data()
    before = connect(server.store).sql("select count(*) from spans").item()
    for exporter in (
        OTLPMetricExporter(f"{server.url}/v1/metrics"),
        GrpcMetrics(server.grpc, insecure=True),
    ):
        assert exporter.export(metrics) is MetricExportResult.SUCCESS
    assert connect(server.store).sql("select count(*) from spans").item() == before


def test_one_bad_log_record_is_rejected_without_its_batch(server):
    good = {"eventName": "gen_ai.evaluation.result", "traceId": "7" * 32, "spanId": "7" * 16}
    logs = {"resourceLogs": [{"scopeLogs": [{"logRecords": [{"eventName": 5}, good]}]}]}
    status, _, body = post(f"{server.url}/v1/logs", json.dumps(logs).encode())
    assert (status, json.loads(body)["partialSuccess"]["rejectedLogRecords"]) == (200, "1")
    assert connect(server.store).sql("select run_id from scores").item() == "7" * 32


def test_grpc_accepts_a_large_batch_and_reports_errors_as_http_does(server):
    request, trace_id = one_run(20)
    spans_in(request)[0].attributes.add(key="text").value.string_value = "x" * 5 * 2**20
    spans_in(request)[-1].span_id = b"short"
    reply = ExportTraceServiceResponse.FromString(export(server, request.SerializeToString()))
    assert (reply.partial_success.rejected_spans, stored(server, trace_id).height) == (1, 15)
    with pytest.raises(grpc.RpcError) as raised:
        export(server, b"\xff\xff")
    assert raised.value.code() is grpc.StatusCode.INVALID_ARGUMENT


def test_odd_values_stay_safe_in_every_output(server):
    request, trace_id = one_run(21)
    planner, chat = spans_in(request)[1:3]
    planner.attributes[1].value.string_value = planner.name = "plan\x00ner"
    for pair in chat.attributes:
        if pair.key.endswith(("usage.input_tokens", "output_tokens")):
            pair.value.double_value = float("nan" if "input" in pair.key else "inf")
    post(server.traces, request.SerializeToString(), PROTOBUF)
    scope = ["--run", trace_id, "--store", server.store]
    row = next(row for row in report("agents", *scope) if row["agent"] == "plan\x00ner")
    assert (row["input_tokens"], row["cost_usd"], row["unpriced_calls"]) == (None, None, 1)
    assert 0 < connect(server.store).runs(trace_id)["cost_usd"].item() < 1
    for output_format in ("table", "csv"):
        assert "plan\\x00ner" in hoptrace("agents", *scope, "--format", output_format).stdout


def test_rejections_are_counted_and_outlive_the_collector(store):
    request, _ = one_run(22)
    spans_in(request)[-1].trace_id = b""
    with collector(store) as server:
        for _ in range(3):
            post(server.traces, b"{}", "text/plain")
            connect(store).runs()
        post(server.traces, request.SerializeToString(), PROTOBUF)
        with urllib.request.urlopen(f"{server.url}/metrics") as reply:
            families = text_string_to_metric_families(reply.read().decode())
    counts = {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}
    assert counts["hoptrace_requests_total", "traces", "415"] == 3
    assert counts["hoptrace_spans_accepted_total",] == 15
    assert counts["hoptrace_spans_rejected_total",] == 1
    problems = {row["check"]: row for row in connect(store).doctor().to_dicts()}
    assert (problems["refused_requests"]["count"], problems["rejected_spans"]["count"]) == (3, 1)
    assert "Content-Type" in problems["refused_requests"]["examples"][0]
    assert "chat gpt-4o-mini" in problems["rejected_spans"]["examples"][0]
    assert connect(store).sql("select count(*), count(distinct run_id) from spans").row(0) == (
        15,
        1,
    )
