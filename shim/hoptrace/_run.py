"""Naming a run, and scoring one."""

import math
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from opentelemetry import context, trace

from hoptrace import _names, _spans, _turns
from hoptrace._capture import clean, encodable
from hoptrace._guard import Guard, warn_once
from hoptrace._redact import is_secret_name
from hoptrace._settings import MASK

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
        if context.get_value(_IN_RUN) or _turns.current_turn():
            base = trace.set_span_in_context(trace.INVALID_SPAN, base)
        labels: dict[str, object] = {
            f"{_names.TAG_PREFIX}{key}": MASK if is_secret_name(str(key)) else clean(str(value))
            for key, value in (tags or {}).items()
        }
        labels |= {_names.WORKFLOW_NAME: name, _names.SESSION: session, _names.USER: user}
        attributes = {key: encodable(str(v)) for key, v in labels.items() if v is not None}
        attributes[_names.OPERATION] = "invoke_workflow"
        span = _spans.start(f"invoke_workflow {name}", attributes, base)
    with _spans.current(span, context.set_value(_IN_RUN, True, base)):
        yield Run(trace.format_trace_id(span.get_span_context().trace_id))


def score(
    name: str,
    value: float,
    *,
    agent: str | None = None,
    run_id: str | None = None,
    comment: str | None = None,
) -> None:
    """Score the current run, or the one with `run_id`; with `agent`, that agent's part in it."""
    with _SCORING:
        if not math.isfinite(value):
            raise ValueError(f"{name!r} is {value}, not a finite number")
        attributes = {_names.SCORE_NAME: encodable(str(name)), _names.SCORE_VALUE: float(value)}
        if agent:
            attributes[_names.SCORE_AGENT] = encodable(agent)
        if comment:
            attributes[_names.SCORE_EXPLANATION] = clean(comment)
        if run_id is None and not _spans.in_trace():
            warn_once("score", f"the score {name!r} is outside any run; pass run_id=")
            return
        _spans.end(_spans.start(f"score {name}", attributes, _run_context(run_id)))


def _run_context(run_id: str | None) -> context.Context | None:
    if run_id is None:
        return None
    if not re.fullmatch(r"[0-9a-fA-F]{32}", run_id):
        raise ValueError(f"run_id must be a run's full id of 32 hex digits, not {run_id!r}")
    # A span joins a trace only through a parent. The analysis knows not to look for this one.
    sampled = trace.TraceFlags(trace.TraceFlags.SAMPLED)
    return _spans.under(trace.SpanContext(int(run_id, 16), 1, True, sampled))
