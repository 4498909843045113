"""The handoffs on a timeline: arrows between lanes, and hatching where a message waits."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from hoptrace_analysis.formatting.humanize import duration
from hoptrace_analysis.model import Channel, Handoff, Turn
from hoptrace_dashboards.components import labels
from hoptrace_dashboards.components.timeline.context import TimelineContext
from hoptrace_dashboards.components.timeline.window import Window
from hoptrace_dashboards.markup import Content, Node, css_percent, el

_MAX_ARROWS, _MAX_STATIC_ARROWS = 120, 1500
_SVG_WIDTH = 1000
# These two are shares of the timeline's width.
_MIN_WAIT_WIDTH, _MIN_LABELLED_WIDTH = 0.002, 0.1
_ARROWHEAD_LENGTH, _CORNER_RADIUS = 6, 4
LinkAttributes = Mapping[str, Any]


class Band(NamedTuple):
    """The vertical extent of a turn's row, in pixels from the top of the lanes."""

    top: int
    bottom: int


def draw_connections(
    context: TimelineContext, bands: Mapping[Turn, Band], height: int
) -> tuple[Content, int]:
    """Return the elements for the handoffs in the window, and the number of handoffs omitted."""
    window = context.window
    chain = set(context.run.report.chain.select("span_id", "receiver").iter_rows())

    def is_fault(handoff: Handoff) -> bool:
        return (handoff.source_ref and handoff.source_ref[1], handoff.receiver) in chain

    visible = [
        h
        for h in context.run.loaded.run.handoffs
        if h.turn in bands and h.channel is not Channel.ENTRY
        if window.overlaps(min(h.sent_ns, h.received_ns), max(h.sent_ns, h.received_ns))
    ]
    handoffs = _limit_handoffs(context, visible, is_fault)
    turns = [turn for turn in bands if window.overlaps(turn.start, turn.end)]
    paths, overlays = [], []
    for handoff in sorted(handoffs, key=is_fault):
        assert handoff.turn is not None
        link, target = _link_attributes(context, handoff, is_fault(handoff)), bands[handoff.turn]
        is_queued = handoff.channel is Channel.MESSAGE
        if is_queued and handoff.wait_ns > window.length * _MIN_WAIT_WIDTH:
            overlays.append(_wait(window, handoff, target, link, turns))
        source = bands.get(handoff.source.turn) if handoff.source else None
        # A message drops into its receiver's lane at once, and waits there.
        arrival = handoff.sent_ns if is_queued else handoff.received_ns
        if source is not None and source != target:
            path, head = _arrow(window.x(handoff.sent_ns), source, window.x(arrival), target, link)
            paths.append(path)
            overlays += [head] if window.overlaps(arrival, arrival) else []
    svg = el("svg", paths, viewBox=f"0 0 {_SVG_WIDTH} {height}", preserveAspectRatio="none")
    return [svg, overlays], len(visible) - len(handoffs)


def _limit_handoffs(
    context: TimelineContext, visible: list[Handoff], is_fault: Callable[[Handoff], bool]
) -> list[Handoff]:
    """Choose the handoffs to draw. Those that carry the fault are the last to be omitted."""
    if len(visible) <= (_MAX_STATIC_ARROWS if context.is_static else _MAX_ARROWS):
        return visible
    faults = [h for h in visible if is_fault(h)][:_MAX_ARROWS]
    if context.is_static:  # The reader cannot zoom in, so an even sample stands for the rest.
        sample = visible[:: math.ceil(len(visible) / _MAX_ARROWS)]
        return list(dict.fromkeys([*sample, *faults]))
    window = context.window
    arriving = [h for h in visible if window.overlaps(h.received_ns, h.received_ns) or is_fault(h)]
    return arriving if len(arriving) <= _MAX_ARROWS else faults


def _link_attributes(context: TimelineContext, handoff: Handoff, is_fault: bool) -> LinkAttributes:
    step = handoff.payload_step or handoff.source or handoff.target
    span_id = step.span.span_id if step else None
    wait = f", waited {duration(handoff.wait_ns / 1e9)}" if handoff.wait_ns else ""
    inferred = " (inferred)" * (handoff.channel is Channel.ORDER)
    return {
        "href": context.run.step_url(context.address, span_id) if context.address else None,
        "kind": f"{handoff.channel.value}{' fault' * is_fault}",
        "tabindex": -1,
        "tip": [
            el(".title", labels.route(context, handoff.sender, handoff.receiver)),
            el(".faint", f"{handoff.channel.value}{inferred}{wait}"),
        ],
    }


def _arrow(
    x1: float, source: Band, x2: float, target: Band, link: LinkAttributes
) -> tuple[Node, Node]:
    """Return an arrow's line and its head. The head is not in the SVG, which would stretch it."""
    is_down = target.top > source.top
    y1, point_y = (source.bottom, target.top) if is_down else (source.top, target.bottom)
    y2 = point_y - _ARROWHEAD_LENGTH if is_down else point_y + _ARROWHEAD_LENGTH
    svg_x1, svg_x2 = (min(max(x, -1), 2) * _SVG_WIDTH for x in (x1, x2))
    # The arrow runs along the gap beside its receiver's row, where there are no bars.
    dy = _CORNER_RADIUS if is_down else -_CORNER_RADIUS
    dx = min(max((svg_x2 - svg_x1) / 2, -_CORNER_RADIUS), _CORNER_RADIUS)
    path = (
        f"M{svg_x1:.1f} {y1}V{y2 - 2 * dy}q0 {dy} {dx:.1f} {dy}"
        f"H{svg_x2 - dx:.1f}q{dx:.1f} 0 {dx:.1f} {dy}"
    )
    head = el(
        "i.arrowhead",
        kind=f"{link['kind']} {'down' if is_down else 'up'}",
        style=f"left:{css_percent(x2)};top:{min(point_y, y2)}px",
    )
    return el("a.arrow", el("path.hit-area", d=path), el("path", d=path), **link), head


def _wait(
    window: Window, handoff: Handoff, band: Band, link: LinkAttributes, turns: list[Turn]
) -> Node:
    """Hatching for a waiting message, or a thin line above the row if the receiver was busy."""
    sent, received = handoff.sent_ns, handoff.received_ns
    until = min(received, handoff.turn.start) if handoff.turn else received
    is_busy = until <= max(sent, window.start) or any(
        turn.agent == handoff.receiver and turn.start < until and turn.end > sent for turn in turns
    )
    fits_label = (
        not is_busy and until - max(sent, window.start) > window.length * _MIN_LABELLED_WIDTH
    )
    label = el("span", f"waited {duration(handoff.wait_ns / 1e9)}") if fits_label else None
    style = f"{window.css_position(sent, received if is_busy else until)};top:{band.top}px"
    return el("a.wait.thin" if is_busy else "a.wait", label, style=style, **link)
