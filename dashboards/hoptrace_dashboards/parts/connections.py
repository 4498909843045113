"""What ties a timeline's lanes together: arrows, waits and the critical path."""

from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import NamedTuple

from hoptrace_analysis.figures import duration, share
from hoptrace_analysis.model import Channel, Handoff, Turn
from hoptrace_dashboards.markup import Content, Node, el, percent
from hoptrace_dashboards.opened import Opened
from hoptrace_dashboards.parts import words
from hoptrace_dashboards.parts.window import Window
from hoptrace_dashboards.visit import Visit

_MOST_ARROWS = 120
_WIDTH = 1000
_THINNEST = 0.002
_LABELLED = 0.08
_HEAD = 6


class Band(NamedTuple):
    """Where a turn's row is, in pixels from the top."""

    top: int
    bottom: int


def connections(
    visit: Visit, run: Opened, window: Window, bands: Mapping[Turn, Band], height: int
) -> tuple[Content, int]:
    """And how many are left out. Those that carry the fault never are."""
    chain = set(run.report.chain.select("span_id", "receiver").iter_rows())

    def is_fault(handoff: Handoff) -> bool:
        return bool(handoff.source_ref) and (handoff.source_ref[1], handoff.receiver) in chain  # type: ignore[index]

    shown = [
        h
        for h in run.case.run.handoffs
        if h.turn in bands and h.channel is not Channel.ENTRY
        if window.shows(min(h.sent_ns, h.received_ns), max(h.sent_ns, h.received_ns))
    ]
    drawn = shown if len(shown) <= _MOST_ARROWS else list(filter(is_fault, shown))[:_MOST_ARROWS]
    curves, others = [], []
    for handoff in sorted(drawn, key=is_fault):
        assert handoff.turn is not None
        step = handoff.source or handoff.target
        link = {
            "href": visit.address.but(span=step and step.span.span_id),
            "tip": _tip(visit, handoff),
            "kind": f"{handoff.channel.value}{' fault' * is_fault(handoff)}",
        }
        to = bands[handoff.turn]
        is_queued = handoff.channel is Channel.MESSAGE
        if is_queued and handoff.wait_ns > window.length * _THINNEST:
            others.append(_wait(window, handoff, to, link))
        start = bands.get(handoff.source.turn) if handoff.source else None
        if start is not None and start != to:
            # A message drops into its receiver's lane at once, and waits there.
            arrives = handoff.sent_ns if is_queued else handoff.received_ns
            curve, head = _arrow(window.x(handoff.sent_ns), start, window.x(arrives), to, link)
            curves.append(curve)
            others += [head] if window.shows(arrives, arrives) else []
    box = f"0 0 {_WIDTH} {height}"
    return [el("svg", curves, viewBox=box, preserveAspectRatio="none"), others], len(shown) - len(
        drawn
    )


def _arrow(
    x1: float, start: Band, x2: float, to: Band, link: Mapping[str, Content]
) -> tuple[Node, Node]:
    is_down = to.top > start.top
    y1, tip = (start.bottom, to.top) if is_down else (start.top, to.bottom)
    y2 = tip - _HEAD if is_down else tip + _HEAD
    # It keeps to the gaps between the bars for as long as it can.
    a, b = (min(max(x, -1), 2) * _WIDTH for x in (x1, x2))
    bend = (y1 + y2) / 2
    d = f"M{a:.1f} {y1}C{a:.1f} {bend} {b:.1f} {bend} {b:.1f} {y2}"
    curve = el("a.arrow", el("path.grip", d=d), el("path", d=d), tabindex=-1, **link)
    head = el(
        "i.head",
        kind=f"{link['kind']} {'down' if is_down else 'up'}",
        style=f"left:{percent(x2)};top:{min(tip, y2)}px",
    )
    return curve, head


def _wait(window: Window, handoff: Handoff, band: Band, link: Mapping[str, Content]) -> Node:
    is_roomy = handoff.wait_ns > window.length * _LABELLED
    label = el("span", f"waited {duration(handoff.wait_ns / 1e9)}") if is_roomy else None
    style = f"{window.place(handoff.sent_ns, handoff.received_ns)};top:{band.top}px"
    # Behind a busy receiver's own bars, it is only a line above them.
    is_busy = any(
        turn is not handoff.turn and turn.agent == handoff.receiver
        for turn in window.run.turns[:2000]
        if turn.start < handoff.received_ns and turn.end > handoff.sent_ns
    )
    return el(
        "a.wait.thin" if is_busy else "a.wait", None if is_busy else label, style=style, **link
    )


def _tip(visit: Visit, handoff: Handoff) -> Content:
    wait = f", waited {duration(handoff.wait_ns / 1e9)}" if handoff.wait_ns else ""
    title = el(".title", words.route(visit, handoff.sender, handoff.receiver))
    inferred = " (inferred)" * (handoff.channel is Channel.ORDER)
    return [title, el(".faint", f"{handoff.channel.value}{inferred}{wait}")]


def critical_path(visit: Visit, run: Opened, window: Window) -> Iterator[Node]:
    """An agent's unbroken work is one stretch. Of many slivers, a sample is drawn."""
    path = run.report.critical_path
    origin = window.run.start

    def at(seconds: float) -> int:
        return origin + round(seconds * 1e9)

    first_s, last_s = (window.start - origin) / 1e9, (window.end - origin) / 1e9
    shown = path.filter(
        (path["start_s"] <= last_s) & (path["start_s"] + path["seconds"] >= first_s)
    )
    thinnest_s = window.length * _THINNEST / 1e9
    rows = shown.select("kind", "agent", "sender", "start_s", "seconds", "span_id").iter_rows()
    stretches: list[_Stretch] = []
    for (kind, agent, sender), group in groupby(rows, lambda row: row[:3]):
        parts = list(group)
        start, end = parts[0][3], parts[-1][3] + parts[-1][4]
        longest = max(parts, key=lambda row: row[4])[5]
        stretch = _Stretch(kind, agent, sender, start, end, longest)
        if stretches and end - stretches[-1].end_s < thinnest_s:
            continue
        stretches.append(stretch)
    for s in stretches:
        seconds = s.end_s - s.start_s
        who = words.route(visit, s.sender, s.agent) if s.sender else words.agent(visit, s.agent)
        doing = "waiting" if s.kind == "wait" else "working"
        figures = (
            f"{doing} for {duration(seconds)}, {share(seconds, run.report.duration_s)} of the run"
        )
        yield el(
            "a.stretch",
            kind=s.kind,
            href=visit.address.but(span=s.span_id),
            style=f"{window.place(at(s.start_s), at(s.end_s))};{words.tinted(visit, s.agent)}",
            tip=[el(".title", who), el(".faint", figures)],
            tabindex=-1,
        )


class _Stretch(NamedTuple):
    kind: str
    agent: str
    sender: str | None
    start_s: float
    end_s: float
    span_id: str
