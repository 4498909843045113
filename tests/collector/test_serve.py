"""A real collector, and real exporters."""

import gzip
import json
import socket
import urllib.request
import zlib
from concurrent.futures import ThreadPoolExecutor

import pytest
from google.rpc.status_pb2 import Status
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter as GrpcExporter
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

import workload
from hoptrace_collector import HoptraceError, connect
from support.processes import RECORDINGS, collector, hoptrace, post, report

PROTOBUF = "application/x-protobuf"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    store = tmp_path_factory.mktemp("store")
    with collector(store) as process:
        process.store, process.traces = store, f"{process.url}/v1/traces"
        yield process


def one_run(seed):
    [request] = workload.Workload(seed).requests(1)
    return request, request.resource_spans[0].scope_spans[0].spans[0].trace_id.hex()


def stored(server, trace_id):
    return connect(server.store).sql(
        "from spans where trace_id = $id order by span_id", {"id": trace_id}
    )


@pytest.mark.parametrize("way", ["plain", "gzip", "grpc"])
def test_the_stock_exporters(server, way):
    if way == "grpc":
        exporter = GrpcExporter(server.grpc, insecure=True)
    else:
        exporter = OTLPSpanExporter(
            server.traces, compression=Compression.Gzip if way == "gzip" else None
        )
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    attributes = {"text": "nul\x00é", "zero": 0, "no": False, "nan": float("nan"), "list": [1, 2]}
    with provider.get_tracer("test").start_as_current_span(way, attributes=attributes) as span:
        trace_id = f"{span.get_span_context().trace_id:032x}"
    provider.shutdown()
    [row] = stored(server, trace_id).to_dicts()
    assert (row["name"], json.loads(row["attributes"])) == (way, attributes | {"nan": "NaN"})


def test_both_encodings_give_the_same_rows_and_are_answered_in_kind(server):
    request, trace_id = one_run(1)
    assert post(server.traces, request.SerializeToString(), PROTOBUF) == (200, PROTOBUF, b"")
    rows = stored(server, trace_id)
    text = json.dumps(workload.to_json(request)).replace(trace_id, trace_id.upper()).encode()
    for encoding, body in (("gzip", gzip.compress(text)), ("deflate", zlib.compress(text))):
        reply = post(
            server.traces, body, "application/json; charset=utf-8", Content_Encoding=encoding
        )
        assert reply == (200, "application/json", b"{}")
    assert rows.height == 16
    assert stored(server, trace_id).equals(rows)


def test_one_bad_span_does_not_cost_its_batch(server):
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
        (gzip.compress(bytes(65 * 2**20)), PROTOBUF, {"Content_Encoding": "gzip"}, 413),
        (b"{}", "text/plain", {}, 415),
        (b"{}", PROTOBUF, {"Content_Encoding": "br"}, 415),
    ],
    ids=range(10),
)
def test_statuses(server, body, content_type, headers, status):
    got, reply_type, reply = post(server.traces, body, content_type, **headers)
    assert got == status
    if status != 200:
        assert (
            Status.FromString(reply).message
            if reply_type == PROTOBUF
            else json.loads(reply)["message"]
        )


def test_health(server):
    with urllib.request.urlopen(f"{server.url}/healthz") as reply:
        assert reply.status == 200


@pytest.mark.parametrize("headers", [{"Origin": "https://example.com"}, {"Host": "example.com"}])
def test_a_web_page_cannot_query(server, headers):
    body = json.dumps({"sql": "select 1", "parameters": {}}).encode()
    assert post(f"{server.url}/internal/query", body)[0] == 200
    assert post(f"{server.url}/internal/query", body, **headers)[0] == 403


def test_commands_work_through_it(server):
    file = RECORDINGS / "pydantic_ai_native" / "traces.otlp.jsonl"
    hoptrace("import", file, "--store", server.store)
    assert "coordinator" in [row["agent"] for row in report("agents", "--store", server.url)]
    with pytest.raises(HoptraceError, match="read-only"):
        connect(server.url).sql("delete from internal.spans")


def test_a_query_sees_every_span_acknowledged_before_it(server):
    def send_and_look(seed):
        request, trace_id = one_run(seed)
        post(server.traces, request.SerializeToString(), PROTOBUF)
        return connect(server.store).runs(trace_id)["spans"].item()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(send_and_look, range(100, 116))) == [16] * 16


def test_what_was_acknowledged_survives_a_kill_and_a_resend(store):
    body = one_run(3)[0].SerializeToString()
    for _ in range(2):
        with collector(store) as server:
            assert post(f"{server.url}/v1/traces", body, PROTOBUF)[0] == 200
            server.kill()
        assert connect(store).runs().select("spans", "model_calls").rows() == [(16, 5)]


def test_it_stops_cleanly(store):
    with collector(store) as server:
        connect(store).runs()
    assert server.returncode == 0
    assert not (store / "hoptrace.address").exists()


def test_a_busy_port_is_one_line(store):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = hoptrace("serve", "--store", store, "--port", taken.getsockname()[1], check=False)
    [line] = done.stderr.splitlines()
    assert (done.returncode, "already in use" in line, "--port" in line) == (1, True, True)


def test_a_second_collector_for_a_store_is_one_line(server):
    done = hoptrace("serve", "--store", server.store, "--port", 0, "--grpc-port", 0, check=False)
    [line] = done.stderr.splitlines()
    assert (done.returncode, server.url in line) == (1, True)
    assert connect(server.store).sql("select 1").item() == 1
