"""Checks stored traces for missing data, and suggests a fix for each problem."""

from typing import NamedTuple

import polars as pl

from hoptrace_analysis.model import NO_AGENT
from hoptrace_analysis.reports import Query
from hoptrace_analysis.reports.run import known_names
from hoptrace_analysis.reports.scope import Scope

_MAX_EXAMPLES = 3
_SCHEMA = pl.Schema(
    {
        "check": pl.String(),
        "severity": pl.String(),
        "count": pl.Int64(),
        "unit": pl.String(),
        "problem": pl.String(),
        "examples": pl.List(pl.String()),
        "run_id": pl.String(),
        "span_id": pl.String(),
        "remedy": pl.String(),
    }
)


class _Check(NamedTuple):
    name: str
    # "warning" if figures are missing or wrongly attributed, "note" if they are complete.
    severity: str
    unit: str
    # Completes a phrase that starts with a count and the unit, such as "3 spans".
    problem: str
    fix: str
    # Selects a row for each occurrence: (example, count, run_id, run_start_ns, span_id).
    sql: str


def _select_model_calls(where: str, example: str = "coalesce(name, '(no model name)')") -> str:
    return f"""
        select {example}, 1, run_id, run_start_ns, span_id
        from internal.calls where kind = 'model' and {where}
    """


def _select_repairs(*kinds: str) -> str:
    return f"""
        select name, 1, run_id, run_start_ns, span_id
        from internal.repairs where kind in {list(kinds)}
    """


def _select_dropped(*parts: str) -> str:
    has_dropped = " or ".join(f"(extra ->> 'dropped_{part}_count') <> '0'" for part in parts)
    return f"""
        select name, 1, run_id, run_start_ns, span_id
        from internal.spans join internal.traces using (trace_id)
        where contains(extra, 'dropped_') and ({has_dropped})
    """


def _select_incidents(kind: str, run_id: str = "null") -> str:
    return f"""
        select cause, cases, {run_id}, run_start_ns, null
        from internal.incidents where kind = '{kind}'
    """


def _select_shared_names(where: str) -> str:
    return f"""
        select min(agent || ' → ' || agent), 1, run_id, run_start_ns, arg_min(span_id, agent)
        from internal.shared_names where {where} group by run_id, run_start_ns
    """


_NAME_EACH_AGENT = (
    "Name each agent at run time, as in @hoptrace.agent(name=lambda self: self.name), or "
    "`with hoptrace.agent(name):`."
)
_HAS_USAGE = "input_tokens is not null and output_tokens is not null"
# An agent's token totals with no call beneath them are recorded as a call with no emitter.
_IS_REPORTED = "len(emitters) > 0"
_CHECKS = (
    _Check(
        "lost_spans",
        "warning",
        "span",
        "dropped by the shim, and missing from every total",
        "Fix the cause shown, and call hoptrace.flush() before a process is killed.",
        "select cause, spans, null, run_start_ns, null from internal.losses",
    ),
    _Check(
        "refused_requests",
        "warning",
        "request",
        "rejected by the collector, so the spans are lost",
        "Fix the cause shown in the sending program. Exporters do not retry a rejected request.",
        _select_incidents("refused"),
    ),
    _Check(
        "rejected_spans",
        "warning",
        "span",
        "rejected by the collector, and missing from every total",
        "Fix the cause shown in the sending program. The other spans in the same requests were "
        "stored.",
        _select_incidents("rejected"),
    ),
    _Check(
        "deferred_requests",
        "warning",
        "request",
        "deferred by the collector, and lost if the sender stopped retrying",
        "The shim keeps the spans until they are accepted, but standard exporters retry for only "
        "a few seconds. If the disk is full, free some space. If the collector is overloaded, run "
        "more collectors.",
        _select_incidents("deferred"),
    ),
    _Check(
        "quarantined_by_shim",
        "warning",
        "span",
        "refused by the shim's endpoint as invalid or too large, and missing from its totals",
        "The shim has kept the spans in the store of the sending process, by default ./.hoptrace. "
        "Fix the cause shown, or raise the endpoint's limit on the size of a request.",
        _select_incidents("delivery_quarantined"),
    ),
    _Check(
        "held_by_shim",
        "warning",
        "span",
        "refused by the shim's endpoint, and held in the spool",
        "Fix the cause shown, such as the token, and restart the program. It sends the held spans "
        "once the endpoint accepts a request.",
        _select_incidents("delivery_held"),
    ),
    _Check(
        "rejected_by_endpoint",
        "warning",
        "span",
        "rejected by the shim's endpoint, which accepted the rest of each request",
        "Fix the cause shown. The endpoint does not say which spans they were, so they are lost.",
        _select_incidents("delivery_rejected"),
    ),
    _Check(
        "set_aside",
        "warning",
        "span",
        "in runs that failed analysis and were quarantined, so missing from every total",
        "This is a bug in hoptrace: please report it. The spans are still stored, and each new "
        "release tries to analyse them again.",
        _select_incidents("set_aside", "run_id"),
    ),
    _Check(
        "sampled",
        "warning",
        "run",
        "from a process with a sampler, so the totals are of a sample",
        "To keep every run, unset OTEL_TRACES_SAMPLER and give the TracerProvider no sampler.",
        "select sampler, 1, run_id, run_start_ns, null from internal.samplers",
    ),
    _Check(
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
    _Check(
        "no_model_calls",
        "warning",
        "run",
        "but no model calls in the store, so nothing has a cost",
        "Instrument the model client, or wrap its calls in hoptrace.llm().",
        """
        select name, 1, run_id, run_start_ns, null from internal.runs
        where not exists (from internal.calls where kind = 'model')
        """,
    ),
    _Check(
        "no_usage",
        "warning",
        "model call",
        "without token counts, so the cost is unknown",
        'For streamed calls, request usage: stream_options={"include_usage": True} with OpenAI, '
        "or stream_usage=True with LangChain. Inside hoptrace.llm(), call usage() or record().",
        _select_model_calls(f"cost_usd is null and {_IS_REPORTED} and not ({_HAS_USAGE})"),
    ),
    _Check(
        "totals_only",
        "warning",
        "turn",
        "with token totals but no model calls, so the cost is unknown",
        "Instrument the model client as well as the framework, or wrap its calls in "
        "hoptrace.llm().",
        _select_model_calls(f"not {_IS_REPORTED}", "agent"),
    ),
    _Check(
        "no_cache_counts",
        "warning",
        "run",
        "with cache token counts dropped by the emitter, so the cost may be too high",
        "Instrument the model client as well as the framework. Each call will still count once.",
        _select_repairs("no_cache_counts"),
    ),
    _Check(
        "unpriced_models",
        "warning",
        "model call",
        "to a model with no known price",
        'In the store\'s prices.toml, either add "NAME" = "a listed model" under [aliases], or add '
        '"NAME" = { input = 1, output = 2 } (dollars per million tokens) under [models]. Past '
        "calls are then repriced.",
        _select_model_calls(f"cost_usd is null and priced_as is null and {_IS_REPORTED}"),
    ),
    _Check(
        "no_agent_names",
        "warning",
        "model call",
        f"outside any agent, and attributed to {NO_AGENT}",
        "Put @hoptrace.agent on each agent's function, or set gen_ai.agent.name on its spans. "
        "If the calls are made in other threads or processes, pass the trace context to them.",
        _select_model_calls(f"agent = '{NO_AGENT}'"),
    ),
    _Check(
        "shared_agent_name",
        "warning",
        "run",
        "in which several objects work under one agent name, so they count as one agent",
        _NAME_EACH_AGENT,
        _select_shared_names("has_instances"),
    ),
    _Check(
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
    _Check(
        "broken_parents",
        "warning",
        "span",
        "with a missing or circular parent, so agents and times may be wrong",
        "Export every process's spans to this store, without filtering or sampling within a "
        "trace, and flush before exit. If the run is still in progress, this will resolve itself "
        "when the run ends.",
        _select_repairs("missing_parent", "cycle"),
    ),
    _Check(
        "broken_links",
        "warning",
        "span",
        "continuing a trace that is not in the store",
        "Export the sender's spans to this store too.",
        _select_repairs("missing_link"),
    ),
    _Check(
        "dropped_attributes",
        "warning",
        "span",
        "with attributes dropped before export, so usage or names may be missing",
        "Raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT in the traced program. The default is 128, and "
        "each message in a long conversation may use several attributes.",
        _select_dropped("attributes"),
    ),
    _Check(
        "dropped_events_or_links",
        "warning",
        "span",
        "with events or links dropped before export, so errors or handoffs may be missing",
        "Raise OTEL_SPAN_EVENT_COUNT_LIMIT and OTEL_SPAN_LINK_COUNT_LIMIT in the traced program.",
        _select_dropped("events", "links"),
    ),
    _Check(
        "bad_times",
        "warning",
        "span",
        "with no start time or an end before the start, so the duration is taken as zero",
        "Check the host's clock, and any code that sets span timestamps itself.",
        _select_repairs("no_start", "ends_early"),
    ),
    _Check(
        "double_instrumentation",
        "note",
        "model call",
        "reported by more than one instrumentation, and counted once",
        "hoptrace's figures are correct as they are. Turning off the less detailed "
        "instrumentation reduces the number of spans, and stops other tools from counting the "
        "calls twice.",
        _select_model_calls("len(emitters) > 1", "array_to_string(emitters, ' + ')"),
    ),
    _Check(
        "self_handoffs",
        "note",
        "run",
        "in which an agent hands work to itself, so it may be several agents under one name",
        f"If it is one agent, nothing is wrong. {_NAME_EACH_AGENT}",
        _select_shared_names("not has_instances"),
    ),
    _Check(
        "split_requests",
        "note",
        "request",
        "too large for the shim's endpoint, and split into smaller ones",
        "To save the extra requests, let the endpoint and any proxy before it accept 4 MB.",
        _select_incidents("delivery_split"),
    ),
    _Check(
        "cut_attributes",
        "note",
        "attribute",
        "truncated to the collector's size limit; the rest of each span was stored",
        "Record a reference to a value this large, instead of the value itself.",
        _select_incidents("cut"),
    ),
    _Check(
        "emitter_costs",
        "note",
        "model call",
        "with a cost reported by the emitter, which hoptrace cannot verify",
        "To price them from their token counts, add an alias or rates for the model to the "
        "store's prices.toml.",
        _select_model_calls("price_source = 'emitter'"),
    ),
)


def doctor(query: Query, scope: Scope) -> pl.DataFrame:
    """Return a row for each failed check, most severe first.

    Each row has the most common examples, and the run and span of the latest occurrence.
    """
    selects = (
        f"""
        select {index} as n, coalesce(example, '(unknown)') as example,
            sum(weight)::bigint as cases,
            max((run_start_ns, run_id::varchar, span_id::varchar)) as latest
        from ({check.sql}) found (example, weight, run_id, run_start_ns, span_id)
        where {scope.where} group by all
        """
        for index, check in enumerate(_CHECKS)
    )
    results = query(
        f"""
        select n, sum(cases)::bigint,
            list(example order by cases desc, example)[:{_MAX_EXAMPLES}],
            max(latest)[2], max(latest)[3]
        from ({" union all ".join(selects)}) group by n order by n
        """,
        scope.parameters,
    )
    rows = []
    for index, count, *examples_and_latest in results.iter_rows():
        name, severity, unit, problem, fix, _ = _CHECKS[index]
        rows.append((name, severity, count, unit, problem, *examples_and_latest, fix))
    return pl.DataFrame(rows, _SCHEMA, orient="row")
