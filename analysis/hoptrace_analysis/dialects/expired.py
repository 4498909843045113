"""Spans whose content has expired: restores what the other dialects had read from that content."""

from collections.abc import Collection
from dataclasses import replace

from hoptrace_analysis.model import ModelRequest, Step, Usage, expired_format
from hoptrace_analysis.model.span import EXPIRED, Span


def applies_to(scope: str, keys: Collection[str]) -> bool:
    return EXPIRED in keys


def read(span: Span, step: Step) -> None:
    stored = expired_format.record_of(span)
    for field, value in expired_format.decode(expired_format.STEP, stored.get("step", {})).items():
        setattr(step, field, value)
    for name in ("request", "counts"):
        if name in stored:
            request = getattr(step, name) or ModelRequest(Usage())
            fields = expired_format.decode(expired_format.REQUEST, stored[name])
            setattr(step, name, replace(request, **fields))
