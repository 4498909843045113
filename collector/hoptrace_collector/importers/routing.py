"""Passes each JSON document to the module for its format, which is recognised by its keys.

To add a JSON format, write a module in `formats/` that defines these three names. Then list the
module in `_JSON_FORMATS`, and add a `case` for it to `_route`.

- `decode(document)` returns the document's spans as a `Decoded`.
- `START_PATTERN` is a regular expression for what follows a document's opening brace. Reading
  resumes at such a document after damage, or after a program's other output.
- `SPLIT_KEYS` has the keys that lead from the top of a document down to its spans, and a large or
  damaged document is split at them. Each maps to the sibling keys that the spans need in order
  to be decoded. Spans wait until one of those siblings has been read, or the object ends.

A format that is not JSON is chosen in `reader`, by the file's first bytes.
"""

import re
from collections.abc import Iterator
from typing import Any

from hoptrace_collector.importers.formats import (
    console,
    jaeger,
    langfuse,
    otlp_json,
    phoenix,
    tempo,
)
from hoptrace_collector.importers.results import (
    FORMAT_HINT,
    LOGS_OR_METRICS,
    Problem,
    ReadResult,
    to_results,
)
from hoptrace_collector.otlp.decoded import NotOtlpError

_JSON_FORMATS = (otlp_json, tempo, jaeger, langfuse, phoenix, console)


def read_document(document: Any) -> Iterator[ReadResult]:
    """Yield the spans and problems of one document, or of each document in an array."""
    for item in document if isinstance(document, list) else [document]:
        try:
            yield from _route(item)
        except NotOtlpError as error:
            yield Problem(str(error)).with_format_hint()


def _route(document: Any) -> Iterator[ReadResult]:
    match document:
        case {"resourceSpans": _} | {"resource_spans": _}:
            yield from to_results(otlp_json.decode(document))
        case {"resourceLogs": _} | {"resource_logs": _}:
            yield otlp_json.decode_logs(document).spans or LOGS_OR_METRICS
        case {"resourceMetrics": _} | {"resource_metrics": _}:
            yield LOGS_OR_METRICS
        case {"batches": [dict(), *_]}:
            yield from to_results(tempo.decode(document))
        # Tempo's API v2 and Jaeger's API v3 each wrap an OTLP request.
        case {"trace": {"resourceSpans": _} as inner} | {"result": {"resourceSpans": _} as inner}:
            yield from to_results(otlp_json.decode(inner))
        case {"spans": [{"spanID": _}, *_]} | {"spans": list(), "processes": _}:
            yield from to_results(jaeger.decode(document))
        # A response from Jaeger's query API has traces, errors or both.
        case {"data": [{"spans": _}, *_] as traces}:
            yield from read_document(traces)
            yield from jaeger.read_api_errors(document)
        case {"data": None | [], "errors": _}:
            yield from jaeger.read_api_errors(document)
        case _ if langfuse.is_trace(document):
            yield from to_results(langfuse.decode(document))
        case {"data": [first, *_] as records} if phoenix.is_span(first):
            yield from to_results(phoenix.decode(records))
        case _ if phoenix.is_span(document):
            yield from to_results(phoenix.decode([document]))
        case _ if console.is_span(document):
            yield from to_results(console.decode(document))
        case _ if document != {}:
            yield Problem(_describe_unknown(document), is_foreign=True)


def _describe_unknown(document: Any) -> str:
    match document:
        case {"traces": [{"traceID": _}, *_]}:
            return "is a list of Tempo's search results; fetch each trace by its id"
        case {"data": [{"projectId": _} | {"htmlPath": _}, *_]} | {"id": _, "projectId": _}:
            return f"looks like a list from Langfuse, which has no whole traces; {FORMAT_HINT}"
        case {"traceId": _, "id": _} | [{"traceId": _, "id": _}, *_]:
            return f"is Zipkin's JSON, which hoptrace does not read; {FORMAT_HINT}"
    return f"is JSON, but not OTLP or another known trace format; {FORMAT_HINT}"


def _merge_split_keys() -> dict[str, set[str]]:
    """A document is split before its format is known, so the keys of all formats apply."""
    merged: dict[str, set[str]] = {}
    for module in _JSON_FORMATS:
        for key, siblings in module.SPLIT_KEYS.items():
            merged.setdefault(key, set()).update(siblings)
    return merged


SPLIT_KEYS = _merge_split_keys()
DOCUMENT_START = re.compile(
    r"\{\s*(?:" + "|".join(module.START_PATTERN for module in _JSON_FORMATS) + ")"
)
# Of the objects under `SPLIT_KEYS`, only an OTLP request is split. Langfuse's `trace` is context.
UNSPLIT_OBJECT = re.compile(rf"\{{(?!\s*(?:{otlp_json.START_PATTERN}))")


def looks_like_traces(prefix: str) -> bool:
    """Whether damaged JSON that starts with this text is likely to have been traces."""
    return bool(DOCUMENT_START.match(prefix) or console.TRUNCATED_START.match(prefix))
