"""Makes the span that `hoptrace.score` would have, for a run that is already stored."""

import secrets
import time
from typing import Any

from hoptrace._protocol import semconv
from hoptrace._tracing.run import NO_PARENT, score_attributes
from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.formatting.humanize import did_you_mean, truncate
from hoptrace_analysis.model import Role
from hoptrace_analysis.model.span import Span
from hoptrace_analysis.reports import Query
from hoptrace_analysis.reports.run.load_run import load_run, run_of_span
from hoptrace_analysis.reports.scope import Scope, scope


def prepare(
    query: Query,
    name: str,
    value: float,
    run: str | None,
    agent: str | None,
    span: str | None,
    comment: str | None,
) -> tuple[Span, dict[str, Any]]:
    """The span to add, and what it says."""
    one, agent, step_id = _subject(query, run, agent, span)
    # Later than any score that it replaces, whatever the clock that gave that one said.
    latest = f"select coalesce(max(scored_ns), 0) from internal.scores where {one.where}"
    after_ns = max(query(latest, one.parameters).item(), one.parameters["start"])
    try:
        attributes = score_attributes(name, value, agent, step_id, comment)
    except (ValueError, TypeError, OverflowError) as error:
        raise HoptraceError(f"cannot record the score: {error}") from None
    run_id, now_ns = one.parameters["run"], max(time.time_ns(), after_ns + 1)
    title = f"score {attributes[semconv.SCORE_NAME]}"
    record = Span(run_id, secrets.token_hex(8), f"{NO_PARENT:016x}", title, now_ns, now_ns)
    record.scope, record.attributes = semconv.SCOPE, attributes | {semconv.LANE: "later"}
    return record, {
        "run_id": run_id,
        "name": attributes[semconv.SCORE_NAME],
        "value": attributes[semconv.SCORE_VALUE],
        "agent": agent,
        "step_id": step_id,
        "comment": attributes.get(semconv.SCORE_EXPLANATION),
    }


def _subject(
    query: Query, run: str | None, agent: str | None, span: str | None
) -> tuple[Scope, str | None, str | None]:
    """The run, and the agent and step in it."""
    if span is not None:
        case = load_run(query, run_of_span(query, span) if run is None else run)
        step = case.step(span)
        owner = step.turn.agent if step.turn.start_step else None
        if step.role is Role.SCORE:
            raise HoptraceError(f"{span} is itself a score; give the step that it is of")
        if agent not in (None, owner):
            raise HoptraceError(f"the step {span} is not {agent}'s; leave the agent out")
        return case.scope, owner, step.span.span_id
    if run is None:
        raise HoptraceError("nothing to score; give a run's id or a span's")
    one = scope(query, run)
    took_part = (
        f"select distinct agent from internal.turns where turn_id is not null and {one.where}"
    )
    agents = sorted(query(took_part, one.parameters)["agent"])
    if agent is not None and agent not in agents:
        listed = f"its agents are {truncate(', '.join(agents), 200)}" if agents else "it has none"
        raise HoptraceError(
            f"run {run} has no agent {agent!r}; {did_you_mean(agent, agents) or listed}"
        )
    return one, agent, None
