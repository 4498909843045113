"""Finds a run's messages to names that no run has ever had. That takes the whole store."""

from hoptrace_analysis.findings.messages import KnownNames, detect_unknown_names
from hoptrace_analysis.model import Finding, Role
from hoptrace_analysis.reports import Query
from hoptrace_analysis.reports.run.load_run import LoadedRun

# Names that someone has answered to. A mailbox's name counts, though it may be no agent's.
AGENTS = """
select distinct agent as name from internal.turns where turn_id is not null
union select addressee from internal.resolved_messages where len(receivers) > 0
"""
TOPICS = "select distinct topic as name from internal.resolved_messages where len(receivers) > 0"


def messages_to_unknown_names(query: Query, loaded: LoadedRun) -> list[Finding]:
    run, scope = loaded.run, loaded.scope
    if not run.is_explicit or not any(step.role is Role.SEND for step in run.steps):
        return []
    pending = query(
        "select span_id from internal.resolved_messages "
        f"where {scope.where} and status = 'pending'",
        scope.parameters,
    )
    if pending.is_empty():
        return []
    agents, topics = (set(query(sql, {})["name"].drop_nulls()) for sql in (AGENTS, TOPICS))
    receipt = "select 1 from internal.handoffs where channel = 'message' and wait_ns is not null"
    known = KnownNames(agents, topics, not query(f"{receipt} limit 1", {}).is_empty())
    return list(detect_unknown_names(run, set(pending["span_id"]), known))
