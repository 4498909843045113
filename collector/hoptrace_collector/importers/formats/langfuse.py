"""Langfuse's trace downloads, and the trace object of its API.

The older download is `{"trace", "observations"}`, and the newer one `{"observations", "scores"}`.
Each observation becomes a span, and each score an evaluation event.
"""

import hashlib
import re
from typing import Any

from hoptrace._protocol import semconv
from hoptrace_analysis.model.span import LOG_SCOPE, STATUS_ERROR, Span
from hoptrace_collector.importers import json_values
from hoptrace_collector.importers.formats import langfuse_attributes
from hoptrace_collector.otlp.decoded import BadSpanError, Decoded

START_PATTERN = r'"trace":\s*\{\s*"id"|"observations":\s*\[\s*\{\s*"id"'
# Where there is no `trace`, its fields and scores may come after the observations.
SPLIT_KEYS = {"observations": ("trace",)}

_TYPES = frozenset(
    (
        *("SPAN", "EVENT", "GENERATION", "EMBEDDING", "AGENT", "TOOL"),
        *("CHAIN", "RETRIEVER", "EVALUATOR", "GUARDRAIL"),
    )
)
_SCORE_TYPES = ("NUMERIC", "BOOLEAN", "CATEGORICAL", "TEXT", "CORRECTION")
_OTEL_SPAN_ID = re.compile(r"[0-9a-f]{16}")


def is_observation(record: Any) -> bool:
    return isinstance(record, dict) and record.keys() >= {"id", "traceId", "type", "startTime"}


def is_trace(document: Any) -> bool:
    match document:
        case {"observations": [*observations]} if any(map(is_observation, observations)):
            return True
        case {"observations": [], "trace": {"id": _, "projectId": _}}:
            return True
        case {"observations": [], "id": _, "htmlPath": _}:
            return True
    return False


def decode(document: dict[str, Any]) -> Decoded:
    # The older download has a second copy of the observations in `trace`, without their content.
    trace = document["trace"] if isinstance(document.get("trace"), dict) else document
    observations = document["observations"]
    decoded = json_values.decode_records(observations, "name", lambda each: _to_span(each, trace))
    spans = list(decoded.spans)
    if "id" in trace and (not observations or _lack_root(spans, trace)):
        json_values.decode_records([trace], "name", lambda _: _to_root(trace, spans), decoded)
    for key in ("scores", "corrections"):
        scores = trace.get(key) or document.get(key) or []
        json_values.decode_records(scores, "name", _to_evaluation, decoded)
    return decoded


def _to_span(observation: Any, trace: dict[str, Any]) -> Span:
    if (kind := str(observation["type"]).upper()) not in _TYPES:
        raise BadSpanError(f"hoptrace does not know Langfuse's type {kind[:40]!r}")
    parent_id = observation.get("parentObservationId")
    # Before its SDKs used OpenTelemetry, the trace itself was the parent of the top observations.
    is_older = "id" in trace and not _OTEL_SPAN_ID.fullmatch(observation["id"])
    if not parent_id and is_older and observation["id"] != _root_id(trace):
        parent_id = _root_id(trace)
    start_ns = json_values.parse_iso_time(observation["startTime"])
    end_ns = json_values.parse_iso_time(observation.get("endTime"))
    is_error = str(observation.get("level")).upper() == "ERROR"
    span = Span(
        _to_hex_id(observation["traceId"], 32),
        _to_hex_id(observation["id"], 16),
        _to_hex_id(parent_id, 16) if parent_id else None,
        str(observation.get("name") or kind.lower()),
        start_ns,
        end_ns or (start_ns if kind == "EVENT" else 0),
        status_code=STATUS_ERROR if is_error else 0,
        status_message=str(observation.get("statusMessage") or "") or None,
    )
    langfuse_attributes.add_observation(span, observation)
    # The newer download repeats the trace's labels on each observation.
    langfuse_attributes.add_labels(span, observation)
    if not parent_id:
        langfuse_attributes.add_trace(span, trace)
    langfuse_attributes.add_labels(span, trace)
    return span


def _root_id(trace: dict[str, Any]) -> str:
    return f"t-{trace['id']}"  # Langfuse uses this id when it makes a span of a trace.


def _lack_root(spans: list[Span], trace: dict[str, Any]) -> bool:
    missing = {span.parent_span_id for span in spans} - {span.span_id for span in spans}
    return _to_hex_id(_root_id(trace), 16) in missing


def _to_root(trace: dict[str, Any], spans: list[Span]) -> Span:
    """Each chunk of a large trace gives one of these, and a store keeps the one that ends last."""
    timestamp_ns = json_values.parse_iso_time(trace["timestamp"])
    times = [timestamp_ns, *(time for s in spans for time in (s.start_ns, s.end_ns) if time)]
    ids = _to_hex_id(trace["id"], 32), _to_hex_id(_root_id(trace), 16)
    root = Span(*ids, None, str(trace.get("name") or "trace"), min(times), max(times))
    langfuse_attributes.add_trace(root, trace)
    langfuse_attributes.add_labels(root, trace)
    return root


def _to_evaluation(score: Any) -> Span:
    """A score with no observation has no parent, so it rates the whole run."""
    if (kind := str(score.get("dataType") or "NUMERIC").upper()) not in _SCORE_TYPES:
        raise BadSpanError(f"hoptrace does not know Langfuse's type of score {kind[:40]!r}")
    # A category's value is 0, which would be a low score, unless a configuration gives it one.
    is_number = kind in ("NUMERIC", "BOOLEAN") or (kind == "CATEGORICAL" and score.get("configId"))
    is_label = kind in ("BOOLEAN", "CATEGORICAL")
    text = score.get("stringValue") or score.get("longStringValue")
    attributes = {
        semconv.SCORE_NAME: "correction" if kind == "CORRECTION" else score["name"],
        semconv.SCORE_VALUE: score.get("value") if is_number else None,
        "gen_ai.evaluation.score.label": text if is_label else None,
        semconv.SCORE_EXPLANATION: score.get("comment") or (None if is_label else text),
    }
    # An edited score keeps its id, and the later time makes it replace the stored one.
    time_ns = json_values.parse_iso_time(score.get("updatedAt") or score["timestamp"])
    parent_id = score.get("observationId")
    return Span(
        _to_hex_id(score["traceId"], 32),
        _to_hex_id(f"score {score['id']}", 16),
        _to_hex_id(parent_id, 16) if parent_id else None,
        "gen_ai.evaluation.result",
        time_ns,
        time_ns,
        scope=LOG_SCOPE,
        attributes=langfuse_attributes.present(attributes),
    )


def _to_hex_id(original: str, digits: int) -> str:
    """Keep OpenTelemetry's ids and a trace's UUID. Any other id is hashed."""
    if not original:
        raise BadSpanError("an id is missing")
    bare = original.replace("-", "").lower()
    if re.fullmatch(rf"[0-9a-f]{{{digits}}}", bare):
        return bare
    return hashlib.sha256(original.encode()).hexdigest()[:digits]
