"""Decodes OTLP logs, keeping only the GenAI events, which carry content and evaluations.

Each event is stored as a child span of the span that it describes, so it is deduplicated in the
same way as any other span.
"""

import hashlib
from typing import Any

import orjson
from google.protobuf.message import DecodeError
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData

from hoptrace_analysis.model.span import LOG_SCOPE, Span
from hoptrace_collector.otlp import json as otlp_json
from hoptrace_collector.otlp import protobuf
from hoptrace_collector.otlp.decoded import MALFORMED_FIELD, Decoded, NotOtlpError
from hoptrace_collector.otlp.json import decode_id, decode_integer, get_list, get_string


def decode_protobuf(body: bytes) -> Decoded:
    try:
        request = LogsData.FromString(body)
    except DecodeError as error:
        raise NotOtlpError(f"not an OTLP protobuf request ({error})") from None
    decoded = Decoded()
    for scope_logs in (
        scope for resource in request.resource_logs for scope in resource.scope_logs
    ):
        for record in scope_logs.log_records:
            _add_if_genai_event(
                decoded,
                (record.trace_id.hex(), record.span_id.hex()),
                record.event_name,
                record.time_unix_nano or record.observed_time_unix_nano,
                protobuf.decode_attributes(record.attributes),
                protobuf.decode_value(record.body),
            )
    return decoded


def decode_json(body: bytes) -> Decoded:
    return decode_document(otlp_json.parse(body))


def decode_document(document: Any) -> Decoded:
    decoded = Decoded()
    try:
        if "resource_logs" in document:
            document = otlp_json.camel_case_keys(document)
        records = (
            record
            for resource_logs in get_list(document, "resourceLogs")
            for scope_logs in get_list(resource_logs, "scopeLogs")
            for record in get_list(scope_logs, "logRecords")
        )
        for record in records:
            try:
                _add_json_record(decoded, record)
            except otlp_json.MALFORMED_ERRORS:
                decoded.reject("a log record", MALFORMED_FIELD)
    except (*otlp_json.MALFORMED_ERRORS, RecursionError):
        raise NotOtlpError("not an OTLP JSON request of logs") from None
    return decoded


def _add_json_record(decoded: Decoded, record: Any) -> None:
    _add_if_genai_event(
        decoded,
        (decode_id(record.get("traceId"), 16), decode_id(record.get("spanId"), 8)),
        get_string(record, "eventName"),
        decode_integer(record.get("timeUnixNano"))
        or decode_integer(record.get("observedTimeUnixNano")),
        otlp_json.decode_attributes(record),
        otlp_json.decode_value(record.get("body"), 0),
    )


def _add_if_genai_event(
    decoded: Decoded,
    ids: tuple[str, str],
    name: str,
    time_ns: int,
    attributes: dict[str, Any],
    body: Any,
) -> None:
    """Add a `gen_ai.*` event, if it has a trace id or a response id that ties it to a span."""
    name = name or str(attributes.get("event.name", ""))
    trace_id, parent_span_id = ids
    has_trace_id = len(trace_id) == 32 and bool(trace_id.strip("0"))
    if not name.startswith("gen_ai.") or not (has_trace_id or "gen_ai.response.id" in attributes):
        return
    if body is not None:
        attributes["body"] = body
    # The same record gets the same ids however often it is sent.
    digest = hashlib.sha256(
        orjson.dumps([ids, name, time_ns, attributes], option=orjson.OPT_SORT_KEYS)
    ).hexdigest()
    time_ns = min(max(time_ns, 1), 2**63 - 1)
    span = Span(
        trace_id if has_trace_id else digest[:32],
        digest[32:48],
        parent_span_id or None,
        name,
        time_ns,
        time_ns,
    )
    span.scope, span.attributes = LOG_SCOPE, attributes
    decoded.add(span)
