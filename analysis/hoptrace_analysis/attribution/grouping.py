"""Settles which traces make a run, from each trace's root link and the identity of its calls."""

from collections import defaultdict

from hoptrace_analysis.attribution.call_identity import find_matches
from hoptrace_analysis.attribution.union_find import DisjointSets
from hoptrace_analysis.model import Channel, Repair, Run, Step, Trace


def parent_trace_id(trace: Trace) -> str | None:
    """The one other trace that this trace's root links to, if it links to just one."""
    links = [link for root in _roots(trace) for link in root.links]
    linked = {link.ref[0] for link in links if link.channel is not Channel.STATE}
    linked.discard(trace.trace_id)
    return linked.pop() if len(linked) == 1 else None


def _roots(trace: Trace) -> list[Step]:
    return [step for step in trace.roots if step.span.parent_span_id is None]


def resume_keys(trace: Trace) -> set[str]:
    """Keys that a trace shares with one that resumes it, or that it resumes."""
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
    """Traces that share one of these, or whose id is one, are in one run."""
    host = parent_trace_id(trace)
    return resume_keys(trace) | ({host} if host else set())


def linked_trace_ids(trace: Trace) -> set[str]:
    """The other traces whose spans this one's handoffs depend on."""
    return {
        link.ref[0]
        for step in trace.steps
        if step.links
        for link in step.links
        if link.ref[0] != trace.trace_id and not link.is_self_contained
    }


def group_into_runs(traces: list[Trace]) -> list[Run]:
    sets = DisjointSets[str]()
    by_id = {trace.trace_id: trace for trace in traces}
    hosts = {trace.trace_id: host for trace in traces if (host := parent_trace_id(trace))}
    hosts |= _hosts_of_copies(traces)
    for trace_id, host in hosts.items():
        sets.join(trace_id, host)
    for trace in traces:
        for key in resume_keys(trace):
            sets.join(key, trace.trace_id)
    members: dict[str, list[Trace]] = defaultdict(list)
    for trace in traces:
        members[sets.find(trace.trace_id)].append(trace)

    runs = []
    for together in members.values():
        # A trace that joins another is not the first, whatever the clocks say.
        together.sort(key=lambda t: (hosts.get(t.trace_id) in by_id, t.roots[0].start, t.trace_id))
        run = Run(
            together,
            [step for trace in together for step in trace.steps],
            [repair for trace in together for repair in trace.repairs],
        )
        for trace in together:
            if (host := hosts.get(trace.trace_id)) and host not in by_id:
                note = f"continues a trace that is missing ({host})"
                run.repairs.append(Repair("missing_link", _roots(trace)[0], note))
        runs.append(run)
    return runs


def _hosts_of_copies(traces: list[Trace]) -> dict[str, str]:
    lone = {trace.trace_id for trace in traces if trace.is_lone_call}
    hosts: dict[str, str] = {}
    if not lone:
        return hosts
    paired: set[tuple[Step, str]] = set()
    found = find_matches(step for trace in traces for step in trace.steps)
    # A trace with agents in it is a better host than another lone call.
    found.sort(key=lambda m: all(report.step.span.trace_id in lone for report in m[2:]))
    for match in found:
        host, copy = match.first, match.second
        if copy.step.span.trace_id not in lone:
            host, copy = copy, host
        host_id, copy_id = host.step.span.trace_id, copy.step.span.trace_id
        pairing = (host.step, copy.request.emitter)
        if copy_id not in lone or copy_id == host_id or copy_id in hosts:
            continue
        if not (match.is_uncertain and pairing in paired):
            hosts[copy_id] = host_id
            paired.add(pairing)
    return hosts
