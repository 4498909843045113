"""Loads one run's spans and links them up again, for the reports that need its causal graph."""

from dataclasses import dataclass, fields
from typing import Any

import orjson

from hoptrace_analysis import gc_pause
from hoptrace_analysis.attribution.pipeline import (
    STAGES,
    Inputs,
    Stage,
    attribute_runs,
    read_traces,
)
from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.formatting.humanize import truncate
from hoptrace_analysis.model import Run, Step
from hoptrace_analysis.model.span import Span, SpanRef, deduplicate
from hoptrace_analysis.reports import Query
from hoptrace_analysis.reports.scope import Scope, find_run, scope

_MAX_LINKED_TRACES = 200
_PREVIEW = 200


@dataclass(frozen=True, slots=True)
class LoadedRun:
    run: Run
    scope: Scope
    # The run's steps, and those of other runs that it links to.
    steps_by_ref: dict[SpanRef, Step]
    upstream_runs: list[Run]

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


@gc_pause.gc_paused()
def load_run(query: Query, run: str | None) -> LoadedRun:
    one = scope(query, run if run is not None else find_run(query, None)[0])
    spans = _spans(query, one.where, one.parameters)
    own = {span.trace_id for span in spans}
    linked = sorted({link["trace_id"] for span in spans for link in span.links} - own)
    if linked:
        spans += _spans(
            query, "list_contains($ids, trace_id)", {"ids": linked[:_MAX_LINKED_TRACES]}
        )
    traces = read_traces(spans)
    runs = attribute_runs(traces, stages=_stages(query, one))
    ours = [each for each in runs if each.trace_ids & own]
    if len(ours) != 1:
        raise HoptraceError("the run changed while it was being read; ask again")
    known = {step.ref: step for trace in traces for step in trace.steps}
    return LoadedRun(ours[0], one, known, [each for each in runs if each is not ours[0]])


def _stages(query: Query, one: Scope) -> dict[str, Stage]:
    """The pipeline's stages, with each call priced at its stored cost.

    That keeps the report equal to the stored facts, and saves a second for loading the price list.
    """
    stored = query(
        f"select span_id, cost_usd, input_cost_usd from internal.calls where {one.where}",
        one.parameters,
    )
    costs = {span_id: pair for span_id, *pair in stored.iter_rows()}

    def use_stored_costs(run: Run, _: Inputs) -> None:
        for call in run.calls:
            call.cost_usd, call.input_cost_usd = costs.get(call.step.span.span_id, (None, None))

    stages = {**STAGES, "prices": use_stored_costs}
    # Reports read the first two from the facts. The post-mortem does the last with more evidence.
    del stages["downstream_cost"], stages["self_time"], stages["root_cause"]
    return stages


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
    return deduplicate(map(Span, *columns))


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
    return text if text is None else truncate(" ".join(text[: 4 * _PREVIEW].split()), _PREVIEW)
