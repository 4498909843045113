"""The attribution pipeline: from the spans of whole runs to runs with all their figures.

`read_traces` turns spans into steps and repairs each trace. `attribute_runs` groups the traces into
runs and applies `STAGES` in order. The store, the lake's job and the post-mortem all use these two.
They do no I/O, but the stages write on the steps, so each attempt needs freshly read traces.
"""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Mapping
from typing import NamedTuple

from hoptrace._pricing.custom_prices import NO_CUSTOM_PRICES, CustomPrices
from hoptrace_analysis import dialects
from hoptrace_analysis.attribution.accounting import account_for_counts
from hoptrace_analysis.attribution.calls import merge_calls
from hoptrace_analysis.attribution.charges import charge_handoffs
from hoptrace_analysis.attribution.critical_path import find_critical_path
from hoptrace_analysis.attribution.downstream import find_downstream_cost
from hoptrace_analysis.attribution.findings_file import FindingsOff
from hoptrace_analysis.attribution.grouping import group_into_runs
from hoptrace_analysis.attribution.handoffs import find_handoffs
from hoptrace_analysis.attribution.labels import find_labels
from hoptrace_analysis.attribution.outcome import set_outcome
from hoptrace_analysis.attribution.owners import find_owners
from hoptrace_analysis.attribution.prices import price_calls
from hoptrace_analysis.attribution.repair import repair_trace
from hoptrace_analysis.attribution.self_time import find_self_time
from hoptrace_analysis.attribution.settings import NO_SETTINGS, Settings
from hoptrace_analysis.attribution.subagents import name_resumed_agents
from hoptrace_analysis.findings import detect_findings
from hoptrace_analysis.model import Run, Step, Trace
from hoptrace_analysis.model.span import Span, SpanRef, deduplicate
from hoptrace_analysis.rootcause.suspects import charge_root_cause

# Raise this with any change to the facts, their tables or the views. Every store then rebuilds its
# facts from its spans. tests/analysis/facts/test_version.py fails if you forget.
VERSION = 14


class Inputs(NamedTuple):
    """What a stage may use besides its run."""

    steps_by_ref: Mapping[SpanRef, Step]  # Of every trace given, so links can cross runs.
    traces_by_id: Mapping[str, Trace]
    prices: CustomPrices


Stage = Callable[[Run, Inputs], None]

STAGES: Mapping[str, Stage] = {
    "owners": lambda run, _: find_owners(run),
    "labels": lambda run, inputs: find_labels(run, inputs.traces_by_id),
    "calls": lambda run, _: merge_calls(run),
    "accounting": lambda run, inputs: account_for_counts(run, inputs.prices),
    "handoffs": lambda run, inputs: find_handoffs(run, inputs.steps_by_ref),
    "outcome": lambda run, _: set_outcome(run),
    "prices": lambda run, inputs: price_calls(run, inputs.prices),
    "charges": lambda run, _: charge_handoffs(run),
    "downstream_cost": lambda run, _: find_downstream_cost(run),
    "self_time": lambda run, _: find_self_time(run),
    "critical_path": lambda run, _: find_critical_path(run),
    "findings": lambda run, _: detect_findings(run),
    "root_cause": lambda run, _: charge_root_cause(run),
}


def attribute(
    spans: Iterable[Span],
    prices: CustomPrices = NO_CUSTOM_PRICES,
    findings_off: FindingsOff = frozenset(),
) -> list[Run]:
    """Run the whole pipeline. The spans may be in any order, and may be repeated."""
    return attribute_runs(read_traces(deduplicate(spans)), settings=Settings(prices, findings_off))


def read_traces(spans: Iterable[Span]) -> list[Trace]:
    by_trace: dict[str, list[Span]] = defaultdict(list)
    for span in spans:
        by_trace[span.trace_id].append(span)
    return list(map(read_trace, by_trace.values()))


def read_trace(spans: list[Span]) -> Trace:
    steps: list[Step] = []
    for span in spans:
        steps += dialects.read(span)
    return repair_trace(spans[0].trace_id, steps)


def attribute_runs(
    traces: list[Trace],
    only_for_reference: Container[str] = (),
    settings: Settings = NO_SETTINGS,
    stages: Mapping[str, Stage] = STAGES,
) -> list[Run]:
    """Group traces into runs, apply the stages, and return the runs by start time.

    The runs in `only_for_reference` are there to name who sent a message to another run. They only
    get owners, and are not returned.
    """
    steps_by_ref = {step.ref: step for trace in traces for step in trace.steps}
    inputs = Inputs(steps_by_ref, {trace.trace_id: trace for trace in traces}, settings.prices)
    name_resumed_agents(traces)
    every_run = group_into_runs(traces)
    for run in every_run:
        run.findings_off = settings.findings_off
    runs = [run for run in every_run if run.id not in only_for_reference]
    for name, stage in stages.items():
        for run in every_run if name == "owners" else runs:
            stage(run, inputs)
    return sorted(runs, key=lambda run: (run.start, run.id))
