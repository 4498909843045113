"""Loads one run's spans and attributes them again, for reports that need its causal graph."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, fields
from functools import cache
from typing import Any

import orjson
import polars as pl

from hoptrace._pricing import price_file
from hoptrace._pricing.custom_prices import CustomPrices
from hoptrace_analysis import gc_pause
from hoptrace_analysis.attribution import findings_file
from hoptrace_analysis.attribution.pipeline import (
    STAGES,
    Inputs,
    Stage,
    attribute_runs,
    read_traces,
)
from hoptrace_analysis.attribution.settings import FINDINGS, PRICES, Settings
from hoptrace_analysis.attribution.subagents import keys_of_unnamed
from hoptrace_analysis.content.copies import Copies
from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.formatting.humanize import truncate
from hoptrace_analysis.model import Run, Step, Trace
from hoptrace_analysis.model.span import Span, SpanRef, deduplicate
from hoptrace_analysis.reports import Query
from hoptrace_analysis.reports.scope import Scope, find_run, scope

TRACE_COLUMNS = "run_id, run_start_ns, trace_id, first_seq, last_seq"
_MAX_LINKED_TRACES = 200
_PREVIEW_CHARS = 200
_HOUR_NS = 3600 * 10**9
_CONTENT_STAGES = ("owners", "calls", "handoffs", "outcome")
_CALL_STAGES = ("owners", "labels", "calls", "accounting")
_STEP_STAGES = (*_CALL_STAGES, "handoffs", "outcome")
_NO_COST = None, None, False, None


@dataclass(frozen=True, slots=True)
class LoadedRun:
    """An attributed run, with the upstream runs that it links to."""

    run: Run
    scope: Scope
    # The steps of this run and of the other runs that it links to.
    steps_by_ref: dict[SpanRef, Step]
    upstream_runs: list[Run]
    copies: Copies
    settings: Settings  # Those that it was attributed with.

    def offset_s(self, at_ns: int) -> float:
        """Convert a timestamp to seconds since the start of the run."""
        return (at_ns - self.run.start) / 1e9

    def step(self, prefix: str) -> Step:
        """Return the run's only step whose span id starts with `prefix`, or raise an error."""
        normalised = prefix.strip().lower().removeprefix("0x") or "?"
        matches = [step for step in self.run.steps if step.span.span_id.startswith(normalised)]
        if len(matches) != 1:
            how_many = "more than one span" if matches else "no span"
            raise HoptraceError(
                f"{how_many} of run {self.run.id[:8]} matches {prefix!r}; see its post-mortem"
            )
        return matches[0]


def load_run(query: Query, run: str | None, only_content: bool = False) -> LoadedRun:
    """Load the run with this id prefix, or the latest run if `run` is None."""
    run_scope = scope(query, run if run is not None else find_run(query, None)[0])
    return load_scoped_run(query, run_scope, only_content)


@gc_pause.gc_paused()
def load_scoped_run(query: Query, run_scope: Scope, only_content: bool = False) -> LoadedRun:
    """Load the one run that a scope selects. With `only_content`, it has no costs or findings."""
    spans = _spans_of(query, _select_traces(query, run_scope.where, run_scope.parameters))
    trace_ids = {span.trace_id for span in spans}
    traces, settings = _read_with_linked(query, spans), _stored_settings(query)
    stages = _stages(_STEP_STAGES) if only_content else _report_stages(query, run_scope)
    runs = attribute_runs(traces, (), settings, stages)
    matching_runs = [candidate for candidate in runs if candidate.trace_ids & trace_ids]
    if len(matching_runs) != 1:
        raise HoptraceError("the run changed while it was being read; try again")
    steps_by_ref = {step.ref: step for trace in traces for step in trace.steps}
    return LoadedRun(
        matching_runs[0],
        run_scope,
        steps_by_ref,
        [candidate for candidate in runs if candidate is not matching_runs[0]],
        Copies(matching_runs[0]),
        settings,
    )


def load_calls(query: Query, stored: pl.DataFrame, settings: Settings) -> list[Run]:
    """Load several runs as far as their calls, unpriced, from their rows of `internal.traces`."""
    traces = _read_with_linked(query, _spans_by_hour(query, stored))
    runs = attribute_runs(traces, (), settings, _stages(_CALL_STAGES))
    trace_ids = set(stored["trace_id"])
    return [run for run in runs if run.trace_ids & trace_ids]


def load_contents(query: Query, runs: Scope) -> Iterator[tuple[str, Run]]:
    """Yield the id and the steps of several runs, with no costs, timings or findings."""
    traces = _select_traces(query, runs.where, runs.parameters)
    run_ids = dict(traces.select("trace_id", "run_id").iter_rows())
    spans: dict[str, list[Span]] = defaultdict(list)
    for span in _spans_by_hour(query, traces):
        spans[run_ids[span.trace_id]].append(span)
    settings = _stored_settings(query)
    stages = _stages(_CONTENT_STAGES)
    for run_id, its_spans in spans.items():
        parts = attribute_runs(read_traces(its_spans), (), settings, stages)
        yield run_id, next((run for run in parts if run_id in run.trace_ids), parts[0])


def _read_with_linked(query: Query, spans: list[Span]) -> list[Trace]:
    """Read these spans' traces, and the other traces that attribution needs beside them."""
    linked = {link["trace_id"] for span in spans for link in span.links}
    linked -= {span.trace_id for span in spans}
    traces = read_traces(spans + _load_traces(query, linked))
    return traces + _read_naming_traces(query, traces)


def _read_naming_traces(query: Query, traces: list[Trace]) -> list[Trace]:
    """The traces that first started the agents which these only resume, and so have their names."""
    if not (keys := keys_of_unnamed(traces)):
        return []
    first = query(
        "select arg_min(trace_id, run_start_ns) as id from internal.links "
        "where linked_id in (select unnest($keys)) group by linked_id",
        {"keys": sorted(keys)},
    )
    return read_traces(_load_traces(query, set(first["id"]) - {t.trace_id for t in traces}))


def _stored_settings(query: Query) -> Settings:
    """The settings of the facts. Of the prices, only what decides which calls there are."""
    prices, findings = query(
        f"select p.text, f.text from {PRICES.text_table} p, {FINDINGS.text_table} f", {}
    ).row(0)
    return Settings(price_file.read_not_billed(prices), findings_file.read(findings))


def _stages(names: tuple[str, ...]) -> dict[str, Stage]:
    return {name: STAGES[name] for name in names}


def _report_stages(query: Query, run_scope: Scope) -> dict[str, Stage]:
    """Return the pipeline's stages, with each call priced at its stored cost.

    That keeps the report equal to the stored facts, and saves the second that it takes to load the
    price list.
    """
    stored = query(
        f"""
        select span_id, kind = 'tool', cost_usd, input_cost_usd, is_partial, priced_as
        from internal.calls where {run_scope.where}
        """,
        run_scope.parameters,
    )
    costs = {row[:2]: row[2:] for row in stored.iter_rows()}

    @cache
    def read_prices() -> CustomPrices:
        return price_file.read(query(f"select text from {PRICES.text_table}", {}).item())

    def use_stored_costs(run: Run, _: Inputs) -> None:
        run.read_prices = read_prices
        for call in run.calls:
            stored_cost = costs.get((call.step.span.span_id, call.request is None), _NO_COST)
            call.cost_usd, call.input_cost_usd, call.is_partial, call.priced_as = stored_cost

    stages = {**STAGES, "prices": use_stored_costs}
    # Reports read downstream cost and self time from the facts, and the post-mortem finds the root
    # cause itself, with more evidence.
    del stages["downstream_cost"], stages["self_time"], stages["root_cause"]
    return stages


def _select_traces(query: Query, where: str, parameters: dict[str, Any]) -> pl.DataFrame:
    return query(f"select {TRACE_COLUMNS} from internal.traces where {where}", parameters)


def _load_traces(query: Query, trace_ids: set[str]) -> list[Span]:
    if not trace_ids:
        return []
    ids = sorted(trace_ids)[:_MAX_LINKED_TRACES]
    return _spans_of(query, _select_traces(query, "list_contains($ids, trace_id)", {"ids": ids}))


def _spans_by_hour(query: Query, traces: pl.DataFrame) -> list[Span]:
    """One query for runs that are weeks apart would scan all the spans between them."""
    groups = traces.with_columns(hour=pl.col("run_start_ns") // _HOUR_NS).partition_by("hour")
    return [span for nearby in groups for span in _spans_of(query, nearby)]


def _spans_of(query: Query, traces: pl.DataFrame) -> list[Span]:
    if traces.is_empty():
        return []
    rows = query(
        f"select {', '.join(field.name for field in fields(Span))} from internal.spans "
        "where seq between $first and $last and trace_id in (select unnest($ids))",
        {
            "first": traces["first_seq"].min(),
            "last": traces["last_seq"].max(),
            "ids": traces["trace_id"].to_list(),
        },
    )
    columns = [column.to_list() for column in rows]
    # The last five fields of a span are stored as JSON text.
    json_defaults = ("{}", "[]", "[]", "{}", "{}")
    for index, default in enumerate(json_defaults, len(columns) - len(json_defaults)):
        columns[index] = [orjson.loads(text or default) for text in columns[index]]
    return deduplicate(map(Span, *columns))


def run_of_span(query: Query, prefix: str) -> str:
    """Return the id of the run that has the only span whose id starts with `prefix`."""
    matches = query(
        "select run_id from spans where starts_with(span_id, $prefix) limit 2",
        {"prefix": prefix.strip().lower().removeprefix("0x") or "?"},
    )
    if matches.height != 1:
        cause = (
            "matches several spans; use a longer prefix"
            if matches.height
            else "matches no span; a post-mortem lists a run's span ids"
        )
        raise HoptraceError(f"{prefix!r} {cause}")
    return str(matches.item())


def preview(text: str | None) -> str | None:
    """Shorten text to a single line of at most 200 characters."""
    return (
        text
        if text is None
        else truncate(" ".join(text[: 4 * _PREVIEW_CHARS].split()), _PREVIEW_CHARS)
    )
