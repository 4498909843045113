"""Builds the spans that score a stored run, as `hoptrace.score` would, or that remove a score."""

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
    return _span(run_id, "score", attributes, now_ns), {
        "run_id": run_id,
        "name": attributes[semconv.SCORE_NAME],
        "value": attributes[semconv.SCORE_VALUE],
        "agent": agent,
        "step_id": step_id,
        "comment": attributes.get(semconv.SCORE_EXPLANATION),
    }


def find_score(
    query: Query, name: str, run: str | None, agent: str | None, span_id: str | None
) -> dict[str, Any]:
    """Return the latest score with this name and subject, with the id of its span."""
    run_scope, agent, step_id = _resolve_subject(query, run, agent, span_id)
    scores = query(
        f"""
        select run_id, name, value, agent, step_id, comment, span_id from internal.resolved_scores
        where {run_scope.where} order by scored_ns desc
        """,
        run_scope.parameters,
    ).to_dicts()
    for score in scores:
        if (score["name"], score["agent"], score["step_id"]) == (name, agent, step_id):
            return score
    others = dict.fromkeys(f"{score['name']!r} for {_subject(score)}" for score in scores)
    hint = f"the run has {truncate(', '.join(others), 300)}" if others else "the run has none"
    subject = _subject({"agent": agent, "step_id": step_id})
    raise HoptraceError(f"there is no score {name!r} for {subject}; {hint}")


def _subject(score: dict[str, Any]) -> str:
    if score["step_id"]:
        return f"step {score['step_id']}"
    return f"agent {score['agent']}" if score["agent"] else "the whole run"


def build_removal_span(query: Query, run_id: str, name: str, score_id: str) -> Span:
    """Return the span that removes a score. Stored spans never change, so the score's own stays."""
    # An evaluation that names only a response has a trace of its own, outside the run.
    stored_in = "select run_id from internal.scores where span_id = $id and response_id is not null"
    [trace_id, *_] = *query(stored_in, {"id": score_id})["run_id"], run_id
    attributes = {semconv.SCORE_NAME: name, semconv.SCORE_REMOVES: score_id}
    return _span(trace_id, "remove score", attributes, time.time_ns())


def _span(trace_id: str, operation: str, attributes: dict[str, Any], at_ns: int) -> Span:
    name = f"{operation} {attributes[semconv.SCORE_NAME]}"
    span = Span(trace_id, secrets.token_hex(8), f"{NO_SPAN:016x}", name, at_ns, at_ns)
    span.scope, span.attributes = semconv.SCOPE, attributes | {semconv.THREAD: "later"}
    return span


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
