"""OTLP protobuf: requests end to end, or each after its length as the Collector writes them.

Messages are taken apart along the wire format and handed to the decoder as small requests, so
that one may be of any size, or cut off.
"""

import io
from collections.abc import Iterator
from contextlib import suppress

from google.protobuf.message import DecodeError
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData

from hoptrace_collector.importers.parts import OTHER_SIGNAL, Part, Problem, outcome
from hoptrace_collector.otlp import logs, protobuf
from hoptrace_collector.otlp.decoded import NotOtlpError
from hoptrace_collector.otlp.wire import FIXED_SIZES, delimited

_PIECE_BYTES = 2**20
_MAX_FIELD_BYTES = 64 * 2**20
_WAY_DOWN = [number << 3 | 2 for number in protobuf.WAY_DOWN]
_CONTEXT = 0x0A  # Below the request, field 1 is the resource or the scope.
_VARINT, _DELIMITED = 0, 2
_CUT_OFF = "the protobuf data is cut off; copy the file again"
_CORRUPT = "the protobuf data is corrupt, or is not OTLP; copy the file again, as binary"


class _DamageError(Exception):
    """Nothing after this point can be found."""


class _Wire:
    def __init__(self, file: io.BufferedReader) -> None:
        self._file = file
        self.offset = 0

    def has_more(self, end: int | None) -> bool:
        return bool(self._file.peek(1)) if end is None else self.offset < end

    def take(self, size: int) -> bytes:
        if size > _MAX_FIELD_BYTES:
            raise _DamageError(_CORRUPT)
        data = self._file.read(size)
        self.offset += len(data)
        if len(data) < size:
            raise _DamageError(_CUT_OFF)
        return data

    def varint(self) -> int:
        number = 0
        for shift in range(0, 70, 7):
            [byte] = self.take(1)
            number |= (byte & 0x7F) << shift
            if byte < 0x80:
                return number
        raise _DamageError(_CORRUPT)

    def field(self, end: int | None) -> tuple[int, int]:
        """The next field's tag, and the number of its bytes that are still to be taken."""
        tag = self.varint()
        if tag & 7 == _VARINT:
            self.varint()
            size: int | None = 0
        else:
            size = self.varint() if tag & 7 == _DELIMITED else FIXED_SIZES.get(tag & 7)
        if size is None or tag < 8 or (end is not None and self.offset + size > end):
            raise _DamageError(_CORRUPT)
        return tag, size


def read(file: io.BufferedReader, is_framed: bool = False) -> Iterator[Part]:
    wire = _Wire(file)
    try:
        while wire.has_more(None):
            end = int.from_bytes(wire.take(4)) + wire.offset if is_framed else None
            for request in _pieces(wire, end, 0):
                yield from _decode(request, wire.offset)
    except _DamageError as error:
        yield Problem(f"byte {wire.offset:,}: {error}")


def _pieces(wire: _Wire, end: int | None, depth: int) -> Iterator[bytes]:
    """A message as several of its type, each with its context and some of its spans."""
    # Protobuf's writers put fields in the order of their numbers, so the context comes first.
    context, spans = b"", bytearray()
    try:
        while wire.has_more(end):
            tag, size = wire.field(end)
            if tag != _WAY_DOWN[depth]:
                body = wire.take(size)
                if tag == _CONTEXT:
                    context = delimited(tag, body)
            elif depth + 1 < len(_WAY_DOWN):
                for piece in _pieces(wire, wire.offset + size, depth + 1):
                    yield context + delimited(tag, piece)
            else:
                spans += delimited(tag, wire.take(size))
                if len(spans) >= _PIECE_BYTES:
                    yield context + spans
                    spans.clear()
    except _DamageError:
        if spans:
            yield context + spans
        raise
    if spans:
        yield context + spans


def _decode(request: bytes, offset: int) -> Iterator[Part]:
    try:
        decoded = protobuf.decode(request)
    except NotOtlpError:
        decoded = None
    if not (decoded and decoded.spans) and _is_other_signal(request):
        with suppress(NotOtlpError):
            if records := logs.from_protobuf(request).spans:
                yield records
                return
        yield OTHER_SIGNAL
        return
    try:
        yield from outcome(decoded or protobuf.salvage(request))
    except NotOtlpError:
        yield Problem(f"before byte {offset:,}: {_CORRUPT}")


def _is_other_signal(request: bytes) -> bool:
    """Logs and metrics are framed just as spans are, and differ only in their records."""
    with suppress(DecodeError):
        record = LogsData.FromString(request).resource_logs[0].scope_logs[0].log_records[0]
        if record.time_unix_nano or record.observed_time_unix_nano:
            return True
    with suppress(DecodeError):
        by_scope = MetricsData.FromString(request).resource_metrics[0].scope_metrics[0]
        return by_scope.metrics[0].WhichOneof("data") is not None
    return False
