"""Seeded property tests: whatever comes, the decoders and importers give spans or a clear error."""

import gzip
import json
from dataclasses import asdict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import workload
from hoptrace_analysis.facts import batch
from hoptrace_analysis.model.span import deduplicate
from hoptrace_analysis.pricing.custom_prices import NO_CUSTOM_PRICES
from hoptrace_collector import HoptraceError
from hoptrace_collector.importers import reader
from hoptrace_collector.otlp import encode, requests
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
ODD = st.sampled_from(["\ud800", "\x00", "", "-1", "1e999", "f" * 16, 2**63, 2**64, -(2**70), 0])
ANYTHING = st.recursive(
    ODD | st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=3,
)
VALUES = st.recursive(
    st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.floats() | st.text() | st.binary(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=6,
)
EXAMPLES = settings(max_examples=3 * settings().max_examples)


@st.composite
def damaged(draw, data):
    data = bytearray(data)
    for _ in range(draw(st.integers(1, 3))):
        at = draw(st.integers(0, len(data)))
        data[at : at + draw(st.sampled_from([0, 1, 1, 1, 9, len(data)]))] = draw(
            st.binary(max_size=2)
        )
    return bytes(data)


def places(holder):
    for key in holder if isinstance(holder, dict) else range(len(holder)):
        yield holder, key
        if isinstance(holder[key], dict | list):
            yield from places(holder[key])


@st.composite
def altered(draw, document):
    """With one value replaced. Each kind of field is as likely as any other."""
    document = json.loads(json.dumps(document))
    found = list(places(document))
    kind = draw(st.sampled_from(sorted({str(key) for _, key in found})))
    alike = [place for place in found if str(place[1]) == kind]
    holder, key = alike[draw(st.integers(0, len(alike) - 1))]
    holder[key] = draw(ANYTHING)
    return json.dumps(document).encode()


def assert_usable(spans):
    """They can be stored and read back, and the analysis copes with them."""
    stored = rows.to_spans(rows.with_sizes(rows.to_table(spans)))
    assert list(map(asdict, stored)) == list(map(asdict, spans))
    facts = batch.compute_facts(batch.read_traces(deduplicate(stored)), (), NO_CUSTOM_PRICES)
    assert facts["incidents"].to_pylist() == []


def assert_taken_or_refused(body, signal, is_json):
    try:
        decoded = requests.decode(body, signal, is_json)
    except HoptraceError as error:
        assert "\n" not in str(error)
    else:
        assert bool(decoded.rejected) == bool(decoded.first_rejection)
        (decoded.first_rejection or "").encode()
        assert_usable(decoded.spans)


@EXAMPLES
@given(damaged(BODY), st.sampled_from(["traces", "logs"]))
def test_damaged_protobuf(body, signal):
    assert_taken_or_refused(body, signal, is_json=False)


@pytest.mark.parametrize("signal", DOCUMENTS)
@EXAMPLES
@given(st.data())
def test_json_with_anything_in_any_field(signal, data):
    assert_taken_or_refused(data.draw(altered(DOCUMENTS[signal])), signal, is_json=True)


@EXAMPLES
@given(
    st.one_of(
        *map(altered, FILES),
        *(damaged(json.dumps(each).encode()) for each in FILES[1:3]),
        damaged(BODY),
        damaged(gzip.compress(BODY, mtime=0)),
    )
)
def test_any_file_gives_spans_or_problems(tmp_path_factory, data):
    path = tmp_path_factory.getbasetemp() / "damaged"
    path.write_bytes(data)
    parts = list(reader.read(path))
    assert parts
    assert_usable([span for part in parts if isinstance(part, list) for span in part])


def put(slot, value):
    if isinstance(value, list):
        slot.array_value.SetInParent()
        for item in value:
            put(slot.array_value.values.add(), item)
    elif isinstance(value, dict):
        slot.kvlist_value.SetInParent()
        for key, item in value.items():
            put(slot.kvlist_value.values.add(key=key).value, item)
    else:
        names = {bool: "bool", int: "int", float: "double", str: "string", bytes: "bytes"}
        setattr(slot, f"{names[type(value)]}_value", value)


@given(st.dictionaries(st.text(), VALUES, max_size=4))
def test_both_encodings_and_the_encoder_agree(attributes):
    request = type(REQUEST).FromString(BODY)
    del spans_in(request)[1:]
    for key, value in attributes.items():
        put(spans_in(request)[0].attributes.add(key=key).value, value)
    [binary] = requests.decode(request.SerializeToString(), "traces", is_json=False).spans
    for text in (json.dumps(workload.to_json(request)).encode(), *encode.requests([binary])):
        [textual] = requests.decode(text, "traces", is_json=True).spans
        assert asdict(textual) == asdict(binary)
