"""Reads JSON lines that a running program may still be appending to."""

import io
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from hoptrace_analysis.formatting.humanize import plural
from hoptrace_collector.importers.transcripts.model import Warn
from hoptrace_collector.otlp import json as otlp_json
from hoptrace_collector.otlp.decoded import NotOtlpError

Record = dict[str, Any]
_FIRST_LINES = 30
_MAX_LINE_BYTES = 2**22


def records(lines: Iterable[bytes], name: object, warn: Warn) -> Iterator[Record]:
    damaged = 0
    for line in lines:
        record = parse(line)
        if record is not None:
            yield record
        elif line.strip() and line.endswith(b"\n"):  # The last line may be half written.
            damaged += 1
    if damaged:
        warn(f"{name}: left out {plural(damaged, 'damaged line')}, so calls may be missing")


def parse(line: bytes) -> Record | None:
    try:
        record = otlp_json.parse(line)
    except NotOtlpError:
        return None
    return record if isinstance(record, dict) else None


def file_records(path: Path, warn: Warn) -> Iterator[Record]:
    return records(file_lines(path), path, warn)


def file_lines(path: Path) -> Iterator[bytes]:
    with _open(path) as file:
        yield from file


def decompressed(data: bytes) -> IO[bytes]:
    return io.BufferedReader(pa.input_stream(pa.py_buffer(data), compression="zstd"))


def _open(path: Path) -> IO[bytes]:
    return decompressed(path.read_bytes()) if path.suffix == ".zst" else path.open("rb")


def first_records(path: Path) -> Iterator[Record]:
    with _open(path) as file:
        lines = (file.readline(_MAX_LINE_BYTES) for _ in range(_FIRST_LINES))
        yield from filter(None, map(parse, filter(None, lines)))


def fingerprint(*paths: Path) -> tuple[str, int]:
    """A text that changes when any of the files does, and their total size."""
    stats = [path.stat() for path in paths]
    return " ".join(f"{s.st_size}:{s.st_mtime_ns}" for s in stats), sum(s.st_size for s in stats)


def nanoseconds(value: object) -> int:
    """A time in ISO form or in milliseconds. Zero if it is neither."""
    if isinstance(value, int | float):
        return int(value * 10**6) if 0 < value < 9e12 else 0
    try:
        time = datetime.fromisoformat(str(value))
    except ValueError:
        return 0
    return nanoseconds(round(time.replace(tzinfo=time.tzinfo or UTC).timestamp() * 1000))


def section(record: Record, key: str) -> Record:
    value = record.get(key)
    return value if isinstance(value, dict) else {}


def blocks(content: object) -> list[Record]:
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    return [each for each in content if isinstance(each, dict)] if isinstance(content, list) else []


def text_of(content: object) -> str:
    """The text of a message or a result. An image leaves only a mark."""
    parts = (
        b.get("text") or ("image" in str(b.get("type")) and "[image]") for b in blocks(content)
    )
    return "\n".join(part for part in parts if isinstance(part, str))


def counts(usage: Record) -> dict[str, int]:
    return {name: value for name, value in usage.items() if type(value) is int}
