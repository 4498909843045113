"""Checks that every call has its agent, and every span its place and time."""

from hoptrace_analysis.model import NO_AGENT
from hoptrace_analysis.reports.doctor.check import (
    Check,
    select_model_calls,
    select_repairs,
)
from hoptrace_analysis.reports.run import known_names


def _select_shared_names(where: str) -> str:
    return f"""
        select min(agent || ' → ' || agent), 1, run_id, run_start_ns, arg_min(span_id, agent)
        from internal.shared_names where {where} group by run_id, run_start_ns
    """


_NAME_EACH_AGENT = (
    "Name each agent at run time, as in @hoptrace.agent(name=lambda self: self.name), or "
    "`with hoptrace.agent(name):`."
)
CHECKS = (
    Check(
        "no_runs",
        "warning",
        "trace",
        "but no runs in the store: none has an agent, a model call, a tool or a message",
        "Put @hoptrace.agent on your agents, or instrument their framework or model client. "
        "`hoptrace runs --other-traces` lists these traces.",
        """
        select name, 1, run_id, run_start_ns, null from internal.other_traces
        where not exists (from internal.runs)
        """,
    ),
    Check(
        "no_agent_names",
        "warning",
        "model call",
        f"outside any agent, and attributed to {NO_AGENT}",
        "Put @hoptrace.agent on each agent's function, or set gen_ai.agent.name on its spans. "
        "If the calls are made in other threads or processes, pass the trace context to them.",
        select_model_calls(f"agent = '{NO_AGENT}'"),
    ),
    Check(
        "shared_agent_name",
        "warning",
        "run",
        "in which several objects work under one agent name, so they count as one agent",
        _NAME_EACH_AGENT,
        _select_shared_names("has_instances"),
    ),
    Check(
        "unknown_recipients",
        "warning",
        "message",
        "unread, and sent to an agent or a topic that no run has",
        "Check the name. If it is right, trace the receiver and export its spans to this store.",
        f"""
        select coalesce(addressee, topic), 1, run_id, run_start_ns, span_id
        from internal.resolved_messages
        where in_finished_run and status = 'pending' and preview is distinct from 'null' and if(
            addressee is null,
            topic not in (from ({known_names.TOPICS}) where name is not null),
            addressee not in (from ({known_names.AGENTS}) where name is not null)
        )
        """,
    ),
    Check(
        "broken_parents",
        "warning",
        "span",
        "with a missing or circular parent, so agents and times may be wrong",
        "Export every process's spans to this store, without filtering or sampling within a "
        "trace, and flush before exit. If the run is still in progress, this will resolve itself "
        "when the run ends.",
        select_repairs("missing_parent", "cycle"),
    ),
    Check(
        "broken_links",
        "warning",
        "span",
        "continuing a trace that is not in the store",
        "Export the sender's spans to this store too.",
        select_repairs("missing_link"),
    ),
    Check(
        "bad_times",
        "warning",
        "span",
        "with no start time or an end before the start, so the duration is taken as zero",
        "Check the host's clock, and any code that sets span timestamps itself.",
        select_repairs("no_start", "ends_early"),
    ),
    Check(
        "self_handoffs",
        "note",
        "run",
        "in which an agent hands work to itself, so it may be several agents under one name",
        f"If it is one agent, nothing is wrong. {_NAME_EACH_AGENT}",
        _select_shared_names("not has_instances"),
    ),
)
