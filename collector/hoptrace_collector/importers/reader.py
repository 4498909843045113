"""Reads trace files in bounded memory, and finds their format by content."""

import io
import sys
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from pathlib import Path

from hoptrace_collector.importers import json_file, sniff
from hoptrace_collector.importers.formats import protobuf
from hoptrace_collector.importers.parts import NOT_TRACES, REMEDY, Part, Problem
from hoptrace_collector.importers.source import Source

__all__ = ["STANDARD_INPUT", "Problem", "read"]

STANDARD_INPUT = Path("-")
_MAX_PROBLEMS = 20


def read(path: Path, advance: Callable[[int], None] = lambda _: None) -> Iterator[Part]:
    """Spans, then problems. `advance` is told each number of bytes taken from the file.

    A file with no spans in it at all is one problem, however many lines it has.
    """
    held: list[Problem] = []
    has_spans = False
    for part in _open(path, advance):
        if isinstance(part, Problem):
            if len(held) <= _MAX_PROBLEMS and part not in held:
                held.append(part)
        elif part:
            has_spans = True
            yield part
    if not has_spans:
        held.append(Problem(f"holds no spans; {REMEDY}", is_foreign=True))
        yield min(held, key=lambda problem: problem.is_foreign)
        return
    yield from held[:_MAX_PROBLEMS]
    if len(held) > _MAX_PROBLEMS:
        yield Problem("has more problems than these")


def _open(path: Path, advance: Callable[[int], None]) -> Iterator[Part]:
    try:
        with nullcontext(sys.stdin.buffer) if path == STANDARD_INPUT else path.open("rb") as file:
            source = Source(file, advance)
            for part in _read(source):
                if isinstance(part, Problem) and source.problem:
                    yield source.problem  # First, since it is the likely cause of the other.
                yield part
            if source.problem:
                yield source.problem
    except OSError as error:
        yield Problem(f"cannot be read ({error.strerror or error}); check the path")


def _read(source: Source) -> Iterator[Part]:
    head = source.head
    file: io.BufferedReader = io.BufferedReader(source)
    if sniff.is_protobuf(head):
        yield from protobuf.read(file)
    elif sniff.is_framed_protobuf(head):
        yield from protobuf.read(file, is_framed=True)
    elif packing := sniff.packing(head):
        yield Problem(f"is {packing}; unpack it first, or use gzip", is_foreign=True)
    elif encoding := sniff.encoding(head):
        yield from json_file.read(io.TextIOWrapper(file, encoding, errors="replace"))
    else:
        yield NOT_TRACES
