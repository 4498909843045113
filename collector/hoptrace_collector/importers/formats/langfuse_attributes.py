"""Restores a span's attributes from one of Langfuse's observations.

Langfuse keeps another emitter's attributes, resource and scope in the metadata. They are put back,
so that the emitter's own dialect reads them. The rest get the names that Langfuse's SDK sends.
"""

import json
import re
from typing import Any

from hoptrace_analysis.model.attributes import number, parse_json
from hoptrace_analysis.model.span import Span
from hoptrace_collector.importers.json_values import to_attribute_value
from hoptrace_collector.otlp.decoded import BadSpanError

_OBSERVATION = "langfuse.observation."
_COPIED = {
    "id": "id",
    "modelParameters": "model.parameters",
    "completionStartTime": "completion_start_time",
    "promptName": "prompt.name",
    "promptVersion": "prompt.version",
}
_LABELS = {
    "sessionId": "session.id",
    "userId": "user.id",
    "tags": "langfuse.trace.tags",
    "traceName": "langfuse.trace.name",
    "release": "langfuse.release",
    "version": "langfuse.version",
}
_KIND_KEY = re.compile(r".*(operation\.name|span\.kind|operationId|spanType)")
_COUNT_KEY = re.compile(r"[uU]sage|token_count")
# The fields that held a call's counts before `usageDetails`, each as input, output and total.
_OLDER_COUNTS = (
    ("inputUsage", "outputUsage", "totalUsage"),
    ("promptTokens", "completionTokens", "totalTokens"),
)
_SIDES = ("input", "output", "total")


def add_observation(span: Span, observation: dict[str, Any]) -> None:
    emitted, span.resource, scope, metadata = _split_metadata(observation.get("metadata"))
    span.scope = str(scope.get("name") or "")
    span.extra = present({"scope_version": scope.get("version")})
    kind = observation["type"].lower()
    own = {name: observation.get(field) for field, name in _COPIED.items()}
    own |= {f"metadata.{key}": value for key, value in metadata.items()}
    # Langfuse derives its type from the emitter's, and loses detail: `create_agent` is an agent.
    own["type"] = None if any(map(_KIND_KEY.fullmatch, emitted)) else kind
    own["level"] = None if observation.get("level") == "DEFAULT" else observation.get("level")
    for side in ("input", "output"):
        own[side] = None if observation.get(side) in emitted.values() else observation.get(side)
    own |= _usage_and_cost(observation, emitted, is_call=kind in ("generation", "embedding"))
    span.attributes = present({_OBSERVATION + key: _scalar(each) for key, each in own.items()})
    span.attributes |= emitted


def add_trace(root: Span, trace: dict[str, Any]) -> None:
    """Add the trace's own fields, and its input and output if the root span has none."""
    own = {
        f"metadata.{key}": each for key, each in _split_metadata(trace.get("metadata"))[3].items()
    }
    own |= {"id": trace.get("id"), "name": trace.get("name")}
    for side in ("input", "output"):
        if root.attributes.keys().isdisjoint((_OBSERVATION + side, f"{side}.value")):
            own[side] = _parsed(trace.get(side))
    root.attributes |= present({f"langfuse.trace.{key}": _scalar(v) for key, v in own.items()})


def add_labels(span: Span, record: dict[str, Any]) -> None:
    labels = {name: record.get(field) for field, name in _LABELS.items()}
    if record.get("environment") != "default":  # Langfuse's word for none.
        labels["langfuse.environment"] = record.get("environment")
    span.attributes = present(labels) | span.attributes


def present(attributes: dict[str, Any]) -> dict[str, Any]:
    """Leave out the empty values."""
    return {k: to_attribute_value(v) for k, v in attributes.items() if v not in (None, "", [])}


def _split_metadata(metadata: Any) -> tuple[dict[str, Any], ...]:
    """Return the emitter's attributes, resource and scope, and then the application's metadata."""
    rest = _parsed(metadata)
    rest = dict(rest) if isinstance(rest, dict) else present({"value": rest})
    parts = []
    for name in ("attributes", "resourceAttributes", "scope"):
        nested = _parsed(rest.get(name))
        part = {}
        if isinstance(nested, dict):
            part = dict(nested)
            del rest[name]
        for key in [key for key in rest if key.startswith(f"{name}.")]:
            part[key.removeprefix(f"{name}.")] = rest.pop(key)
        parts.append(to_attribute_value(part))
    return (*parts, rest)


def _usage_and_cost(
    observation: dict[str, Any], emitted: dict[str, Any], is_call: bool
) -> dict[str, Any]:
    usage, cost, model = _usage(observation), _cost(observation), observation.get("model")
    # Without counts from the emitter, Langfuse runs a tokeniser over any input and output.
    if "providedUsageDetails" in observation:
        is_estimate = not observation["providedUsageDetails"]
    else:
        is_estimate = bool(emitted) and not any(map(_COUNT_KEY.search, emitted))
    fields: dict[str, Any] = {}
    if usage and is_estimate:
        fields["estimate"] = {"usage": usage, "cost": cost}
        if not is_call:  # It is the text of the calls beneath it, counted a second time.
            return fields
    if usage.keys() == {"input", "total"} and "embed" not in str(model):
        del usage["total"]  # It would make an unknown output look like none.
    if is_call or usage or cost:
        fields |= {"model.name": model, "usage_details": usage, "cost_details": cost}
    return fields


def _usage(observation: dict[str, Any]) -> dict[str, float]:
    older = observation.get("usage") or {}
    candidates = (
        observation.get("usageDetails") or {},
        {side: older.get(side) or None for side in _SIDES},
        *(
            {side: observation.get(field) or None for side, field in zip(_SIDES, row, strict=True)}
            for row in _OLDER_COUNTS
        ),
    )
    counts = next((each for each in map(_numbers, candidates) if any(each.values())), {})
    if not counts and any(number(value) for value in older.values()) and "totalCost" not in older:
        raise BadSpanError("its usage has no input, output or total")
    unit = str(older.get("unit") or observation.get("unit") or "tokens").lower()
    return counts if unit == "tokens" else {f"{key}_{unit}": n for key, n in counts.items()}


def _cost(observation: dict[str, Any]) -> dict[str, float]:
    total = (
        observation.get("calculatedTotalCost")
        or observation.get("totalCost")
        or (observation.get("usage") or {}).get("totalCost")
    )
    return _numbers(observation.get("costDetails") or {"total": total or None})


def _numbers(details: Any) -> dict[str, float]:
    numbers = {}
    for key, value in _parsed(details).items():
        if (amount := number(value)) is not None:
            numbers[key] = int(amount) if amount % 1 == 0 else amount
        elif value is not None:
            raise BadSpanError(f"{key[:40]!r} in its usage or cost is not a number")
    return numbers


def _parsed(value: Any) -> Any:
    """The downloads have JSON in strings, where the API has the values themselves."""
    parsed = parse_json(value) if isinstance(value, str) else None
    return value if parsed is None else parsed


def _scalar(value: Any) -> Any:
    if isinstance(value, dict | list):
        return json.dumps(to_attribute_value(value), ensure_ascii=False) if value else None
    return value
