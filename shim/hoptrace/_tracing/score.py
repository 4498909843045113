"""`score`, which scores a run, an agent or a step."""

import math
import re

from opentelemetry import context, trace

from hoptrace import _settings
from hoptrace._capture.serialize import encodable, sanitize
from hoptrace._guard import Guard, warn_once
from hoptrace._protocol import semconv
from hoptrace._protocol.links import NO_SPAN
from hoptrace._tracing import spans

_GUARD = Guard("record a score")


def score(
    name: str,
    value: float,
    *,
    agent: str | None = None,
    run_id: str | None = None,
    span_id: str | None = None,
    comment: str | None = None,
) -> None:
    """Score the current run, or the one with `run_id`, however long ago it ended.

    With `agent`, the score applies to that agent's part in the run, and with `span_id` to one step.
    A later score with the same name and target replaces it.
    """
    with _GUARD:
        comment = comment if _settings.current.capture_content else None
        attributes = score_attributes(name, value, agent, span_id, comment)
        if run_id is None and not spans.in_trace():
            warn_once("score", f"the score {name!r} is outside any run; pass run_id=")
            return
        spans.end(spans.start(f"score {name}", attributes, _run_context(run_id)))


def score_attributes(
    name: str, value: float, agent: str | None, span_id: str | None, comment: str | None
) -> spans.Attributes:
    """Return the attributes of a score's span. Raise `ValueError` if an argument is invalid."""
    if not str(name).strip():
        raise ValueError("a score needs a name, such as 'helpful'")
    if not math.isfinite(value):
        raise ValueError(f"{name!r} is {value}, not a finite number")
    attributes = {semconv.SCORE_NAME: encodable(str(name)), semconv.SCORE_VALUE: float(value)}
    if agent:
        attributes[semconv.SCORE_AGENT] = encodable(agent)
    if span_id is not None:
        attributes[semconv.SCORE_SPAN] = _validate_id("span_id", span_id, 16)
    if comment:
        attributes[semconv.SCORE_EXPLANATION] = sanitize(comment)
    return attributes


def _run_context(run_id: str | None) -> context.Context | None:
    if run_id is None:
        return None
    trace_id = int(_validate_id("run_id", run_id, 32), 16)
    # The analysis does not look for a score's parent.
    sampled = trace.TraceFlags(trace.TraceFlags.SAMPLED)
    return spans.parent_context(trace.SpanContext(trace_id, NO_SPAN, True, sampled))


def _validate_id(name: str, text: str, digits: int) -> str:
    if not re.fullmatch(f"[0-9a-fA-F]{{{digits}}}", text):
        raise ValueError(f"{name} must be a full id of {digits} hex digits, not {text!r}")
    return text.lower()
