"""Decodes an export request from the network. It may be hostile, so the limits are enforced."""

from itertools import groupby
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from hoptrace_analysis.model.span import Span
from hoptrace_collector import limits
from hoptrace_collector.otlp import json as otlp_json
from hoptrace_collector.otlp import logs, protobuf, wire
from hoptrace_collector.otlp.decoded import Decoded, NotOtlpError, TooLargeError

SIGNALS = ("traces", "logs", "metrics")
# Arrow's codec for each content encoding. Its gzip also reads zlib, which HTTP calls deflate.
ENCODINGS = {"gzip": "gzip", "x-gzip": "gzip", "deflate": "gzip", "zlib": "gzip", "zstd": "zstd"}
_CHUNK_BYTES = 2**20
_TRUNCATION_MARKER = "…[cut]"


def too_large_error() -> TooLargeError:
    return TooLargeError(
        f"the request is over {limits.request_bytes() / 2**20:g} MiB; "
        f"send smaller batches, or raise {limits.REQUEST_MB}"
    )


def decompress(body: bytes, encoding: str) -> bytes:
    """Decompress a body, and stop as soon as the result exceeds the limit on a request's size."""
    if encoding not in ENCODINGS or not body:
        return body
    chunks, bytes_left = [], limits.request_bytes()
    try:
        with pa.input_stream(pa.py_buffer(body), compression=ENCODINGS[encoding]) as stream:
            while chunk := stream.read(_CHUNK_BYTES):
                if (bytes_left := bytes_left - len(chunk)) < 0:
                    raise too_large_error()
                chunks.append(chunk)
    except (OSError, pa.ArrowException) as error:
        raise NotOtlpError(f"the body is not valid {encoding} ({error})") from None
    return b"".join(chunks)


def decode(body: bytes, signal: str, is_json: bool) -> Decoded:
    if signal == "metrics" or not body:
        return Decoded()
    limit = limits.VALUES_PER_REQUEST
    descriptor = (TracesData if signal == "traces" else LogsData).DESCRIPTOR
    if is_json:
        has_too_many_values = _exceeds_json_value_limit(body, limit)
    else:
        has_too_many_values = wire.exceeds_message_limit(body, descriptor, limit)
    if has_too_many_values:
        raise TooLargeError(f"the request holds over {limit:,} values; send smaller batches")
    if signal == "traces":
        decode_traces = otlp_json.decode if is_json else protobuf.decode_damaged
        decoded = decode_traces(body, limits.RECORDS_PER_REQUEST)
        if _stored_context_bytes(decoded.spans) > limits.request_bytes():
            raise too_large_error()
    else:
        decoded = logs.decode_json(body) if is_json else logs.decode_protobuf(body)
    if len(body) > limits.ATTRIBUTE_CHARACTERS:
        for span in decoded.spans:
            _truncate_attributes(span, decoded)
    return decoded


def _stored_context_bytes(spans: list[Span]) -> int:
    """Return the stored size of the resources and scopes, counting no further than the limit.

    They are sent once but stored with each of their spans, so a small request can be large.
    """
    total, limit = 0, limits.request_bytes()
    for _, same_context in groupby(spans, lambda span: id(span.extra)):
        first, *rest = same_context
        total += (1 + len(rest)) * len(orjson.dumps([first.resource, first.scope, first.extra]))
        if total > limit:
            break
    return total


def _exceeds_json_value_limit(text: bytes, limit: int) -> bool:
    """Estimate the number of values from the punctuation, without parsing the text."""

    def exceeds_limit(data: bytes) -> bool:
        return data.count(b"{") + data.count(b"[") > limit or data.count(b",") > 4 * limit

    if len(text) <= limit or not exceeds_limit(text):
        return False
    # Prompts are full of JSON too, so count again without the strings.
    codes = np.frombuffer(text.replace(b"\\\\", b"").replace(b'\\"', b""), np.uint8)
    is_in_string = np.logical_xor.accumulate(codes == ord('"'))
    return exceeds_limit(codes[~is_in_string].tobytes())


def _truncate_attributes(span: Span, decoded: Decoded) -> None:
    """Truncate oversized strings. The span is not rejected, because its usage counts as cost."""
    limit = limits.ATTRIBUTE_CHARACTERS

    def truncate(value: Any, key: str) -> Any:
        if isinstance(value, str) and len(value) > limit:
            decoded.truncations.append(
                f"span {span.name[:80]!r}: {key[:80]} is over {limit >> 20} MiB, and was truncated"
            )
            return value[:limit] + _TRUNCATION_MARKER
        if isinstance(value, dict):
            return {name: truncate(item, key or name) for name, item in value.items()}
        return [truncate(item, key) for item in value] if isinstance(value, list) else value

    span.attributes = truncate(span.attributes, "")
    for event_or_link in (*span.events, *span.links):
        event_or_link["attributes"] = truncate(event_or_link["attributes"], "")
