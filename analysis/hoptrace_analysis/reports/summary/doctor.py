"""What a store's spans lack, and what to do about it."""

from typing import NamedTuple

import polars as pl

from hoptrace_analysis.model import NO_AGENT
from hoptrace_analysis.reports import Query
from hoptrace_analysis.reports.scope import Scope

_EXAMPLES = 3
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
    # "warning" if figures are missing or misplaced, "note" if they are whole.
    severity: str
    unit: str
    problem: str
    remedy: str
    # Selects the cases: what to show of each, its weight, and where it is.
    cases: str


def _calls(where: str, example: str = "coalesce(name, '(no model name)')") -> str:
    return f"""
        select {example}, 1, run_id, run_start_ns, span_id
        from internal.calls where kind = 'model' and {where}
    """


def _repairs(*kinds: str) -> str:
    return f"""
        select name, 1, run_id, run_start_ns, span_id
        from internal.repairs where kind in {list(kinds)}
    """


def _dropped(*parts: str) -> str:
    is_cut = " or ".join(f"(extra ->> 'dropped_{part}_count') <> '0'" for part in parts)
    return f"""
        select name, 1, run_id, run_start_ns, span_id
        from internal.spans join internal.traces using (trace_id)
        where contains(extra, 'dropped_') and ({is_cut})
    """


def _incidents(kind: str, run_id: str = "null") -> str:
    return f"""
        select cause, cases, {run_id}, run_start_ns, null
        from internal.incidents where kind = '{kind}'
    """


_HAS_USAGE = "input_tokens is not null and output_tokens is not null"
# An agent's total with no call beneath it is booked as a call that no instrumentation reported.
_IS_SEEN = "len(emitters) > 0"
_CHECKS = (
    _Check(
        "lost_spans",
        "warning",
        "span",
        "dropped by the shim, so every total lacks them",
        "Remove the cause that is named, and call hoptrace.flush() before a process is killed.",
        "select cause, spans, null, run_start_ns, null from internal.losses",
    ),
    _Check(
        "refused_requests",
        "warning",
        "request",
        "refused by the collector, whose spans are lost",
        "Mend what is named in the sender. Exporters do not send such a request again.",
        _incidents("refused"),
    ),
    _Check(
        "rejected_spans",
        "warning",
        "span",
        "rejected by the collector, so every total lacks them",
        "Mend what is named in the sender. The other spans of their requests were kept.",
        _incidents("rejected"),
    ),
    _Check(
        "deferred_requests",
        "warning",
        "request",
        "put off by the collector, and lost if the sender gave up",
        "The shim keeps them until they are taken, and stock exporters retry for some seconds. "
        "Free the disk if it is named. Against overload, run more collectors.",
        _incidents("deferred"),
    ),
    _Check(
        "set_aside",
        "warning",
        "span",
        "in runs that broke the analysis and are set aside, so every total lacks them",
        "It is a fault in hoptrace: please report it. The spans are kept, and each new release "
        "tries them again.",
        _incidents("set_aside", "run_id"),
    ),
    _Check(
        "no_model_calls",
        "warning",
        "run",
        "and not one model call in the store, so nothing has a cost",
        "Instrument the model client, or put its calls in hoptrace.llm().",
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
        'If they stream, ask for usage: stream_options={"include_usage": True} with OpenAI, '
        "stream_usage=True with LangChain. In hoptrace.llm(), call usage() or record().",
        _calls(f"cost_usd is null and {_IS_SEEN} and not ({_HAS_USAGE})"),
    ),
    _Check(
        "totals_only",
        "warning",
        "turn",
        "with token totals but no model calls, so the cost is unknown",
        "Instrument the model client as well as the framework, or put its calls in hoptrace.llm().",
        _calls(f"not {_IS_SEEN}", "agent"),
    ),
    _Check(
        "no_cache_counts",
        "warning",
        "run",
        "whose emitter drops cache counts, so the cost may be too high",
        "Instrument the model client as well as the framework; each call still counts once.",
        _repairs("no_cache_counts"),
    ),
    _Check(
        "unpriced_models",
        "warning",
        "model call",
        "to a model with no known price",
        'In the store\'s prices.toml, put "NAME" = "a listed model" under [aliases], or "NAME" = '
        "{ input = 1, output = 2 }, in dollars per million tokens, under [models]. "
        "Past calls are repriced.",
        _calls(f"cost_usd is null and priced_as is null and {_IS_SEEN}"),
    ),
    _Check(
        "no_agent_names",
        "warning",
        "model call",
        f"outside any agent, and booked to {NO_AGENT}",
        "Put @hoptrace.agent on each agent's function, or set gen_ai.agent.name on its spans. "
        "If the calls are made in other threads or processes, pass the trace context to them.",
        _calls(f"agent = '{NO_AGENT}'"),
    ),
    _Check(
        "broken_parents",
        "warning",
        "span",
        "with a missing or circular parent, so owners and times may be wrong",
        "Export every process's spans to this store, with no filter or sampling within a trace, "
        "and flush before exit. A run that is still going mends itself when it ends.",
        _repairs("missing_parent", "cycle"),
    ),
    _Check(
        "broken_links",
        "warning",
        "span",
        "continuing a trace that is not in the store",
        "Export the sender's spans to this store too.",
        _repairs("missing_link"),
    ),
    _Check(
        "dropped_attributes",
        "warning",
        "span",
        "with attributes dropped before export, perhaps usage or names",
        "Raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT in the traced program. The default is 128, and "
        "each message of a long conversation may take several.",
        _dropped("attributes"),
    ),
    _Check(
        "dropped_events_or_links",
        "warning",
        "span",
        "with events or links dropped before export, perhaps errors or handoffs",
        "Raise OTEL_SPAN_EVENT_COUNT_LIMIT and OTEL_SPAN_LINK_COUNT_LIMIT in the traced program.",
        _dropped("events", "links"),
    ),
    _Check(
        "bad_times",
        "warning",
        "span",
        "with no start, or an end before it, and so given no duration",
        "Check the clock of the host, and any code that sets spans' times itself.",
        _repairs("no_start", "ends_early"),
    ),
    _Check(
        "double_instrumentation",
        "note",
        "model call",
        "reported by more than one instrumentation, and counted once",
        "The figures here need nothing. Turning off the one that tells less saves spans, and "
        "keeps other tools from counting twice.",
        _calls("len(emitters) > 1", "array_to_string(emitters, ' + ')"),
    ),
    _Check(
        "cut_attributes",
        "note",
        "attribute",
        "cut to the collector's limit; the rest of each span was kept",
        "Record a reference to so large a value, and not the value.",
        _incidents("cut"),
    ),
    _Check(
        "emitter_costs",
        "note",
        "model call",
        "costed at the emitter's own figure, which hoptrace cannot check",
        "To have them priced from their tokens, give the model an alias or rates in the store's "
        "prices.toml.",
        _calls("price_source = 'emitter'"),
    ),
)


def doctor(query: Query, scope: Scope) -> pl.DataFrame:
    """A row for each check that fails, gravest first, with its commonest cases and the latest."""
    selects = (
        f"""
        select {n} as n, coalesce(example, '(unknown)') as example, sum(weight)::bigint as cases,
            max((run_start_ns, run_id::varchar, span_id::varchar)) as latest
        from ({check.cases}) found (example, weight, run_id, run_start_ns, span_id)
        where {scope.where} group by all
        """
        for n, check in enumerate(_CHECKS)
    )
    found = query(
        f"""
        select n, sum(cases)::bigint,
            list(example order by cases desc, example)[:{_EXAMPLES}],
            max(latest)[2], max(latest)[3]
        from ({" union all ".join(selects)}) group by n order by n
        """,
        scope.parameters,
    )
    rows = []
    for n, count, *where in found.iter_rows():
        name, severity, unit, problem, remedy, _ = _CHECKS[n]
        rows.append((name, severity, count, unit, problem, *where, remedy))
    return pl.DataFrame(rows, _SCHEMA, orient="row")
