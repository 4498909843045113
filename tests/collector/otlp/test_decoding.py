"""Seeded property tests: for any input, decoders and importers give spans or a clear error."""

import gzip
import json
from dataclasses import asdict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import workload
from hoptrace_analysis.attribution.settings import NO_SETTINGS
from hoptrace_analysis.facts import batch
from hoptrace_analysis.model.span import deduplicate
from hoptrace_collector import HoptraceError
from hoptrace_collector.importers import reader
from hoptrace_collector.otlp import encode, requests
from hoptrace_collector.otlp.json import decode_value
from hoptrace_collector.store import rows
from support.otlp import spans_in

REQUEST = next(workload.Workload(content=False).requests(1))
BODY = REQUEST.SerializeToString()
LOG = {
    "eventName": "gen_ai.evaluation.result",
    "traceId": "1" * 32,
    "spanId": "2" * 16,
    "timeUnixNano": "1",
    "attributes": [{"key": "gen_ai.evaluation.score.value", "value": {"doubleValue": 1}}],
    "body": {"kvlistValue": {"values": [{"key": "a", "value": {"intValue": 1}}]}},
}
DOCUMENTS = {
    "traces": workload.to_json(REQUEST),
    "logs": {"resourceLogs": [{"scopeLogs": [{"logRecords": [LOG]}]}]},
}
TAG = {"key": "gen_ai.agent.name", "type": "string", "value": "a"}
JAEGER_SPAN = {
    "traceID": "1" * 32,
    "spanID": "2" * 16,
    "operationName": "a",
    "processID": "p",
    "startTime": 10**15,
    "duration": 5,
    "tags": [TAG],
    "logs": [{"timestamp": 1, "fields": [TAG]}],
    "references": [{"refType": "CHILD_OF", "traceID": "1" * 32, "spanID": "3" * 16}],
}
FILES = [
    *DOCUMENTS.values(),
    {"data": [{"spans": [JAEGER_SPAN], "processes": {"p": {"serviceName": "s", "tags": [TAG]}}}]},
    {"batches": DOCUMENTS["traces"]["resourceSpans"]},
    {
        "name": "a",
        "context": {"trace_id": "0x" + "1" * 32, "span_id": "0x" + "2" * 16},
        "kind": "SpanKind.INTERNAL",
        "parent_id": None,
        "status": {"status_code": "ERROR"},
        "start_time": "2026-12-01T00:00:00Z",
        "end_time": "2026-12-01T00:00:01Z",
        "attributes": {"a": 1},
        "links": [],
        "resource": {"attributes": {"service.name": "s"}},
        "events": [{"name": "e", "timestamp": "2026-12-01T00:00:00Z", "attributes": {}}],
    },
]
EDGE_CASES = st.sampled_from(
    ["\ud800", "\x00", "", "-1", "1e999", "f" * 16, 2**63, 2**64, -(2**70), 0]
)
ANY_JSON_VALUE = st.recursive(
    EDGE_CASES | st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=3,
)
ATTRIBUTE_VALUES = st.recursive(
    st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.floats() | st.text() | st.binary(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=6,
)
MORE_EXAMPLES = settings(max_examples=3 * settings().max_examples)


@st.composite
def with_damaged_bytes(draw, data):
    data = bytearray(data)
    for _ in range(draw(st.integers(1, 3))):
        offset = draw(st.integers(0, len(data)))
        data[offset : offset + draw(st.sampled_from([0, 1, 1, 1, 9, len(data)]))] = draw(
            st.binary(max_size=2)
        )
    return bytes(data)


def walk_fields(container):
    for key in container if isinstance(container, dict) else range(len(container)):
        yield container, key
        if isinstance(container[key], dict | list):
            yield from walk_fields(container[key])


@st.composite
def with_one_value_replaced(draw, document):
    """Encode the document with one value replaced. Every field name is equally likely."""
    document = json.loads(json.dumps(document))
    fields = list(walk_fields(document))
    field_name = draw(st.sampled_from(sorted({str(key) for _, key in fields})))
    candidates = [field for field in fields if str(field[1]) == field_name]
    container, key = candidates[draw(st.integers(0, len(candidates) - 1))]
    container[key] = draw(ANY_JSON_VALUE)
    return json.dumps(document).encode()


def assert_usable(spans):
    """Check that the spans can be stored, read back and analysed without an incident."""
    stored = rows.to_spans(rows.with_sizes(rows.to_table(spans)))
    assert list(map(asdict, stored)) == list(map(asdict, spans))
    facts = batch.compute_facts(batch.read_traces(deduplicate(stored)), (), NO_SETTINGS)
    assert facts["incidents"].to_pylist() == []


def assert_decoded_or_rejected(body, signal, is_json):
    try:
        decoded = requests.decode(body, signal, is_json)
    except HoptraceError as error:
        assert "\n" not in str(error)
    else:
        assert bool(decoded.rejected) == bool(decoded.first_rejection)
        (decoded.first_rejection or "").encode()
        assert_usable(decoded.spans)


@MORE_EXAMPLES
@given(with_damaged_bytes(BODY), st.sampled_from(["traces", "logs"]))
def test_damaged_protobuf_is_decoded_or_rejected(body, signal):
    assert_decoded_or_rejected(body, signal, is_json=False)


@pytest.mark.parametrize("signal", DOCUMENTS)
@MORE_EXAMPLES
@given(st.data())
@pytest.mark.slow
def test_json_with_any_value_in_any_field_is_decoded_or_rejected(signal, data):
    assert_decoded_or_rejected(
        data.draw(with_one_value_replaced(DOCUMENTS[signal])), signal, is_json=True
    )


@MORE_EXAMPLES
@given(
    st.one_of(
        *map(with_one_value_replaced, FILES),
        *(with_damaged_bytes(json.dumps(document).encode()) for document in FILES[1:3]),
        with_damaged_bytes(BODY),
        with_damaged_bytes(gzip.compress(BODY, mtime=0)),
    )
)
def test_any_file_gives_spans_or_problems(tmp_path_factory, data):
    path = tmp_path_factory.getbasetemp() / "damaged"
    path.write_bytes(data)
    results = list(reader.read(path))
    assert results
    assert_usable([span for result in results if isinstance(result, list) for span in result])


def set_any_value(any_value, value):
    if isinstance(value, list):
        any_value.array_value.SetInParent()
        for item in value:
            set_any_value(any_value.array_value.values.add(), item)
    elif isinstance(value, dict):
        any_value.kvlist_value.SetInParent()
        for key, item in value.items():
            set_any_value(any_value.kvlist_value.values.add(key=key).value, item)
    else:
        names = {bool: "bool", int: "int", float: "double", str: "string", bytes: "bytes"}
        setattr(any_value, f"{names[type(value)]}_value", value)


@given(st.dictionaries(st.text(), ATTRIBUTE_VALUES, max_size=4))
def test_both_encodings_and_the_encoder_agree(attributes):
    request = type(REQUEST).FromString(BODY)
    del spans_in(request)[1:]
    for key, value in attributes.items():
        set_any_value(spans_in(request)[0].attributes.add(key=key).value, value)
    [from_protobuf] = requests.decode(request.SerializeToString(), "traces", is_json=False).spans
    for text in (
        json.dumps(workload.to_json(request)).encode(),
        *encode.encode_requests([from_protobuf]),
    ):
        [from_json] = requests.decode(text, "traces", is_json=True).spans
        assert asdict(from_json) == asdict(from_protobuf)


def test_an_unknown_field_in_a_value_is_ignored():
    assert decode_value({"addedLater": 1, "intValue": "7"}, 0) == 7
