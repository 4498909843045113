"""The arrows and waits that tie a timeline's lanes together."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from hoptrace_analysis.formatting.humanize import duration
from hoptrace_analysis.model import Channel, Handoff, Turn
from hoptrace_dashboards.components import labels
from hoptrace_dashboards.components.timeline.window import Window
from hoptrace_dashboards.markup import Content, Node, css_percent, el
from hoptrace_dashboards.state.page_context import PageContext
from hoptrace_dashboards.state.run_cache import RunDetails

_MOST_ARROWS = 120
_WIDTH = 1000
# Shares of the width.
_THINNEST, _LABELLED = 0.002, 0.1
_HEAD, _CORNER = 6, 4
Link = Mapping[str, Any]


class Band(NamedTuple):
    """Where a turn's row is, in pixels from the top."""

    top: int
    bottom: int


def connections(
    visit: PageContext, run: RunDetails, window: Window, bands: Mapping[Turn, Band], height: int
) -> tuple[Content, int]:
    """And how many are left out. Those that carry the fault are the last to be."""
    chain = set(run.report.chain.select("span_id", "receiver").iter_rows())

    def is_fault(handoff: Handoff) -> bool:
        return (handoff.source_ref and handoff.source_ref[1], handoff.receiver) in chain

    crossing = [
        h
        for h in run.loaded.run.handoffs
        if h.turn in bands and h.channel is not Channel.ENTRY
        if window.shows(min(h.sent_ns, h.received_ns), max(h.sent_ns, h.received_ns))
    ]
    faults = [h for h in crossing if is_fault(h)][:_MOST_ARROWS]
    ending = [h for h in crossing if window.shows(h.received_ns, h.received_ns) or is_fault(h)]
    drawn = next(each for each in (crossing, ending, faults) if len(each) <= _MOST_ARROWS)
    turns = [turn for turn in bands if window.shows(turn.start, turn.end)]
    curves, others = [], []
    for handoff in sorted(drawn, key=is_fault):
        assert handoff.turn is not None
        link, to = _link(visit, run, handoff, is_fault(handoff)), bands[handoff.turn]
        is_queued = handoff.channel is Channel.MESSAGE
        if is_queued and handoff.wait_ns > window.length * _THINNEST:
            others.append(_wait(window, handoff, to, link, turns))
        start = bands.get(handoff.source.turn) if handoff.source else None
        # A message drops into its receiver's lane at once, and waits there.
        arrives = handoff.sent_ns if is_queued else handoff.received_ns
        if start is not None and start != to:
            curve, head = _arrow(window.x(handoff.sent_ns), start, window.x(arrives), to, link)
            curves.append(curve)
            others += [head] if window.shows(arrives, arrives) else []
    picture = el("svg", curves, viewBox=f"0 0 {_WIDTH} {height}", preserveAspectRatio="none")
    return [picture, others], len(crossing) - len(drawn)


def _link(visit: PageContext, run: RunDetails, handoff: Handoff, is_fault: bool) -> Link:
    step = handoff.payload_step or handoff.source or handoff.target
    wait = f", waited {duration(handoff.wait_ns / 1e9)}" if handoff.wait_ns else ""
    inferred = " (inferred)" * (handoff.channel is Channel.ORDER)
    return {
        "href": run.step_url(visit.address, step.span.span_id if step else None),
        "kind": f"{handoff.channel.value}{' fault' * is_fault}",
        "tabindex": -1,
        "tip": [
            el(".title", labels.route(visit, handoff.sender, handoff.receiver)),
            el(".faint", f"{handoff.channel.value}{inferred}{wait}"),
        ],
    }


def _arrow(x1: float, start: Band, x2: float, to: Band, link: Link) -> tuple[Node, Node]:
    is_down = to.top > start.top
    y1, tip = (start.bottom, to.top) if is_down else (start.top, to.bottom)
    y2 = tip - _HEAD if is_down else tip + _HEAD
    a, b = (min(max(x, -1), 2) * _WIDTH for x in (x1, x2))
    # It runs along the gap beside its receiver's row, where there are no bars.
    dy = _CORNER if is_down else -_CORNER
    dx = min(max((b - a) / 2, -_CORNER), _CORNER)
    d = f"M{a:.1f} {y1}V{y2 - 2 * dy}q0 {dy} {dx:.1f} {dy}H{b - dx:.1f}q{dx:.1f} 0 {dx:.1f} {dy}"
    head = el(
        "i.arrowhead",
        kind=f"{link['kind']} {'down' if is_down else 'up'}",
        style=f"left:{css_percent(x2)};top:{min(tip, y2)}px",
    )
    return el("a.arrow", el("path.hit-area", d=d), el("path", d=d), **link), head


def _wait(window: Window, handoff: Handoff, band: Band, link: Link, turns: list[Turn]) -> Node:
    """Only a thin line above the row, if the receiver's own bars are there."""
    sent, taken = handoff.sent_ns, handoff.received_ns
    until = min(taken, handoff.turn.start) if handoff.turn else taken
    is_busy = until <= max(sent, window.start) or any(
        turn.agent == handoff.receiver and turn.start < until and turn.end > sent for turn in turns
    )
    is_roomy = not is_busy and until - max(sent, window.start) > window.length * _LABELLED
    label = el("span", f"waited {duration(handoff.wait_ns / 1e9)}") if is_roomy else None
    style = f"{window.place(sent, taken if is_busy else until)};top:{band.top}px"
    return el("a.wait.thin" if is_busy else "a.wait", label, style=style, **link)
