"""Counts of tokens and money, which any emitter may put on any span."""

from collections.abc import Iterable, Mapping
from typing import Any

import orjson

from hoptrace._pricing import conventions
from hoptrace._pricing.responses import read_summary
from hoptrace_analysis.model import ModelRequest, Role, Step
from hoptrace_analysis.model.span import Span


def read(span: Span, step: Step) -> None:
    if conventions.only_counts_tokens(span.name) and step.role in (Role.MODEL, Role.OTHER):
        step.role, step.request = Role.OTHER, None
    elif step.role is Role.MODEL:
        step.request = step.request or read_call(span)
    elif step.counts is None:
        step.counts = _read_counts(span)


def read_call(span: Span, excluded: Iterable[str] = ()) -> ModelRequest:
    """Read a model call. `excluded` names the parts that its input and output counts leave out."""
    attributes = span.attributes
    if span.events:
        attributes = {
            k: v for event in _counting_events(span) for k, v in event.items()
        } | attributes
    return conventions.read_model_call(attributes, span.scope, excluded, orjson.loads)


def sources(span: Span) -> list[str]:
    """The attributes in which the span has counts."""
    parts = span.attributes, *_counting_events(span)
    keys = [key for part in parts for key in conventions.layout_of(tuple(part)).keys if part[key]]
    return keys or [conventions.recorded_response(span.attributes, orjson.loads)[0] or "content"]


def _read_counts(span: Span) -> ModelRequest | None:
    attributes = span.attributes
    layout = conventions.layout_of(tuple(attributes))
    events = _counting_events(span) if span.events else []
    if layout.keys or events:
        counts = read_call(span)
        if len(events) > 1 and not layout.keys:  # Each event may be a call of its own.
            for event in events[:-1]:
                counts.usage = counts.usage.plus(conventions.read_attributes(event, "").usage)
            counts.is_total = True
        if any(counts.usage) or counts.reported_cost_usd or counts.unread or counts.units:
            return counts
    if layout.responses:
        key, summary = conventions.recorded_response(attributes, orjson.loads, needs_usage=True)
        if "model" in summary and (counts := read_summary(summary, key)).usage.is_reported:
            counts.emitter, counts.is_quoted = span.scope, True
            return counts
    return None


def _counting_events(span: Span) -> list[Mapping[str, Any]]:
    events = (event["attributes"] for event in span.events)
    return [each for each in events if conventions.layout_of(tuple(each)).keys]
