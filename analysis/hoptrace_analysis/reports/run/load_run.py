"""Loads one run's spans and links them up again, for the reports that need its causal graph."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import Any

import orjson

from hoptrace_analysis import gc_pause
from hoptrace_analysis.attribution.pipeline import read_traces, trace_causes
from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.findings import detect
from hoptrace_analysis.formatting.humanize import clipped
from hoptrace_analysis.model import Run, Step
from hoptrace_analysis.model.span import Span, SpanRef, distinct
from hoptrace_analysis.reports import Query
from hoptrace_analysis.reports.scope import Scope, find_run, scope

_MAX_LINKED_TRACES = 200
_PREVIEW = 200


@dataclass(frozen=True, slots=True)
class Case:
    run: Run
    scope: Scope
    # The run's steps, and those of other runs that it links to.
    known: dict[SpanRef, Step]
    feeders: list[Run]

    def offset_s(self, at_ns: int) -> float:
        return (at_ns - self.run.start) / 1e9

    def step(self, prefix: str) -> Step:
        wanted = prefix.strip().lower().removeprefix("0x") or "?"
        found = [step for step in self.run.steps if step.span.span_id.startswith(wanted)]
        if len(found) != 1:
            how_many = "several spans" if found else "no span"
            raise HoptraceError(
                f"{how_many} of run {self.run.id[:8]} fits {prefix!r}; see its post-mortem"
            )
        return found[0]


@gc_pause.left_alone()
def open_case(query: Query, run: str | None) -> Case:
    one = scope(query, run if run is not None else find_run(query, None)[0])
    spans = _spans(query, one.where, one.parameters)
    own = {span.trace_id for span in spans}
    linked = sorted({link["trace_id"] for span in spans for link in span.links} - own)
    if linked:
        spans += _spans(
            query, "list_contains($ids, trace_id)", {"ids": linked[:_MAX_LINKED_TRACES]}
        )
    traces = read_traces(spans)
    runs = trace_causes(traces)
    ours = [each for each in runs if each.trace_ids & own]
    if len(ours) != 1:
        raise HoptraceError("the run changed while it was being read; ask again")
    _add_figures(query, one, ours[0])
    detect(ours[0])
    known = {step.ref: step for trace in traces for step in trace.steps}
    return Case(ours[0], one, known, [each for each in runs if each is not ours[0]])


def _add_figures(query: Query, one: Scope, run: Run) -> None:
    """From the stored facts, which have the store's own prices in them, and are quicker to read."""

    def stored(columns: str, table: str, where: str = "true") -> Iterator[tuple[Any, ...]]:
        select = f"select {columns} from internal.{table} where {one.where} and {where}"
        return query(select, one.parameters).iter_rows()

    costs = {
        span_id: pair for span_id, *pair in stored("span_id, cost_usd, input_cost_usd", "calls")
    }
    for call in run.calls:
        call.cost_usd, call.input_cost_usd = costs.get(call.step.span.span_id, (None, None))
    columns = "from_span_id, to_span_id, channel, critical_ns, carry_cost_usd"
    figures = {row[:3]: row[3:] for row in stored(columns, "handoffs", "to_span_id is not null")}
    for handoff in run.handoffs:
        source_id = handoff.source_ref and handoff.source_ref[1]
        key = source_id, handoff.target and handoff.target.span.span_id, handoff.channel
        handoff.critical_ns, handoff.carry_usd = figures.get(key, (0, None))


def _spans(query: Query, where: str, parameters: dict[str, Any]) -> list[Span]:
    traces = query(
        f"select trace_id, first_seq, last_seq from internal.traces where {where}", parameters
    )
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
    empties = ("{}", "[]", "[]", "{}", "{}")
    for index, empty in enumerate(empties, len(columns) - len(empties)):
        columns[index] = [orjson.loads(text or empty) for text in columns[index]]
    return distinct(map(Span, *columns))


def run_of_span(query: Query, prefix: str) -> str:
    found = query(
        "select run_id from spans where starts_with(span_id, $prefix) limit 2",
        {"prefix": prefix.strip().lower().removeprefix("0x") or "?"},
    )
    if found.height != 1:
        cause = (
            "fits several spans; give more of the id"
            if found.height
            else "is no span's id; a post-mortem lists them"
        )
        raise HoptraceError(f"{prefix!r} {cause}")
    return str(found.item())


def preview(text: str | None) -> str | None:
    return text if text is None else clipped(" ".join(text[: 4 * _PREVIEW].split()), _PREVIEW)
