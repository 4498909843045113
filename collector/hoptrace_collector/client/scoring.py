"""Builds the span that `hoptrace.score` would have written, for a run that is already stored."""

import secrets
import time
from typing import Any

from hoptrace._protocol import semconv
from hoptrace._protocol.links import NO_SPAN
from hoptrace._tracing.score import score_attributes
from hoptrace_analysis.errors import HoptraceError, did_you_mean
from hoptrace_analysis.formatting.humanize import truncate
from hoptrace_analysis.model import Role
from hoptrace_analysis.model.span import Span
from hoptrace_analysis.reports import Query
from hoptrace_analysis.reports.run.load_run import load_run, run_of_span
from hoptrace_analysis.reports.scope import Scope, scope


def build_score_span(
    query: Query,
    name: str,
    value: float,
    run: str | None,
    agent: str | None,
    span_id: str | None,
    comment: str | None,
) -> tuple[Span, dict[str, Any]]:
    """Return the span to store, and the score that it records as a dict."""
    run_scope, agent, step_id = _resolve_subject(query, run, agent, span_id)
    # The new score must be later than any that it replaces, even if that one's clock was ahead.
    latest_sql = f"select coalesce(max(scored_ns), 0) from internal.scores where {run_scope.where}"
    after_ns = max(query(latest_sql, run_scope.parameters).item(), run_scope.parameters["start"])
    try:
        attributes = score_attributes(name, value, agent, step_id, comment)
    except (ValueError, TypeError, OverflowError) as error:
        raise HoptraceError(f"cannot record the score: {error}") from None
    run_id, now_ns = run_scope.parameters["run"], max(time.time_ns(), after_ns + 1)
    span_name = f"score {attributes[semconv.SCORE_NAME]}"
    score_span = Span(run_id, secrets.token_hex(8), f"{NO_SPAN:016x}", span_name, now_ns, now_ns)
    score_span.scope, score_span.attributes = semconv.SCOPE, attributes | {semconv.THREAD: "later"}
    return score_span, {
        "run_id": run_id,
        "name": attributes[semconv.SCORE_NAME],
        "value": attributes[semconv.SCORE_VALUE],
        "agent": agent,
        "step_id": step_id,
        "comment": attributes.get(semconv.SCORE_EXPLANATION),
    }


def _resolve_subject(
    query: Query, run: str | None, agent: str | None, span_id: str | None
) -> tuple[Scope, str | None, str | None]:
    """Return what is being scored: the run's scope, and the agent and step id if there are any."""
    if span_id is not None:
        loaded_run = load_run(query, run_of_span(query, span_id) if run is None else run)
        step = loaded_run.step(span_id)
        owner = step.turn.agent if step.turn.start_step else None
        if step.role is Role.SCORE:
            raise HoptraceError(f"{span_id} is itself a score; give the step that it scores")
        if agent not in (None, owner):
            raise HoptraceError(f"the step {span_id} does not belong to {agent}; omit the agent")
        return loaded_run.scope, owner, step.span.span_id
    if run is None:
        raise HoptraceError("nothing to score; give a run's id or a span's id")
    run_scope = scope(query, run)
    agents_sql = (
        f"select distinct agent from internal.turns where turn_id is not null and {run_scope.where}"
    )
    agents = sorted(query(agents_sql, run_scope.parameters)["agent"])
    if agent is not None and agent not in agents:
        hint = f"its agents are {truncate(', '.join(agents), 200)}" if agents else "it has none"
        raise HoptraceError(
            f"run {run} has no agent {agent!r}; {did_you_mean(agent, agents) or hint}"
        )
    return run_scope, agent, None
