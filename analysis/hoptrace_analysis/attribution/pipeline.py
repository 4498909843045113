"""Attribution: one pure function from the spans of whole runs to their facts."""

from collections import defaultdict
from collections.abc import Container, Iterable

from hoptrace_analysis import dialects
from hoptrace_analysis.attribution.calls import merge_calls
from hoptrace_analysis.attribution.charges import charge
from hoptrace_analysis.attribution.critical_path import find_critical_path
from hoptrace_analysis.attribution.downstream import find_downstream
from hoptrace_analysis.attribution.grouping import group
from hoptrace_analysis.attribution.handoffs import find_handoffs
from hoptrace_analysis.attribution.outcome import judge
from hoptrace_analysis.attribution.owners import find_owners
from hoptrace_analysis.attribution.repair import repair
from hoptrace_analysis.attribution.self_time import find_self_time
from hoptrace_analysis.findings import detect
from hoptrace_analysis.model import Run, Step, Trace
from hoptrace_analysis.model.expired_format import is_expired
from hoptrace_analysis.model.span import Span, distinct
from hoptrace_analysis.pricing.calculator import price_calls
from hoptrace_analysis.pricing.custom_prices import NO_BOOK, PriceBook
from hoptrace_analysis.rootcause.suspects import blame

# Raise it with any change to what attribution finds, to the facts' tables or to the views.
# Every store then rebuilds its facts from its spans.
VERSION = 8


def attribute(spans: Iterable[Span], prices: PriceBook = NO_BOOK) -> list[Run]:
    """The spans may be in any order, and repeated."""
    return keep_books(read_traces(distinct(spans)), prices=prices)


def read_traces(spans: Iterable[Span]) -> list[Trace]:
    by_trace: dict[str, list[Step]] = defaultdict(list)
    for span in spans:
        by_trace[span.trace_id].extend(dialects.read(span))
    return [repair(trace_id, steps) for trace_id, steps in by_trace.items()]


def keep_books(
    traces: list[Trace], only_for_reference: Container[str] = (), prices: PriceBook = NO_BOOK
) -> list[Run]:
    """Traces given only for reference say who sent a message to another run, and get no books."""
    runs = trace_causes(traces, only_for_reference)
    for run in runs:
        price_calls(run, prices)
        charge(run)
        find_downstream(run)
        find_self_time(run)
        find_critical_path(run)
        detect(run)
        if run.findings and not any(is_expired(step.span) for step in run.steps):
            blame(run)  # For what the first suspect wasted. An expired run remembers that.
    return runs


def trace_causes(traces: list[Trace], only_for_reference: Container[str] = ()) -> list[Run]:
    """The runs with their turns, calls, handoffs and errors, but no money or time yet."""
    runs = group(traces)
    for run in runs:
        find_owners(run)
    known = {step.ref: step for trace in traces for step in trace.steps}
    runs = [run for run in runs if run.id not in only_for_reference]
    for run in runs:
        merge_calls(run)
        find_handoffs(run, known)
        judge(run)
    return sorted(runs, key=lambda run: (run.start, run.id))
