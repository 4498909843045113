"""`run`, which names a run and marks its extent, and `score`, which scores one."""

import math
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from opentelemetry import context, trace

from hoptrace._capture.redact import is_secret_name
from hoptrace._capture.serialize import encodable, sanitize
from hoptrace._guard import Guard, warn_once
from hoptrace._protocol import semconv
from hoptrace._settings import MASK
from hoptrace._tracing import spans, turns

# The parent id of a score that is recorded after its run. A span can join a trace only through a
# parent, so it gets this placeholder, and the analysis does not look for a score's parent.
NO_PARENT = 1
_IN_RUN_KEY = context.create_key("hoptrace-run")
_RUN_GUARD = Guard("start a run")
_SCORE_GUARD = Guard("record a score")


@dataclass(frozen=True, slots=True)
class Run:
    """The run that `run` yields. Pass its `id` to `hoptrace postmortem` or to `score`."""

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

    It joins a trace that a web framework or a message has begun. Inside another run or an agent,
    it starts a new run.
    """
    span: trace.Span = trace.INVALID_SPAN
    base = context.get_current()
    with _RUN_GUARD:
        if context.get_value(_IN_RUN_KEY) or turns.current_turn():
            base = trace.set_span_in_context(trace.INVALID_SPAN, base)
        labels: dict[str, object] = {
            f"{semconv.TAG_PREFIX}{key}": MASK if is_secret_name(str(key)) else sanitize(str(value))
            for key, value in (tags or {}).items()
        }
        labels |= {semconv.WORKFLOW_NAME: name, semconv.SESSION: session, semconv.USER: user}
        attributes = {key: encodable(str(v)) for key, v in labels.items() if v is not None}
        attributes[semconv.OPERATION] = "invoke_workflow"
        span = spans.start(f"invoke_workflow {name}", attributes, base)
    with spans.use(span, context.set_value(_IN_RUN_KEY, True, base)):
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

    With `agent`, the score applies to that agent's part in the run, and with `span_id` to one step.
    A later score with the same name and target replaces it.
    """
    with _SCORE_GUARD:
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
    sampled = trace.TraceFlags(trace.TraceFlags.SAMPLED)
    return spans.parent_context(trace.SpanContext(trace_id, NO_PARENT, True, sampled))


def _validate_id(name: str, text: str, digits: int) -> str:
    if not re.fullmatch(f"[0-9a-fA-F]{{{digits}}}", text):
        raise ValueError(f"{name} must be a full id of {digits} hex digits, not {text!r}")
    return text.lower()
