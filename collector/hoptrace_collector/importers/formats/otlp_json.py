"""OTLP JSON files. They are decoded by the same code as requests from the network."""

from typing import Any

from hoptrace_collector.otlp import json, logs
from hoptrace_collector.otlp.decoded import Decoded

START_PATTERN = r'"resourceSpans"|"resource_spans"'
_RESOURCE = ("resource",)
_SCOPE = ("scope", "instrumentationLibrary", "instrumentation_library")
SPLIT_KEYS = {
    "resourceSpans": (),
    "resource_spans": (),
    "resourceLogs": (),
    "resourceMetrics": (),
    "scopeSpans": _RESOURCE,
    "scope_spans": _RESOURCE,
    "scopeLogs": _RESOURCE,
    "scopeMetrics": _RESOURCE,
    "instrumentationLibrarySpans": _RESOURCE,
    "instrumentation_library_spans": _RESOURCE,
    "spans": _SCOPE,
    "logRecords": _SCOPE,
}


def decode(document: dict[str, Any]) -> Decoded:
    return json.decode_document(document)


def decode_logs(document: dict[str, Any]) -> Decoded:
    """Return the GenAI events among the log records, as spans."""
    return logs.decode_document(document)
