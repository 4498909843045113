"""Routes a JSON document to its format's reader, by its keys.

A new format needs a case in `_route`, its lists in `WAYS_DOWN`, and its first key in `OPENING`.
"""

import re
from collections.abc import Iterator
from typing import Any

from hoptrace_collector.importers.formats import console, jaeger, tempo
from hoptrace_collector.importers.parts import OTHER_SIGNAL, REMEDY, Part, Problem, outcome
from hoptrace_collector.otlp import json as otlp_json
from hoptrace_collector.otlp import logs
from hoptrace_collector.otlp.decoded import NotOtlpError

_SCOPE = ("scope", "instrumentationLibrary", "instrumentation_library")
# The keys at which a large document may be split, and the siblings that the parts need.
WAYS_DOWN: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("resourceSpans", "resource_spans", "resourceLogs", "resourceMetrics"), ()),
    **dict.fromkeys(("batches", "data", "result", "trace"), ()),
    **dict.fromkeys(("scopeSpans", "scope_spans", "scopeLogs", "scopeMetrics"), ("resource",)),
    **dict.fromkeys(
        ("instrumentationLibrarySpans", "instrumentation_library_spans"), ("resource",)
    ),
    "logRecords": _SCOPE,
    "spans": (*_SCOPE, "processes"),
}
# How a document of traces starts. Reading resumes at one, after damage or other output.
OPENING = re.compile(
    r'\{\s*"(?:resourceSpans"|resource_spans"|batches"'
    r'|(?:trace|result)":\s*\{\s*"resourceSpans"'
    r'|data":\s*\[\s*\{\s*"(?:traceID|processes|spans)"'
    r'|traceID":\s*"[^"]*",\s*"(?:spans|processes)"'
    r'|name":\s*"(?:[^"\\\n]|\\.)*",\s*"context")'
)
# A span of the console exporter that is cut off before it can be told from other output.
_CUT_SHORT = re.compile(r'\{\n +"name": |\{"name": [^}\n]*\s*\Z|\{\s*"?n?a?m?e?"?:?\s*\Z')


def may_open(text: str) -> bool:
    """Whether damaged JSON that starts so is likely to have been traces."""
    return bool(OPENING.match(text) or _CUT_SHORT.match(text))


def read(document: Any) -> Iterator[Part]:
    for item in document if isinstance(document, list) else [document]:
        try:
            yield from _route(item)
        except NotOtlpError as error:
            yield Problem(f"{error}; {REMEDY}")


def _route(document: Any) -> Iterator[Part]:
    match document:
        case {"resourceSpans": _} | {"resource_spans": _}:
            yield from outcome(otlp_json.from_document(document))
        case {"resourceLogs": _} | {"resource_logs": _}:
            yield logs.from_document(document).spans or OTHER_SIGNAL
        case {"resourceMetrics": _} | {"resource_metrics": _}:
            yield OTHER_SIGNAL
        case {"batches": [dict(), *_]}:
            yield from outcome(tempo.decode(document))
        # Tempo's API v2, and Jaeger's API v3.
        case {"trace": {"resourceSpans": _} as inner} | {"result": {"resourceSpans": _} as inner}:
            yield from _route(inner)
        case {"spans": [{"spanID": _}, *_]} | {"spans": list(), "processes": _}:
            yield from outcome(jaeger.decode(document))
        case {"data": [{"spans": _}, *_] as traces}:
            yield from read(traces)
            yield from jaeger.errors(document)
        case {"data": None | [], "errors": _}:
            yield from jaeger.errors(document)
        case _ if console.is_span(document):
            yield from outcome(console.decode(document))
        case {"traces": [{"traceID": _}, *_]}:
            yield Problem(
                "is a list of Tempo's search results; fetch each trace by its id", is_foreign=True
            )
        case {"traceId": _, "id": _} | [{"traceId": _, "id": _}, *_]:
            yield Problem(
                f"is Zipkin's JSON, which hoptrace does not read; {REMEDY}", is_foreign=True
            )
        case _ if document != {}:
            yield Problem(
                f"is JSON, but not OTLP or another known trace format; {REMEDY}", is_foreign=True
            )
