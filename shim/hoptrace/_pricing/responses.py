"""Reads a model call from the summary of its response."""

from collections.abc import Mapping
from typing import Any

from hoptrace._pricing import extractors
from hoptrace._pricing.counts import option, read_usage_object
from hoptrace._pricing.usage import Iteration, ModelRequest, Usage, merge
from hoptrace._protocol.attribute_values import count, text


def read_summary(summary: Mapping[str, Any], name: str, model: str | None = None) -> ModelRequest:
    """Read the summary in the attribute `name`. Any sender can write one, so it is checked."""
    model = text(summary, "model") or model
    requests = [
        _read_usage({key: usage} if key == "billed_units" else usage, f"{name}: {key}", model)
        for key, usage in _objects(summary.get("usage")).items()
        if isinstance(usage, dict)
    ]
    # A framework's message has the provider's usage beside its own, which may add the reasoning.
    requests.sort(key=lambda request: -(request.usage.output or 0))
    request = merge(requests) if len(requests) > 1 else next(iter(requests), ModelRequest(Usage()))
    request.response_model, request.response_id = text(summary, "model"), text(summary, "id")
    request.service_tier = option(summary.get("service_tier")) or request.service_tier
    request.url, request.request_model = text(summary, "url"), text(summary, "request_model")
    request.is_lookup = summary.get("is_lookup") is True
    request.is_replayed |= summary.get("is_replayed") is True
    _add_tools(request, _objects(summary.get("tools")))
    for each in earlier if isinstance(earlier := summary.get("earlier"), list) else ():
        other = read_summary({**_objects(each), "earlier": None}, name, model)
        request.iterations += (Iteration(None, other.usage), *other.iterations)
        request.unread |= other.unread
        request.unread |= {f"{name}: earlier.{unit}": n for unit, n in other.units.items()}
    return request


def _read_usage(usage: dict[str, Any], name: str, model: str | None) -> ModelRequest:
    request = read_usage_object(usage, name, model)
    if request.unexplained():
        extractors.read_unread(request, usage, name)
    return request


def _add_tools(request: ModelRequest, tools: Mapping[str, Any]) -> None:
    for unit in tools:
        if uses := count(tools, unit):
            request.units.setdefault(unit, uses)
    # Before version 3, Gemini bills a grounded prompt once, however many searches it makes.
    model = (request.response_model or "").rpartition("/")[2]
    if "web_searches" in request.units and model.startswith(("gemini-1", "gemini-2")):
        request.units["web_searches"] = 1


def _objects(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
