"""Reads one trace file in bounded memory. The format is detected from the content, not the name."""

import io
import sys
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from pathlib import Path

from hoptrace_collector.importers import json_scanner, sniff
from hoptrace_collector.importers.formats import otlp_protobuf
from hoptrace_collector.importers.results import FORMAT_HINT, UNKNOWN_FORMAT, Problem, ReadResult
from hoptrace_collector.importers.source import Source

__all__ = ["STANDARD_INPUT", "Problem", "read"]

STANDARD_INPUT = Path("-")
_MAX_PROBLEMS = 20


def read(path: Path, on_read: Callable[[int], None] = lambda _: None) -> Iterator[ReadResult]:
    """Yield the file's spans in batches, and then its problems.

    `on_read` receives the number of bytes in each read from the file. A file without any spans
    yields exactly one problem, however many bad lines it has.
    """
    problems: list[Problem] = []
    has_spans = False
    for result in _open_and_read(path, on_read):
        if isinstance(result, Problem):
            if len(problems) <= _MAX_PROBLEMS and result not in problems:
                problems.append(result)
        elif result:
            has_spans = True
            yield result
    if not has_spans:
        problems.append(Problem(f"holds no spans; {FORMAT_HINT}", is_foreign=True))
        problem = min(problems, key=lambda problem: problem.is_foreign)  # Damage matters most.
        yield problem.with_format_hint() if problem.is_foreign else problem
        return
    yield from problems[:_MAX_PROBLEMS]
    if len(problems) > _MAX_PROBLEMS:
        yield Problem("has more problems than these")


def _open_and_read(path: Path, on_read: Callable[[int], None]) -> Iterator[ReadResult]:
    try:
        with nullcontext(sys.stdin.buffer) if path == STANDARD_INPUT else path.open("rb") as file:
            source = Source(file, on_read)
            for result in _read_by_file_type(source):
                if isinstance(result, Problem) and source.problem:
                    yield source.problem  # It comes first, since it probably caused the other.
                yield result
            if source.problem:
                yield source.problem
    except OSError as error:
        yield Problem(f"cannot be read ({error.strerror or error}); check the path")


def _read_by_file_type(source: Source) -> Iterator[ReadResult]:
    head = source.head
    file: io.BufferedReader = io.BufferedReader(source)
    if sniff.is_protobuf(head):
        yield from otlp_protobuf.read(file)
    elif sniff.is_length_prefixed_protobuf(head):
        yield from otlp_protobuf.read(file, is_length_prefixed=True)
    elif archive := sniff.describe_unsupported_archive(head):
        yield Problem(f"is {archive}; unpack it first, or use gzip", is_foreign=True)
    elif encoding := sniff.detect_text_encoding(head):
        yield from json_scanner.read(io.TextIOWrapper(file, encoding, errors="replace"))
    else:
        yield UNKNOWN_FORMAT
