"""Groups traces into runs, by their root links, resumed or continued work, and shared calls."""

from collections import defaultdict

from hoptrace_analysis.attribution.call_identity import CallSpan, find_matches
from hoptrace_analysis.attribution.continuations import find_continued, shared_keys
from hoptrace_analysis.attribution.sources import find_same_work
from hoptrace_analysis.attribution.union_find import DisjointSets
from hoptrace_analysis.model import Channel, Repair, Run, Step, Trace


def parent_trace_id(trace: Trace) -> str | None:
    """The trace that this trace's root links to, if it links to exactly one other trace."""
    links = [link for root in trace.roots for link in root.links if _is_true_root(root)]
    if not links:
        return None
    linked = {link.ref[0] for link in links if link.channel is not Channel.STATE}
    linked.discard(trace.trace_id)
    return linked.pop() if len(linked) == 1 else None


def _is_true_root(step: Step) -> bool:
    return step.span.parent_span_id is None


def resume_keys(trace: Trace) -> set[str]:
    """Keys that an interrupted or failed trace shares with the trace that resumes it."""
    tasks = [step for step in trace.steps if step.task is not None]
    if not tasks:
        return set()
    first_stage = min(step.stage or 0 for step in tasks)
    resumes = first_stage > 1 or any(step.resumes for step in trace.steps)
    return {
        f"task {step.task}"
        for step in tasks
        if step.is_paused or step.error is not None or (resumes and step.stage == first_stage)
    }


def join_keys(trace: Trace) -> set[str]:
    """Traces are attributed together if they share one of these keys, or one's id is such a key."""
    parent = parent_trace_id(trace)
    return resume_keys(trace) | shared_keys(trace) | ({parent} if parent else set())


def linked_trace_ids(trace: Trace) -> set[str]:
    """The other traces that must be loaded to find this trace's handoffs and labels."""
    return {trace_id for trace_id, _ in trace.roots[0].enclosing} | {
        link.ref[0]
        for step in trace.steps
        if step.links
        for link in step.links
        if link.ref[0] != trace.trace_id and not link.is_self_contained
    }


def group_into_runs(traces: list[Trace]) -> list[Run]:
    sets = DisjointSets[str]()
    by_id = {trace.trace_id: trace for trace in traces}
    parents = {trace.trace_id: parent for trace in traces if (parent := parent_trace_id(trace))}
    parents = find_continued(traces) | parents | _parents_of_copies(traces)
    repeating = set()
    for copy, original in find_same_work(traces):
        sets.join(copy.span.trace_id, original.span.trace_id)
        repeating.add(copy.span.trace_id)
    for trace_id, parent in parents.items():
        sets.join(trace_id, parent)
    for trace in traces:
        for key in resume_keys(trace):
            sets.join(key, trace.trace_id)
    members: dict[str, list[Trace]] = defaultdict(list)
    for trace in traces:
        members[sets.find(trace.trace_id)].append(trace)

    runs = []
    for run_traces in members.values():
        # A trace that continues another never comes first, whatever the clocks say.
        run_traces.sort(
            key=lambda t: (
                t.trace_id in repeating,
                parents.get(t.trace_id) in by_id,
                t.roots[0].start,
                t.trace_id,
            )
        )
        run = Run(
            run_traces,
            [step for trace in run_traces for step in trace.steps],
            [repair for trace in run_traces for repair in trace.repairs],
        )
        for trace in run_traces:
            if (parent := parents.get(trace.trace_id)) and parent not in by_id:
                root = next(filter(_is_true_root, trace.roots))
                note = f"continues a trace that is missing ({parent})"
                run.repairs.append(Repair("missing_link", root, note))
        runs.append(run)
    return runs


def _parents_of_copies(traces: list[Trace]) -> dict[str, str]:
    """For each trace that repeats another's model calls, the trace with the originals."""
    # Of two traces, the one with the higher rank is the copy.
    ranks = {trace.trace_id: 1 + trace.has_only_calls for trace in traces if trace.may_be_copy}
    parents: dict[str, str] = {}
    if not ranks:
        return parents

    def rank(call: CallSpan) -> int:
        return ranks.get(call.step.span.trace_id, 0)

    paired: set[tuple[Step, str]] = set()
    matches = find_matches(step for trace in traces for step in trace.steps)
    # Prefer a trace with agents in it to another copy.
    matches.sort(key=lambda match: min(rank(match.first), rank(match.second)))
    for match in matches:
        parent, copy = sorted((match.first, match.second), key=rank)
        parent_id, copy_id = parent.step.span.trace_id, copy.step.span.trace_id
        pairing = (parent.step, copy.request.emitter)
        if not rank(copy) or copy_id in (parent_id, parents.get(parent_id)) or copy_id in parents:
            continue
        if not (match.is_uncertain and pairing in paired):
            parents[copy_id] = parent_id
            paired.add(pairing)
    return parents
