"""Decodes a request from the network, which may be made to hurt, within the limits."""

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
# Arrow's gzip also reads zlib's wrapping, which is what HTTP calls deflate.
ENCODINGS = {"gzip": "gzip", "x-gzip": "gzip", "deflate": "gzip", "zlib": "gzip", "zstd": "zstd"}
_PIECE_BYTES = 2**20
_CUT = "…[cut]"


def over_size() -> TooLargeError:
    return TooLargeError(
        f"the request is over {limits.request_bytes() / 2**20:g} MiB; "
        f"send smaller batches, or raise {limits.REQUEST_MB}"
    )


def unpack(body: bytes, encoding: str) -> bytes:
    if encoding not in ENCODINGS or not body:
        return body
    pieces, room = [], limits.request_bytes()
    try:
        with pa.input_stream(pa.py_buffer(body), compression=ENCODINGS[encoding]) as stream:
            while piece := stream.read(_PIECE_BYTES):
                if (room := room - len(piece)) < 0:
                    raise over_size()
                pieces.append(piece)
    except (OSError, pa.ArrowException) as error:
        raise NotOtlpError(f"the body is not valid {encoding} ({error})") from None
    return b"".join(pieces)


def decode(body: bytes, signal: str, is_json: bool) -> Decoded:
    if signal == "metrics" or not body:
        return Decoded()
    most = limits.VALUES_PER_REQUEST
    layout = (TracesData if signal == "traces" else LogsData).DESCRIPTOR
    if _has_more_values(body, most) if is_json else wire.has_more_messages(body, layout, most):
        raise TooLargeError(f"the request holds over {most:,} values; send smaller batches")
    if signal == "traces":
        decoded = (otlp_json.decode if is_json else protobuf.salvage)(
            body, limits.RECORDS_PER_REQUEST
        )
        if _repeated_bytes(decoded.spans) > limits.request_bytes():
            raise over_size()
    else:
        decoded = logs.from_json(body) if is_json else logs.from_protobuf(body)
    if len(body) > limits.ATTRIBUTE_CHARACTERS:
        for span in decoded.spans:
            _cut_attributes(span, decoded)
    return decoded


def _repeated_bytes(spans: list[Span]) -> int:
    """A resource and a scope are sent once, and stored with each of their spans."""
    total, most = 0, limits.request_bytes()
    for _, alike in groupby(spans, lambda span: id(span.extra)):
        first, *rest = alike
        total += (1 + len(rest)) * len(orjson.dumps([first.resource, first.scope, first.extra]))
        if total > most:
            break
    return total


def _has_more_values(text: bytes, most: int) -> bool:
    def is_over(marks: bytes) -> bool:
        return marks.count(b"{") + marks.count(b"[") > most or marks.count(b",") > 4 * most

    if len(text) <= most or not is_over(text):
        return False
    # Prompts are full of JSON too, so count again without the strings.
    codes = np.frombuffer(text.replace(b"\\\\", b"").replace(b'\\"', b""), np.uint8)
    return is_over(codes[~np.logical_xor.accumulate(codes == ord('"'))].tobytes())


def _cut_attributes(span: Span, decoded: Decoded) -> None:
    """The span is kept, since its usage is part of the bill."""
    most = limits.ATTRIBUTE_CHARACTERS

    def cut(value: Any, key: str) -> Any:
        if isinstance(value, str) and len(value) > most:
            decoded.cuts.append(
                f"span {span.name[:80]!r}: {key[:80]} is over {most >> 20} MiB, and was cut"
            )
            return value[:most] + _CUT
        if isinstance(value, dict):
            return {name: cut(item, key or name) for name, item in value.items()}
        return [cut(item, key) for item in value] if isinstance(value, list) else value

    span.attributes = cut(span.attributes, "")
    for holder in (*span.events, *span.links):
        holder["attributes"] = cut(holder["attributes"], "")
