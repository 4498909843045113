"""Works out which traces must be attributed together. It sees only keys, never spans.

The first pass attributes each new trace with its neighbours in time, which is right for nearly
all. This finds the rest: runs that a link or a copy of a call leads out of, and those that have
taken a message from another batch. A second pass attributes them again, with all that they touch.
It may bring too much together, since the analysis has the last word on what makes a run.

A *node* is a run as one part of the facts has it, whether from an earlier job or the first pass.
"""

from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa

from hoptrace_analysis.attribution.call_identity import SAME_RESPONSE_NS
from hoptrace_analysis.attribution.union_find import DisjointSets
from hoptrace_analysis.facts.tables import BOOL, INT, TEXT
from hoptrace_collector.lake.job.engine import Frame
from hoptrace_collector.lake.job.workspace import Workspace

REQUESTS = pa.schema({"file": TEXT, "trace_id": TEXT, "batch": INT, "is_reference": BOOL})
_EDGES = pa.schema({"a": TEXT, "b": TEXT, "at_ns": INT})
_ROOTS = pa.schema({"node": TEXT, "root": TEXT, "at_ns": INT})
_WANTED = pa.schema({"unit": TEXT, "node": TEXT, "is_reference": BOOL, "sharers": INT})
_WEIGHT_OF_AN_EDGE = 256
_SLOT_NS = 600 * 10**9
_SLOTS_IN_A_DAY = 144


class Keys(NamedTuple):
    """Rows of facts, each with its `part` and `node`, and whether it `is_fresh` from this job."""

    places: Frame
    links: Frame
    calls: Frame


def first_pass(space: Workspace, places: Frame, changed: Frame) -> Frame:
    """Requests for every span of the traces that have changed."""
    wanted = space.sql(f"""
        select file, trace_id, weight, first_ns, trace_id as unit, false as is_reference
        from {places} where trace_id in (select trace_id from {changed})
    """)
    return _requests(space, wanted)


def disturbed(space: Workspace, old_places: Frame, changed: Frame) -> Frame:
    """The nodes from earlier jobs that have a changed trace."""
    return space.sql(f"""
        select distinct node, part from {old_places}
        where trace_id in (select trace_id from {changed})
    """)


def second_pass(space: Workspace, keys: Keys, changed: Frame, stale: Frame) -> tuple[Frame, Frame]:
    """Requests for the spans of the runs to be attributed again, and all nodes now out of date."""
    places, links, calls = (
        space.sql(f"""
            select k.* from {frame} k left join {changed} c on k.trace_id = c.trace_id
            where k.is_fresh or c.trace_id is null
        """)
        for frame in keys
    )
    members = space.sql(
        f"select distinct trace_id, node, part, is_fresh, run_start_ns from {places}"
    )
    edges = space.sql(f"({_by_links(members, links)}) union ({_by_calls(calls)})")
    roots = _components(space, edges, space.batch_weight)
    members = space.sql(f"""
        select m.*, coalesce(r.root, m.node) as unit, r.root is not null as is_joined
        from {members} m left join {roots} r on m.node = r.node
    """)
    wanted, _ = space.keep(space.sql(_wanted(members, links, changed, stale)), _WANTED)
    spans = space.sql(f"""
        select file, trace_id, cast(ceil(weight / sharers) as bigint) as weight, first_ns, unit,
            is_reference
        from {wanted} w join {places} p on w.node = p.node
    """)
    outdated = f"select node from {wanted} where not is_reference union select node from {stale}"
    return _requests(space, spans), space.sql(outdated)


def _by_links(members: Frame, links: Frame) -> str:
    """A link to a trace that is missing, or a key that is no trace, joins all that share it."""
    return f"""
        select a, b, at_ns from (
            select l.node as a, coalesce(m.node, l.linked_id) as b, l.run_start_ns as at_ns,
                m.node is not null as is_trace,
                min(l.node) over (partition by l.linked_id) as least_node,
                max(l.node) over (partition by l.linked_id) as greatest_node
            from {links} l left join {members} m on l.linked_id = m.trace_id where l.joins
        ) where a <> b and (is_trace or least_node <> greatest_node)
    """


def _by_calls(calls: Frame) -> str:
    """Lone calls that may be copies. Slots of time keep the joins from growing with the square."""
    first, last = f"start_ns / {_SLOT_NS}", f"end_ns / {_SLOT_NS}"
    margin = SAME_RESPONSE_NS / _SLOT_NS
    slotted = f"""(
        select *, explode(sequence(
            cast(floor({first} - {margin}) as bigint),
            cast(floor(least({last}, {first} + {_SLOTS_IN_A_DAY})) as bigint)
        )) as slot from {calls}
    )"""

    def pairs(alike: str, apart_ns: str) -> str:
        return f"""
            select x.node as a, y.node as b, x.start_ns as at_ns
            from {slotted} x join {slotted} y on x.slot = y.slot and {alike}
            where x.is_lone and x.node <> y.node
                and x.start_ns - y.end_ns <= {apart_ns} and y.start_ns - x.end_ns <= {apart_ns}
        """

    same_counts = """
        x.input_tokens = y.input_tokens
        and coalesce(x.output_tokens, -1) = coalesce(y.output_tokens, -1)
        and x.emitter <> y.emitter
        and (coalesce(x.response_id, '') = '' or coalesce(y.response_id, '') = '')
    """
    by_id = pairs(
        "x.response_id = y.response_id and x.response_id <> ''",
        f"if(x.emitter = y.emitter, 0, {SAME_RESPONSE_NS})",
    )
    return f"{by_id} union {pairs(same_counts, str(10**9))}"


def _wanted(members: Frame, links: Frame, changed: Frame, stale: Frame) -> str:
    """Links that join nothing are followed one step only, or any run might lead to all."""
    return f"""
        with unsettled as (
            select distinct unit from {members} m left join {stale} s on m.node = s.node
            where s.node is not null or (is_fresh and is_joined)
        ),
        needs as (
            select taker.unit, sender.unit as sender_unit,
                u.unit is not null or if(
                    sender.unit is null,
                    c.trace_id is not null,
                    taker.part <> sender.part and (taker.is_fresh or sender.is_fresh)
                ) as is_unmet
            from {links} l join {members} taker on l.trace_id = taker.trace_id
            left join {members} sender on l.linked_id = sender.trace_id
            left join unsettled u on sender.unit = u.unit
            left join {changed} c on l.linked_id = c.trace_id
            where not l.joins
        ),
        again as (select unit from unsettled union select unit from needs where is_unmet),
        units as (
            select unit, unit as source, false as is_reference from again
            union
            select unit, sender_unit, true from needs
            where sender_unit <> unit and unit in (select unit from again)
        )
        select u.unit, node, is_reference, count(*) over (partition by node) as sharers
        from units u join (select distinct unit, node from {members}) m on u.source = m.unit
    """


def _requests(space: Workspace, spans: Frame) -> Frame:
    """Runs that need one sender take its time and share its weight, so a batch serves many."""
    units = space.sql(
        f"select unit, sum(weight) as weight, min(first_ns) as at_ns from {spans} group by unit"
    )
    return space.sql(f"""
        select file, trace_id, batch, bool_and(is_reference) as is_reference
        from {spans} s join {_packed(space, units, "unit", space.batch_weight)} p on s.unit = p.unit
        group by file, trace_id, batch
    """)


def _packed(space: Workspace, rows: Frame, identity: str, capacity: int) -> Frame:
    """The rows, each with a `batch`: neighbours in time, of about that weight in all."""
    return space.sql(f"""
        with slotted as (select *, cast(floor(at_ns / {_SLOT_NS}) as bigint) as slot from {rows}),
        slots as (
            select slot, sum(sum(weight)) over (order by slot) - sum(weight) as earlier
            from slotted group by slot
        )
        select r.*, cast(floor((
            earlier + sum(weight) over (partition by r.slot order by at_ns, {identity}) - weight
        ) / {capacity}) as bigint) as batch
        from slotted r join slots s on r.slot = s.slot
    """)


def _components(space: Workspace, edges: Frame, capacity: int) -> Frame:
    """Each node's `root`. Batches of edges are joined up apart, and then where they meet.

    Edges that meet are mostly close in time, so each round leaves few. The batches double in case.
    """
    edges, count = space.keep(edges, _EDGES)
    if not count:
        return space.sql(f"select a as node, b as root from {edges}")
    weighed = space.sql(f"select *, {_WEIGHT_OF_AN_EDGE} as weight from {edges}")
    width = count * _WEIGHT_OF_AN_EDGE // capacity + 1
    packed = _packed(space, weighed, "a, b", capacity)
    roots, _ = space.keep(space.engine.gather(packed, "batch", _join_up, _ROOTS, width), _ROOTS)
    if width == 1:
        return roots
    least = space.sql(f"select node, min(root) as root from {roots} group by node")
    meetings = space.sql(f"""
        select r.root as a, l.root as b, min(at_ns) as at_ns
        from {roots} r join {least} l on r.node = l.node where r.root <> l.root
        group by r.root, l.root
    """)
    return space.sql(f"""
        select l.node, coalesce(above.root, l.root) as root
        from {least} l left join {_components(space, meetings, 2 * capacity)} above
            on l.root = above.node
    """)


def _join_up(tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
    sets = DisjointSets[str]()
    times: dict[str, int] = {}
    for table in tables:
        for a, b, at_ns in zip(*(table[name].to_pylist() for name in _EDGES.names), strict=True):
            # The least name is the root, so that a second attempt finds the same.
            sets.join(*sorted((sets.find(a), sets.find(b)), reverse=True))
            for node in (a, b):
                times[node] = min(at_ns, times.get(node, at_ns))
    yield pa.table([list(times), list(map(sets.find, times)), list(times.values())], _ROOTS.names)
