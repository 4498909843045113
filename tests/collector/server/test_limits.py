"""Requests that are too large, too deep or too many are rejected clearly, and harm nothing else."""

import gzip
import json
import sys
import time
from contextlib import ExitStack

import grpc
import pytest
import zstandard
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

import workload
from hoptrace_collector import HoptraceError, connect, limits
from hoptrace_collector.otlp import requests
from hoptrace_collector.otlp.wire import delimited
from support.literal import job
from support.otlp import PROTOBUF, begun, export, one_run, spans_in, stored
from support.processes import collector, hoptrace, post
from support.stores import fill

MIB = 2**20


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with collector(tmp_path_factory.mktemp("store"), HOPTRACE_MAX_REQUEST_MB="20") as process:
        yield process


def as_request(span):
    return delimited(0x0A, delimited(0x12, delimited(0x12, span)))


@pytest.mark.parametrize(
    ("encoding", "compress"), [("", bytes), ("gzip", gzip.compress), ("zstd", zstandard.compress)]
)
def test_an_oversized_request_is_rejected_whether_compressed_or_not(server, encoding, compress):
    status, _, body = post(
        server.traces, compress(bytes(40 * MIB)), PROTOBUF, Content_Encoding=encoding
    )
    assert (status, "over 20 MiB" in Status.FromString(body).message) == (413, True)


@pytest.mark.parametrize("compression", [None, grpc.Compression.Gzip])
def test_grpc_has_the_same_size_limit(server, compression):
    with pytest.raises(grpc.RpcError) as raised:
        export(server, bytes(21 * MIB), compression=compression)
    assert raised.value.code() is grpc.StatusCode.RESOURCE_EXHAUSTED
    examples = (str(connect(server.store).doctor()["examples"].to_list()) for _ in range(100))
    assert any("a gRPC message" in text for text in examples)


@pytest.mark.parametrize(
    ("body", "is_json"),
    [
        (as_request(b"\x5a\x00" * 1001), False),
        (b'{"resourceSpans":[' + b"{}," * 1001 + b"{}]}", True),
        (b'{"other":[' + b"1," * 4001 + b"1]}", True),
    ],
    ids=range(3),
)
def test_a_flood_of_tiny_values_is_rejected_before_it_is_parsed(monkeypatch, body, is_json):
    monkeypatch.setattr(limits, "VALUES_PER_REQUEST", 1000)
    with pytest.raises(requests.TooLargeError, match="1,000 values"):
        requests.decode(body, "traces", is_json)


def test_a_small_request_that_expands_when_decoded_is_rejected(server):
    request, _ = one_run(11)
    request.resource_spans[0].resource.attributes.add(key="a").value.string_value = "x" * 2 * MIB
    events = as_request(b"\x5a\x00" * 200_001)
    for body, cause in ((request.SerializeToString(), "20 MiB"), (events, "200,000 spans, events")):
        status, _, reply = post(server.traces, body, PROTOBUF)
        assert (status, cause in Status.FromString(reply).message) == (413, True)


@pytest.mark.slow
def test_large_spans_may_add_up_to_more_than_the_memory(store, monkeypatch):
    monkeypatch.setenv(limits.MEMORY_MB, "256")
    jobs = [job(10 * n) for n in range(150)]
    for spans in jobs:
        spans[-1].attributes["gen_ai.input.messages"] = "x" * 2 * MIB
    db = fill(store, *([span for spans in jobs[n::5] for span in spans] for n in range(5)))
    assert db.agents()["model_calls"].item() == 150
    assert db.postmortem(jobs[7][0].trace_id).cost_usd == 0.002


def test_a_string_counts_as_one_value_whatever_it_contains(monkeypatch):
    monkeypatch.setattr(limits, "VALUES_PER_REQUEST", 1000)
    request, _ = one_run(1)
    spans_in(request)[0].attributes.add(key="text").value.string_value = '\\"{[,\x5a\x00' * 5000
    as_json = json.dumps(workload.to_json(request)).encode()
    assert len(requests.decode(as_json, "traces", is_json=True).spans) == 16
    assert len(requests.decode(request.SerializeToString(), "traces", is_json=False).spans) == 16


def test_an_oversized_attribute_is_truncated_and_reported_and_its_call_still_counts(server):
    request, trace_id = one_run(2)
    spans_in(request)[2].attributes.add(key="image").value.string_value = "x" * 17 * MIB
    status, _, body = post(server.traces, request.SerializeToString(), PROTOBUF)
    warning = ExportTraceServiceResponse.FromString(body).partial_success
    assert (status, warning.rejected_spans) == (200, 0)
    assert "'chat gpt-4.1': image is over 16 MiB" in warning.error_message
    db = connect(server.store)
    assert db.runs(trace_id).select("spans", "model_calls").row(0) == (16, 5)
    assert db.sql("select max(length(attributes ->> 'image')) from spans").item() == 16 * MIB + 6
    assert "cut_attributes" in db.doctor()["check"]


def nested_attribute(depth):
    value = b"\x18\x01"
    for _ in range(depth):
        value = delimited(0x32, delimited(0x0A, delimited(0x12, value)))
    return delimited(0x4A, b"\x0a\x01k" + delimited(0x12, value))


@pytest.mark.parametrize(
    ("seed", "field", "accepted"),
    [
        (3, nested_attribute(30), 16),
        (4, nested_attribute(5000), 15),
        (5, b"\x1a\x02\xff\xfe", 15),
        (6, b"\x4a\x7f", 15),
    ],
    ids=["30 deep", "5000 deep", "not UTF-8", "corrupt"],
)
def test_a_span_that_protobuf_cannot_parse_is_rejected_without_its_batch(
    server, seed, field, accepted
):
    request, trace_id = one_run(seed)
    last = spans_in(request).pop().SerializeToString()
    body = request.SerializeToString() + as_request(last + field)
    status, _, reply = post(server.traces, body, PROTOBUF)
    partial = ExportTraceServiceResponse.FromString(reply).partial_success
    assert (status, partial.rejected_spans) == (200, 16 - accepted)
    assert ("chat gpt-4o-mini" in partial.error_message) == (accepted < 16)
    assert stored(server, trace_id)["service"].to_list().count("newsroom") == 15


@pytest.mark.parametrize(
    ("seed", "depth", "accepted"), [(7, 30, 16), (8, 150, 15), (9, 100_000, 0)]
)
def test_nesting_in_json(server, seed, depth, accepted):
    request, trace_id = one_run(seed)
    spans_in(request)[-1].attributes.add(key="deep").value.string_value = "HERE"
    deep = '{"arrayValue":{"values":[' * depth + "]}}" * depth
    text = json.dumps(workload.to_json(request)).replace('{"stringValue": "HERE"}', deep)
    status, _, reply = post(server.traces, text.encode())
    assert (status, stored(server, trace_id).height) == (200 if accepted else 400, accepted)
    assert (b"nested" in reply) == (accepted < 16)


def test_overload_is_a_temporary_503(server):
    body = one_run(10)[0].SerializeToString()

    def wait_for_status(status, tries):
        for _ in range(tries):
            time.sleep(0.05)
            with begun(server, len(body), body) as connection:
                if (reply := connection.getresponse()).status == status:
                    return reply
        return None

    def send_while_full():
        with ExitStack() as slow_requests:
            for _ in range(2):
                slow_requests.enter_context(begun(server, 20 * MIB, bytes(20 * MIB - 1)))
            connect(server.store).sql("select 1")  # Queries have their own buffers.
            return wait_for_status(503, tries=20)

    # If the small request arrives before a slow one's last bytes, the slow one is deferred instead.
    rejection = next(filter(None, (send_while_full() for _ in range(10))))
    assert rejection.headers["Retry-After"] == "1"
    assert wait_for_status(200, tries=200)
    assert "deferred_requests" in connect(server.store).doctor()["check"]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux caps a process's data")
def test_a_query_cannot_exhaust_the_machines_memory(server):
    with pytest.raises(HoptraceError, match="ran out of memory"):
        connect(server.url).sql("select len(range(1000000000))")
    assert post(server.traces, one_run(12)[0].SerializeToString(), PROTOBUF)[0] == 200


def test_an_invalid_limit_is_a_one_line_error(store):
    result = hoptrace("serve", "--store", store, check=False, HOPTRACE_QUERY_ROWS="many")
    [line] = result.stderr.splitlines()
    assert (result.returncode, "HOPTRACE_QUERY_ROWS is 'many'" in line) == (1, True)
