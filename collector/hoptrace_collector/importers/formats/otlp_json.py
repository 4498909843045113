"""OTLP JSON files. They are decoded by the same code as requests from the network."""

from typing import Any

from hoptrace_collector.importers.formats import otlp_fields
from hoptrace_collector.otlp import json, logs
from hoptrace_collector.otlp.decoded import Decoded, NotOtlpError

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
    try:
        request = json.camel_case_keys(document) if "resource_spans" in document else document
    except RecursionError:
        raise NotOtlpError("the JSON is nested too deeply") from None
    unknown = otlp_fields.remove_unknown_spans(request)
    decoded = json.decode_document(request)
    decoded.rejected += unknown.rejected
    decoded.first_rejection = unknown.first_rejection or decoded.first_rejection
    return decoded


def decode_logs(document: dict[str, Any]) -> Decoded:
    """Return the GenAI events among the log records, as spans."""
    return logs.decode_document(document)
