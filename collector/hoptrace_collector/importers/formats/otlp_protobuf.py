"""OTLP protobuf files: export requests one after another, with or without a length before each.

This module walks the wire format down to the spans, and passes them to protobuf's parser as small
requests. The parser alone needs a complete message in memory, so it could read neither a huge file
nor a truncated one. Its `parse_length_prefixed` also expects a varint, whereas the OpenTelemetry
Collector's file exporter writes each length as four big-endian bytes.
"""

import io
from collections.abc import Iterator
from contextlib import suppress

from google.protobuf.message import DecodeError
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData

from hoptrace_collector.importers.results import LOGS_OR_METRICS, Problem, ReadResult, to_results
from hoptrace_collector.otlp import logs, protobuf
from hoptrace_collector.otlp.decoded import NotOtlpError
from hoptrace_collector.otlp.wire import (
    FIXED_SIZES,
    LENGTH_DELIMITED,
    VARINT,
    delimited,
    delimited_tag,
)

_CHUNK_BYTES = 2**20
_MAX_FIELD_BYTES = 64 * 2**20
_SPAN_PATH_TAGS = [delimited_tag(number) for number in protobuf.SPAN_FIELD_PATH]
_CONTEXT_TAG = delimited_tag(1)  # Below the request, field 1 is the resource or the scope.
_TRUNCATED = "the protobuf data is cut off; copy the file again"
_CORRUPT = "the protobuf data is corrupt, or is not OTLP; copy the file again, as binary"


class _WireFormatError(Exception):
    """The field boundaries are lost, so nothing after this point can be read."""


class _WireReader:
    """Reads wire-format fields from a stream.

    An `end` is the offset at which the enclosing message ends, or None for the end of the file.
    """

    def __init__(self, file: io.BufferedReader) -> None:
        self._file = file
        self.offset = 0

    def has_more(self, end: int | None) -> bool:
        return bool(self._file.peek(1)) if end is None else self.offset < end

    def read_bytes(self, size: int) -> bytes:
        if size > _MAX_FIELD_BYTES:
            raise _WireFormatError(_CORRUPT)
        data = self._file.read(size)
        self.offset += len(data)
        if len(data) < size:
            raise _WireFormatError(_TRUNCATED)
        return data

    def read_varint(self) -> int:
        number = 0
        for shift in range(0, 70, 7):
            [byte] = self.read_bytes(1)
            number |= (byte & 0x7F) << shift
            if byte < 0x80:
                return number
        raise _WireFormatError(_CORRUPT)

    def read_field_header(self, end: int | None) -> tuple[int, int]:
        """Return the next field's tag, and the number of its bytes that remain to be read."""
        tag = self.read_varint()
        field_number, wire_type = tag >> 3, tag & 7
        size: int | None
        if wire_type == VARINT:
            self.read_varint()
            size = 0
        elif wire_type == LENGTH_DELIMITED:
            size = self.read_varint()
        else:
            size = FIXED_SIZES.get(wire_type)
        if size is None or field_number == 0 or (end is not None and self.offset + size > end):
            raise _WireFormatError(_CORRUPT)
        return tag, size


def read(file: io.BufferedReader, is_length_prefixed: bool = False) -> Iterator[ReadResult]:
    wire = _WireReader(file)
    try:
        while wire.has_more(None):
            end = int.from_bytes(wire.read_bytes(4)) + wire.offset if is_length_prefixed else None
            for request in _split_message(wire, end, depth=0):
                yield from _decode_request(request, wire.offset)
    except _WireFormatError as error:
        yield Problem(f"byte {wire.offset:,}: {error}")


def _split_message(wire: _WireReader, end: int | None, depth: int) -> Iterator[bytes]:
    """Yield a message as several smaller ones, each with its resource or scope and some spans."""
    # Protobuf writers put fields in the order of their numbers, so the context comes first.
    context, spans = b"", bytearray()
    try:
        while wire.has_more(end):
            tag, size = wire.read_field_header(end)
            if tag != _SPAN_PATH_TAGS[depth]:
                body = wire.read_bytes(size)
                if tag == _CONTEXT_TAG:
                    context = delimited(tag, body)
            elif depth + 1 < len(_SPAN_PATH_TAGS):
                for chunk in _split_message(wire, wire.offset + size, depth + 1):
                    yield context + delimited(tag, chunk)
            else:
                spans += delimited(tag, wire.read_bytes(size))
                if len(spans) >= _CHUNK_BYTES:
                    yield context + spans
                    spans.clear()
    except _WireFormatError:
        if spans:
            yield context + spans
        raise
    if spans:
        yield context + spans


def _decode_request(request: bytes, offset: int) -> Iterator[ReadResult]:
    try:
        decoded = protobuf.decode(request)
    except NotOtlpError:
        decoded = None
    if not (decoded and decoded.spans) and _is_logs_or_metrics(request):
        with suppress(NotOtlpError):
            if genai_events := logs.decode_protobuf(request).spans:
                yield genai_events
                return
        yield LOGS_OR_METRICS
        return
    try:
        yield from to_results(decoded or protobuf.decode_damaged(request))
    except NotOtlpError:
        yield Problem(f"before byte {offset:,}: {_CORRUPT}")


def _is_logs_or_metrics(request: bytes) -> bool:
    """Logs and metrics are nested in the same way as spans, so only a record tells them apart."""
    with suppress(DecodeError):
        record = LogsData.FromString(request).resource_logs[0].scope_logs[0].log_records[0]
        if record.time_unix_nano or record.observed_time_unix_nano:
            return True
    with suppress(DecodeError):
        scope_metrics = MetricsData.FromString(request).resource_metrics[0].scope_metrics[0]
        return scope_metrics.metrics[0].WhichOneof("data") is not None
    return False
