"""Naming a run, and scoring one."""

import math
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from opentelemetry import context, trace

from hoptrace._capture.redact import is_secret_name
from hoptrace._capture.serialize import clean, encodable
from hoptrace._guard import Guard, warn_once
from hoptrace._protocol import semconv
from hoptrace._settings import MASK
from hoptrace._tracing import spans, turns

# A span joins a trace only through a parent. The analysis knows not to look for a score's.
NO_PARENT = 1
_IN_RUN = context.create_key("hoptrace-run")
_TRACING = Guard("start a run")
_SCORING = Guard("record a score")


@dataclass(frozen=True, slots=True)
class Run:
    """What `run` yields. `id` is what `hoptrace postmortem` and `score` take."""

    id: str


@contextmanager
def run(
    name: str = "run",
    *,
    session: str | None = None,
    user: str | None = None,
    tags: Mapping[str, object] | None = None,
) -> Iterator[Run]:
    """Make the block one run: one request, end to end.

    It joins a trace that a web framework or a message has begun. Within another run or an agent,
    it is a new run.
    """
    span: trace.Span = trace.INVALID_SPAN
    base = context.get_current()
    with _TRACING:
        if context.get_value(_IN_RUN) or turns.current_turn():
            base = trace.set_span_in_context(trace.INVALID_SPAN, base)
        labels: dict[str, object] = {
            f"{semconv.TAG_PREFIX}{key}": MASK if is_secret_name(str(key)) else clean(str(value))
            for key, value in (tags or {}).items()
        }
        labels |= {semconv.WORKFLOW_NAME: name, semconv.SESSION: session, semconv.USER: user}
        attributes = {key: encodable(str(v)) for key, v in labels.items() if v is not None}
        attributes[semconv.OPERATION] = "invoke_workflow"
        span = spans.start(f"invoke_workflow {name}", attributes, base)
    with spans.current(span, context.set_value(_IN_RUN, True, base)):
        yield Run(trace.format_trace_id(span.get_span_context().trace_id))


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

    With `agent`, the score is of that agent's part in the run, and with `span_id` of one step. A
    later score of the same name, for the same thing, replaces it.
    """
    with _SCORING:
        attributes = score_attributes(name, value, agent, span_id, comment)
        if run_id is None and not spans.in_trace():
            warn_once("score", f"the score {name!r} is outside any run; pass run_id=")
            return
        spans.end(spans.start(f"score {name}", attributes, _run_context(run_id)))


def score_attributes(
    name: str, value: float, agent: str | None, span_id: str | None, comment: str | None
) -> spans.Attributes:
    if not str(name).strip():
        raise ValueError("a score needs a name, such as 'helpful'")
    if not math.isfinite(value):
        raise ValueError(f"{name!r} is {value}, not a finite number")
    attributes = {semconv.SCORE_NAME: encodable(str(name)), semconv.SCORE_VALUE: float(value)}
    if agent:
        attributes[semconv.SCORE_AGENT] = encodable(agent)
    if span_id is not None:
        attributes[semconv.SCORE_SPAN] = _full_id("span_id", span_id, 16)
    if comment:
        attributes[semconv.SCORE_EXPLANATION] = clean(comment)
    return attributes


def _run_context(run_id: str | None) -> context.Context | None:
    if run_id is None:
        return None
    trace_id = int(_full_id("run_id", run_id, 32), 16)
    sampled = trace.TraceFlags(trace.TraceFlags.SAMPLED)
    return spans.under(trace.SpanContext(trace_id, NO_PARENT, True, sampled))


def _full_id(name: str, given: str, digits: int) -> str:
    if not re.fullmatch(f"[0-9a-fA-F]{{{digits}}}", given):
        raise ValueError(f"{name} must be a full id of {digits} hex digits, not {given!r}")
    return given.lower()
