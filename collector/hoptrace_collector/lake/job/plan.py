"""Decides which traces must be attributed together. It sees only keys, never spans.

The first pass attributes each new trace in a batch with the traces that are close to it in time,
which is correct for nearly all of them. The planner then finds the exceptions: runs with a link or
a duplicate call that leads out of their batch, and runs that received a message from another batch.
A second pass attributes those again, with everything that they touch. Grouping too much is
harmless, because the analysis makes the final decision on what is one run.

Three terms are used here:

- A *node* is a run as one part records it, from an earlier job or from the first pass.
- A *unit* must stay in one batch: a trace in the first pass, connected nodes in the second.
- A *weight* is an estimate of the bytes that rows take in memory.
"""

from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa

from hoptrace_analysis.attribution.call_identity import SAME_RESPONSE_NS
from hoptrace_analysis.attribution.union_find import DisjointSets
from hoptrace_analysis.facts.tables import BOOL, INT, TEXT
from hoptrace_collector.lake.job.engine import Frame
from hoptrace_collector.lake.job.workspace import Workspace

# Which traces to fetch from which file, for which batch. A reference trace is loaded only to
# resolve links, and gets no facts from that batch.
REQUESTS = pa.schema({"file": TEXT, "trace_id": TEXT, "batch": INT, "is_reference": BOOL})
_EDGES = pa.schema({"a": TEXT, "b": TEXT, "at_ns": INT})
_ROOTS = pa.schema({"node": TEXT, "root": TEXT, "at_ns": INT})
_NEEDED_NODES = pa.schema({"unit": TEXT, "node": TEXT, "is_reference": BOOL, "unit_count": INT})
_EDGE_WEIGHT = 256
_SLOT_NS = 600 * 10**9
_SLOTS_PER_DAY = 144


class KeyFrames(NamedTuple):
    """Rows of facts, each with its `part`, its `node`, and `is_new` if this job derived it."""

    locations: Frame
    links: Frame
    calls: Frame


def plan_first_pass(workspace: Workspace, locations: Frame, changed: Frame) -> Frame:
    """Return the requests for every span of the changed traces."""
    needed = workspace.sql(f"""
        select file, trace_id, weight, first_ns, trace_id as unit, false as is_reference
        from {locations} where trace_id in (select trace_id from {changed})
    """)
    return _build_requests(workspace, needed)


def find_stale_nodes(workspace: Workspace, old_locations: Frame, changed: Frame) -> Frame:
    """Return the nodes from earlier jobs that contain a changed trace."""
    return workspace.sql(f"""
        select distinct node from {old_locations}
        where trace_id in (select trace_id from {changed})
    """)


def plan_second_pass(
    workspace: Workspace, keys: KeyFrames, changed: Frame, stale: Frame
) -> tuple[Frame, Frame]:
    """Return the span requests for the runs to attribute again, and all the outdated nodes."""
    locations, links, calls = (
        workspace.sql(f"""
            select k.* from {frame} k left join {changed} c on k.trace_id = c.trace_id
            where k.is_new or c.trace_id is null
        """)
        for frame in keys
    )
    members = workspace.sql(
        f"select distinct trace_id, node, part, is_new, run_start_ns from {locations}"
    )
    edges = workspace.sql(f"""
        ({_link_edges_sql(members, links)}) union ({_call_edges_sql(calls)})
        union ({_former_run_edges_sql(members, keys.locations)})
    """)
    roots = _find_components(workspace, edges, workspace.batch_weight)
    members = workspace.sql(f"""
        select m.*, coalesce(r.root, m.node) as unit, r.root is not null as is_joined
        from {members} m left join {roots} r on m.node = r.node
    """)
    needed, _ = workspace.materialise(
        workspace.sql(_needed_nodes_sql(members, links, changed, stale)), _NEEDED_NODES
    )
    spans = workspace.sql(f"""
        select file, trace_id, cast(ceil(weight / unit_count) as bigint) as weight, first_ns, unit,
            is_reference
        from {needed} w join {locations} p on w.node = p.node
    """)
    outdated = f"select node from {needed} where not is_reference union select node from {stale}"
    return _build_requests(workspace, spans), workspace.sql(outdated)


def _link_edges_sql(members: Frame, links: Frame) -> str:
    """Return SQL for the edges between nodes whose links join them into one run.

    A link to a missing trace, or to a key that is not a trace, joins all the nodes that share it.
    """
    return f"""
        select a, b, at_ns from (
            select l.node as a, coalesce(m.node, l.linked_id) as b, l.run_start_ns as at_ns,
                m.node is not null as is_trace,
                min(l.node) over (partition by l.linked_id) as least_node,
                max(l.node) over (partition by l.linked_id) as greatest_node
            from {links} l left join {members} m on l.linked_id = m.trace_id where l.joins
        ) where a <> b and (is_trace or least_node <> greatest_node)
    """


def _former_run_edges_sql(members: Frame, all_locations: Frame) -> str:
    """Return SQL for the edges between a changed trace and the rest of the run that it was in.

    A duplicate call that has joined a run is no longer marked as lone, so no other edge finds it.
    """
    return f"""
        select m.node as a, l.node as b, m.run_start_ns as at_ns
        from {members} m join {all_locations} l on m.trace_id = l.trace_id
        where m.is_new and not l.is_new and l.node in (select node from {members})
    """


def _call_edges_sql(calls: Frame) -> str:
    """Return SQL for the edges between nodes that may report the same model call.

    Calls are compared only within time slots, which keeps the joins from growing quadratically.
    """
    first, last = f"start_ns / {_SLOT_NS}", f"end_ns / {_SLOT_NS}"
    margin = SAME_RESPONSE_NS / _SLOT_NS
    slotted = f"""(
        select *, explode(sequence(
            cast(floor({first} - {margin}) as bigint),
            cast(floor(least({last}, {first} + {_SLOTS_PER_DAY})) as bigint)
        )) as slot from {calls}
    )"""

    def pairs_sql(condition: str, max_gap_ns: str) -> str:
        return f"""
            select x.node as a, y.node as b, x.start_ns as at_ns
            from {slotted} x join {slotted} y on x.slot = y.slot and {condition}
            where x.is_lone and x.node <> y.node
                and x.start_ns - y.end_ns <= {max_gap_ns} and y.start_ns - x.end_ns <= {max_gap_ns}
        """

    same_counts = """
        x.input_tokens = y.input_tokens
        and coalesce(x.output_tokens, -1) = coalesce(y.output_tokens, -1)
        and x.emitter <> y.emitter
        and (coalesce(x.response_id, '') = '' or coalesce(y.response_id, '') = '')
    """
    by_id = pairs_sql(
        "x.response_id = y.response_id and x.response_id <> ''",
        f"if(x.emitter = y.emitter, 0, {SAME_RESPONSE_NS})",
    )
    return f"{by_id} union {pairs_sql(same_counts, str(10**9))}"


def _needed_nodes_sql(members: Frame, links: Frame, changed: Frame, stale: Frame) -> str:
    """Return SQL for the nodes that each unit needs in the second pass.

    Links that do not join runs are followed for one step only, or any run might lead to all.
    `unit_count` is the number of units that need the node.
    """
    return f"""
        with affected as (
            select distinct unit from {members} m left join {stale} s on m.node = s.node
            where s.node is not null or (is_new and is_joined)
        ),
        dependencies as (
            select receiver.unit, sender.unit as sender_unit,
                u.unit is not null or if(
                    sender.unit is null,
                    c.trace_id is not null,
                    receiver.part <> sender.part and (receiver.is_new or sender.is_new)
                ) as is_unmet
            from {links} l join {members} receiver on l.trace_id = receiver.trace_id
            left join {members} sender on l.linked_id = sender.trace_id
            left join affected u on sender.unit = u.unit
            left join {changed} c on l.linked_id = c.trace_id
            where not l.joins
        ),
        to_redo as (
            select unit from affected union select unit from dependencies where is_unmet
        ),
        units as (
            select unit, unit as source, false as is_reference from to_redo
            union
            select unit, sender_unit, true from dependencies
            where sender_unit <> unit and unit in (select unit from to_redo)
        )
        select u.unit, node, is_reference, count(*) over (partition by node) as unit_count
        from units u join (select distinct unit, node from {members}) m on u.source = m.unit
    """


def _build_requests(workspace: Workspace, spans: Frame) -> Frame:
    """Assign units to batches, and return the requests for their spans.

    Units that need the same sender get its start time and share its weight, so that one batch
    serves many of them.
    """
    units = workspace.sql(
        f"select unit, sum(weight) as weight, min(first_ns) as at_ns from {spans} group by unit"
    )
    batched = _assign_batches(workspace, units, "unit", workspace.batch_weight)
    return workspace.sql(f"""
        select file, trace_id, batch, bool_and(is_reference) as is_reference
        from {spans} s join {batched} p on s.unit = p.unit
        group by file, trace_id, batch
    """)


def _assign_batches(workspace: Workspace, rows: Frame, tie_breaker: str, capacity: int) -> Frame:
    """Add a `batch` column, so that each batch is close in time and weighs about `capacity`."""
    return workspace.sql(f"""
        with slotted as (select *, cast(floor(at_ns / {_SLOT_NS}) as bigint) as slot from {rows}),
        slots as (
            select slot, sum(sum(weight)) over (order by slot) - sum(weight) as earlier
            from slotted group by slot
        )
        select r.*, cast(floor((
            earlier + sum(weight) over (partition by r.slot order by at_ns, {tie_breaker}) - weight
        ) / {capacity}) as bigint) as batch
        from slotted r join slots s on r.slot = s.slot
    """)


def _find_components(workspace: Workspace, edges: Frame, capacity: int) -> Frame:
    """Find the connected components, and return the `root` of each node.

    Each batch of edges is solved separately, and the results are then merged recursively. Edges
    that share a node are usually close in time, so each round leaves few. The batch size doubles
    each round in case they are not.
    """
    edges, count = workspace.materialise(edges, _EDGES)
    if not count:
        return workspace.sql(f"select a as node, b as root from {edges}")
    weighted = workspace.sql(f"select *, {_EDGE_WEIGHT} as weight from {edges}")
    partitions = count * _EDGE_WEIGHT // capacity + 1
    batched = _assign_batches(workspace, weighted, "a, b", capacity)
    roots, _ = workspace.materialise(
        workspace.engine.map_groups(batched, "batch", _union_edges, _ROOTS, partitions), _ROOTS
    )
    if partitions == 1:
        return roots
    least_roots = workspace.sql(f"select node, min(root) as root from {roots} group by node")
    root_edges = workspace.sql(f"""
        select r.root as a, l.root as b, min(at_ns) as at_ns
        from {roots} r join {least_roots} l on r.node = l.node where r.root <> l.root
        group by r.root, l.root
    """)
    merged_roots = _find_components(workspace, root_edges, 2 * capacity)
    return workspace.sql(f"""
        select l.node, coalesce(m.root, l.root) as root
        from {least_roots} l left join {merged_roots} m on l.root = m.node
    """)


def _union_edges(tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
    sets = DisjointSets[str]()
    earliest_ns: dict[str, int] = {}
    for table in tables:
        for a, b, at_ns in zip(*(table[name].to_pylist() for name in _EDGES.names), strict=True):
            # The smallest name becomes the root, so that a retried task gives the same result.
            sets.join(*sorted((sets.find(a), sets.find(b)), reverse=True))
            for node in (a, b):
                earliest_ns[node] = min(at_ns, earliest_ns.get(node, at_ns))
    yield pa.table(
        [list(earliest_ns), list(map(sets.find, earliest_ns)), list(earliest_ns.values())],
        _ROOTS.names,
    )
