"""Finds JSON that only resembles OTLP. The decoder ignores unknown fields, as a receiver must."""

from typing import Any

from hoptrace_collector.importers.known_fields import check_all_known, check_no_span_data
from hoptrace_collector.otlp.decoded import BadSpanError, Decoded, NotOtlpError
from hoptrace_collector.otlp.json import EXTRA_FIELD_KEYS

_OWNER = "OTLP JSON"
_SCOPE_LISTS = ("scopeSpans", "instrumentationLibrarySpans")
_RESOURCE_SPANS = frozenset(("resource", *_SCOPE_LISTS))
_SCOPE_SPANS = frozenset(("scope", "instrumentationLibrary", "spans"))
_SPAN = frozenset(
    (
        *("traceId", "spanId", "parentSpanId", "name", "kind", "flags", "status"),
        *("startTimeUnixNano", "endTimeUnixNano", "attributes", "events", "links"),
        *EXTRA_FIELD_KEYS.values(),
    )
)
_STATUS = frozenset(("code", "message", "deprecatedCode"))
_EVENT = frozenset(("name", "timeUnixNano", "attributes", "droppedAttributesCount"))
_LINK = frozenset(("traceId", "spanId", "attributes", "droppedAttributesCount"))
_PAIR = frozenset(("key", "value"))
_VALUE = frozenset(
    f"{kind}Value" for kind in ("string", "int", "double", "bool", "array", "kvlist", "bytes")
)


def remove_unknown_spans(document: dict[str, Any]) -> Decoded:
    """Remove the spans that would be misread, and return their rejections.

    Values of the wrong type are left for the decoder to report.
    """
    rejections = Decoded()
    try:
        for resource_spans in _objects(document.get("resourceSpans")):
            check_no_span_data(resource_spans, _RESOURCE_SPANS, _OWNER)
            for key in _SCOPE_LISTS:
                for scope_spans in _objects(resource_spans.get(key)):
                    check_no_span_data(scope_spans, _SCOPE_SPANS, _OWNER)
                    if isinstance(spans := scope_spans.get("spans"), list):
                        scope_spans["spans"] = [s for s in spans if _is_known(s, rejections)]
    except BadSpanError as error:
        raise NotOtlpError(str(error)) from None
    return rejections


def _is_known(span: Any, rejections: Decoded) -> bool:
    if not isinstance(span, dict):
        return True
    try:
        check_no_span_data(span, _SPAN, _OWNER)
        if isinstance(status := span.get("status"), dict):
            check_no_span_data(status, _STATUS, _OWNER)
        for key, fields in (("events", _EVENT), ("links", _LINK)):
            for record in _objects(span.get(key)):
                check_no_span_data(record, fields, _OWNER)
        # A writer spells all its attributes in one way, and checking each would be slow.
        match span.get("attributes"):
            case [dict() as pair, *_]:
                check_all_known(pair, _PAIR, _OWNER)
                if isinstance(value := pair.get("value"), dict) and _VALUE.isdisjoint(value):
                    check_all_known(value, _VALUE, _OWNER)
    except BadSpanError as error:
        rejections.reject(span.get("name"), error)
        return False
    return True


def _objects(items: Any) -> list[dict[str, Any]]:
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []
