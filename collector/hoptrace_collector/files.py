"""Reads trace files, and finds their format by content."""

import codecs
import gzip
import io
import json
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import IO, Any

from hoptrace_analysis.spans import Span
from hoptrace_collector.otlp import json as otlp_json
from hoptrace_collector.otlp import protobuf
from hoptrace_collector.otlp.decoded import Decoded, NotOtlpError

_REMEDY = "export traces as OTLP: protobuf, JSON or JSON lines"
_NOT_SPACE = re.compile(r"\S")
_MAX_PROBLEMS = 20
_BOMS = (
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


@dataclass(frozen=True, slots=True)
class Problem:
    """A part of a file that could not be read. The rest of the file is kept."""

    text: str


def read(path: Path) -> Iterator[list[Span] | Problem]:
    """A file with no spans in it at all is one problem, however many lines it has."""
    held: list[Problem] = []
    has_spans = False
    for part in _open(path):
        if isinstance(part, Problem):
            held += [part][: _MAX_PROBLEMS + 1 - len(held)]
        elif part:
            has_spans = True
            yield part
    if not has_spans:
        yield held[0] if held else Problem(f"holds no spans; {_REMEDY}")
        return
    yield from held[:_MAX_PROBLEMS]
    if len(held) > _MAX_PROBLEMS:
        yield Problem("has more problems than these")


def _open(path: Path) -> Iterator[list[Span] | Problem]:
    try:
        with path.open("rb") as file:
            is_zipped = file.peek(2)[:2] == b"\x1f\x8b"
            yield from _read(gzip.GzipFile(fileobj=file) if is_zipped else file)
    except (EOFError, zlib.error, gzip.BadGzipFile):
        yield Problem("its gzip data is cut off or corrupt; copy the file again")
    except OSError as error:
        yield Problem(f"cannot be read ({error.strerror or error}); check the path")


def _read(file: Any) -> Iterator[list[Span] | Problem]:
    head: bytes = file.peek(4096)[:4096]
    encoding = next((name for bom, name in _BOMS if head.startswith(bom)), "utf-8")
    start = head.decode(encoding, errors="replace").lstrip()
    if not start:
        yield Problem(f"is empty; {_REMEDY}")
    # A protobuf request begins with a line feed, and its next byte can be any, a bracket too.
    elif head.startswith(b"\n") and any(byte < 9 or 13 < byte < 27 for byte in head):
        yield from _protobuf(file.read())
    elif start[0] in "{[" or "resourceSpans" in start:
        yield from _json(io.TextIOWrapper(file, encoding, errors="replace"))
    else:
        yield Problem(f"is not OTLP; {_REMEDY}")


def _protobuf(body: bytes) -> Iterator[list[Span] | Problem]:
    try:
        decoded = protobuf.decode(body)
    except NotOtlpError:
        yield Problem(f"is not OTLP, or is cut off; {_REMEDY}")
    else:
        yield from _outcome(decoded, "")


def _json(file: IO[str]) -> Iterator[list[Span] | Problem]:
    lines = ((number, line) for number, line in enumerate(file, 1) if line.strip())
    opening = [entry for _, entry in zip(range(2), lines, strict=False)]
    # Either of the first two lines will do, in case the other is damaged.
    if any(_is_whole(line) for _, line in opening):
        for number, line in chain(opening, lines):
            yield from _documents(line, number)
    else:
        first = opening[0][0]
        gap = "\n" * (opening[-1][0] - first - 1)
        yield from _documents(gap.join(line for _, line in opening) + file.read(), first)


def _is_whole(line: str) -> bool:
    if not line.lstrip().startswith("{") or line[0].isspace():
        return False
    try:
        otlp_json.parse(line)
    except NotOtlpError:
        return False
    return True


def _documents(text: str, first_line: int) -> Iterator[list[Span] | Problem]:
    """One JSON document, or several in a row."""
    try:
        document = otlp_json.parse(text)
    except NotOtlpError:
        pass
    else:
        yield from _document(document, f"line {first_line}: ")
        return
    decoder, at, line = json.JSONDecoder(), 0, first_line
    while start := _NOT_SPACE.search(text, at):
        line += text.count("\n", at, start.start())
        try:
            document, at = decoder.raw_decode(text, start.start())
            document = otlp_json.repaired(document)
        except RecursionError:
            yield Problem(f"line {line}: the JSON is nested too deeply to be OTLP")
            return
        except ValueError as error:
            line = first_line + text.count(
                "\n", 0, min(getattr(error, "pos", 0), len(text.rstrip()))
            )
            cause = getattr(error, "msg", str(error)).removesuffix(" at").removesuffix(" starting")
            yield Problem(f"line {line}: not valid JSON ({cause}); it may be cut off")
            return
        yield from _document(document, f"line {line}: ")
        line += text.count("\n", start.start(), at)


def _document(document: Any, where: str) -> Iterator[list[Span] | Problem]:
    for request in document if isinstance(document, list) else [document]:
        keys = request.keys() if isinstance(request, dict) else None
        if keys is None or (keys and not keys & {"resourceSpans", "resource_spans"}):
            other = keys and keys & {"resourceLogs", "resourceMetrics"}
            found = "holds logs or metrics, not traces" if other else "is JSON, but not OTLP"
            yield Problem(f"{where}{found}; {_REMEDY}")
            return
        try:
            yield from _outcome(otlp_json.from_document(request), where)
        except NotOtlpError as error:
            yield Problem(f"{where}{error}; {_REMEDY}")


def _outcome(decoded: Decoded, where: str) -> Iterator[list[Span] | Problem]:
    yield decoded.spans
    if decoded.rejected:
        more = f" and {decoded.rejected - 1} more" if decoded.rejected > 1 else ""
        yield Problem(f"{where}left out {decoded.first_rejection}{more}")
