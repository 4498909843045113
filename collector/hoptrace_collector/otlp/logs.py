"""Decodes OTLP logs, and keeps the GenAI events among them: content and evaluations.

Each is stored as a child of the span that it is about, and so is deduplicated as spans are.
"""

import hashlib
from typing import Any

import orjson
from google.protobuf.message import DecodeError
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData

from hoptrace_analysis.model.span import LOG_SCOPE, Span
from hoptrace_collector.otlp import json as otlp_json
from hoptrace_collector.otlp import protobuf
from hoptrace_collector.otlp.decoded import Decoded, NotOtlpError
from hoptrace_collector.otlp.json import hex_id, integer, list_at, text_at


def from_protobuf(body: bytes) -> Decoded:
    try:
        request = LogsData.FromString(body)
    except DecodeError as error:
        raise NotOtlpError(f"not an OTLP protobuf request ({error})") from None
    decoded = Decoded()
    for by_scope in (scope for resource in request.resource_logs for scope in resource.scope_logs):
        for record in by_scope.log_records:
            _keep(
                decoded,
                (record.trace_id.hex(), record.span_id.hex()),
                record.event_name,
                record.time_unix_nano or record.observed_time_unix_nano,
                protobuf.attributes_of(record.attributes),
                protobuf.value_of(record.body),
            )
    return decoded


def from_json(body: bytes) -> Decoded:
    return from_document(otlp_json.parse(body))


def from_document(document: Any) -> Decoded:
    decoded = Decoded()
    try:
        if "resource_logs" in document:
            document = otlp_json.camel_cased(document)
        scopes = (s for r in list_at(document, "resourceLogs") for s in list_at(r, "scopeLogs"))
        for record in (record for scope in scopes for record in list_at(scope, "logRecords")):
            try:
                _keep_json(decoded, record)
            except otlp_json.MALFORMED:
                decoded.reject("a log record", "a field has the wrong type or is missing")
    except (*otlp_json.MALFORMED, RecursionError):
        raise NotOtlpError("not an OTLP JSON request of logs") from None
    return decoded


def _keep_json(decoded: Decoded, record: Any) -> None:
    _keep(
        decoded,
        (hex_id(record.get("traceId"), 16), hex_id(record.get("spanId"), 8)),
        text_at(record, "eventName"),
        integer(record.get("timeUnixNano")) or integer(record.get("observedTimeUnixNano")),
        otlp_json.attributes_of(record),
        otlp_json.value_of(record.get("body"), 0),
    )


def _keep(
    decoded: Decoded,
    ids: tuple[str, str],
    name: str,
    at_ns: int,
    attributes: dict[str, Any],
    body: Any,
) -> None:
    name = name or str(attributes.get("event.name", ""))
    trace_id, about = ids
    is_placed = len(trace_id) == 32 and bool(trace_id.strip("0"))
    if not name.startswith("gen_ai.") or not (is_placed or "gen_ai.response.id" in attributes):
        return
    if body is not None:
        attributes["body"] = body
    # The same record gets the same ids however often it is sent.
    digest = hashlib.sha256(
        orjson.dumps([ids, name, at_ns, attributes], option=orjson.OPT_SORT_KEYS)
    ).hexdigest()
    at_ns = min(max(at_ns, 1), 2**63 - 1)
    record = Span(
        trace_id if is_placed else digest[:32], digest[32:48], about or None, name, at_ns, at_ns
    )
    record.scope, record.attributes = LOG_SCOPE, attributes
    decoded.keep(record)
