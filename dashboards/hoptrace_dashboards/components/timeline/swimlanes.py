"""A run's timeline. Where there is too much to draw, a lane shows how busy it was until zoomed."""

import re
from collections import Counter
from collections.abc import Iterator

from hoptrace_analysis.formatting.humanize import duration, money, plural
from hoptrace_analysis.model import Role, Step, Turn
from hoptrace_analysis.reports.run.lanes import Bar, Lane, Row
from hoptrace_dashboards.components import labels
from hoptrace_dashboards.components.timeline.connections import Band, connections
from hoptrace_dashboards.components.timeline.critical_path import critical_path
from hoptrace_dashboards.components.timeline.window import Window
from hoptrace_dashboards.markup import Content, Node, css_percent, el, join_parts
from hoptrace_dashboards.state.page_context import PageContext
from hoptrace_dashboards.state.run_cache import RunDetails

_MOST_LANES = 60
_MOST_MARKS = 1200
_FEWEST_IN_A_ROW = 40
_MOST_SINGLED_OUT = 50
_BINS = 120
_PADDING, _GAP, _INSET = 12, 8, 4
_LINE, _CHARACTER = 17, 7.4
_NAME_WIDTHS = range(13, 27)  # In characters.
# Moments closer than this share of the width are set side by side.
_CROWDED = 0.012
_LABELLED = 0.02
_DATE = re.compile(r"-\d{4}-?\d\d-?\d\d$")


class Timeline:
    def __init__(self, visit: PageContext, run: RunDetails, chosen: Step | None) -> None:
        self._visit, self._run, self._chosen = visit, run, chosen
        self._window = Window.of(run.loaded.run, visit.address)
        self._lanes = run.lanes[:_MOST_LANES]
        longest = max(labels.text_width(lane.agent) for lane in self._lanes)
        self._name_width = min(max(longest, _NAME_WIDTHS[0]), _NAME_WIDTHS[-1])
        self._bands: dict[Turn, Band] = {}
        self._height = 0
        self._is_summed = False
        rows = sum(len(lane.rows) for lane in self._lanes)
        self._most_in_a_row = max(_MOST_MARKS // rows, _FEWEST_IN_A_ROW)

    def drawn(self) -> Node:
        window = self._window
        lanes = [self._lane(lane) for lane in self._lanes]
        ticks = (
            el("span", el("span", text), style=f"left:{css_percent(x)}")
            for x, text in window.ticks()
        )
        arrows, left_out = connections(self._visit, self._run, window, self._bands, self._height)
        path = el(
            ".lane.path",
            el(".name", "Critical path", tip="What the run was waiting for at each moment"),
            el(".track", critical_path(self._visit, self._run.report, window)),
        )
        drawing = el(
            ".timeline",
            el(".axis", ticks, el("i.brush")),
            path,
            el(".lanes", lanes, el(".arrows", arrows)),
            style=f"--names:{self._name_width * _CHARACTER + 28:.0f}px",
            data_zoom=str(self._visit.address),
            data_start=(window.start - window.run.start) / 1e9,
            data_length=window.length / 1e9,
        )
        notes = [
            "Busy lanes are summed: click or drag to zoom in" if self._is_summed else None,
            f"{plural(left_out, 'arrow')} not drawn at this zoom" if left_out else None,
            f"{plural(more, 'more agent')} under Steps"
            if (more := len(self._run.lanes) - len(self._lanes))
            else None,
        ]
        return el("div", el(".scroll-x", drawing), _key(), el("p.note", join_parts(notes)))

    def zoom(self) -> Node:
        window = self._window
        start, end, length = window.start, window.end, window.length
        middle = start + length / 2
        if self._chosen and window.shows(self._chosen.start, self._chosen.start):
            middle = (self._chosen.start + min(self._chosen.end, end)) / 2
        moves = (
            ("\u2039", "Earlier", start - length / 2, end - length / 2),
            ("\u203a", "Later", start + length / 2, end + length / 2),
            ("\u2212", "Zoom out", start - length, end + length),
            ("+", "Zoom in, or drag across the timeline", middle - length / 6, middle + length / 6),
            ("All", "The whole run", window.run.start, window.run.end),
        )
        links = (
            el(
                "a",
                text,
                href=window.url(*ends) if text == "+" or not window.is_whole else None,
                aria_label=label,
                tip=label,
            )
            for text, label, *ends in moves
        )
        return el(".switch.steppers", links)

    def _lane(self, lane: Lane) -> Node:
        heights = [_tier_height(row) * row.tiers + 2 * _INSET for row in lane.rows]
        needed = sum(heights) + _GAP * (len(heights) - 1)
        lines = labels.line_count(lane.agent, self._name_width)
        height = max(needed + 2 * _PADDING, lines * _LINE + _PADDING)
        top = (height - needed) // 2
        rows = []
        for row, own in zip(lane.rows, heights, strict=True):
            band = Band(self._height + top, self._height + top + own)
            self._bands.update(dict.fromkeys(row.turns, band))
            rows.append(el(".row", self._row(row), style=f"top:{top}px;height:{own}px"))
            top += own + _GAP
        self._height += height
        return el(
            ".lane",
            el(".name", labels.agent(self._visit, lane.agent)),
            el(".track", rows),
            style=f"height:{height}px;{labels.agent_style(self._visit, lane.agent)}",
        )

    def _row(self, row: Row) -> Iterator[Node]:
        window = self._window
        marks = [mark for mark in row.bars if window.shows(mark.start, mark.end)]
        if len(marks) > self._most_in_a_row:
            self._is_summed = True
            wide = [m for m in marks if m.end - m.start > window.length / _FEWEST_IN_A_ROW]
            wide = wide[: self._most_in_a_row]
            failed = [mark for mark in marks if mark.step.error][:_MOST_SINGLED_OUT]
            named = [
                mark
                for mark in marks
                if mark.step is self._chosen or mark.step in self._run.faulty_steps
            ]
            singled = dict.fromkeys((*wide, *failed, *named))
            yield from (self._mark(row, mark, 0) for mark in singled if mark.kind == "turn")
            yield from self._summed([mark for mark in marks if mark not in singled])
            marks = [mark for mark in singled if mark.kind != "turn"]
        crowd, last = 0, -1.0
        for mark in marks:
            if mark.kind in ("send", "write"):
                crowd = crowd + 1 if window.x(mark.start) - last < _CROWDED else 0
                last = last if crowd else window.x(mark.start)
            yield self._mark(row, mark, crowd % 4)

    def _summed(self, marks: list[Bar]) -> Iterator[Node]:
        window = self._window
        counts = Counter(min(max(int(window.x(m.start) * _BINS), 0), _BINS - 1) for m in marks)
        most, width = max(counts.values(), default=1), window.length / _BINS
        for place, number in sorted(counts.items()):
            start = window.start + place * width
            position = window.place(int(start), int(start + width))
            yield el(
                "a.density",
                href=window.url(start - width / 2, start + width * 1.5),
                style=f"{position};--density:{number / most:.2f}",
                tip=f"{plural(number, 'step')}. Click to zoom in.",
                tabindex=-1,
            )

    def _mark(self, row: Row, mark: Bar, nudge: int) -> Node:
        step, window = mark.step, self._window
        style = window.place(mark.start, mark.end)
        label = None
        if mark.kind == "work":
            tier = _tier_height(row)
            style += f";top:{_INSET + mark.tier * tier}px;height:{tier - (row.tiers > 1)}px"
            is_roomy = tier >= 14 and (mark.end - mark.start) / window.length > _LABELLED
            label = el("span", labels.truncate_name(_short_name(step))) if is_roomy else None
        elif mark.kind != "turn":
            style = f"left:{css_percent(window.x(mark.start))};--nudge:{nudge}"
        states = {
            "tool": mark.kind == "work" and step.role is not Role.MODEL,
            "failed": bool(step.turn.failure if mark.kind == "turn" else step.error),
            "suspect": step in self._run.faulty_steps,
            "selected": step is self._chosen,
        }
        return el(
            f"a.mark.{mark.kind}",
            label,
            kind=" ".join(name for name, holds in states.items() if holds),
            href=self._visit.address.link_with(span=step.span.span_id),
            style=style,
            tip=self._tip(mark),
            aria_label=f"{step.turn.agent}: {step.span.name}"[:200],
        )

    def _tip(self, mark: Bar) -> Content:
        step, call = mark.step, self._run.calls.get(mark.step)
        facts = [
            f"at {duration(self._run.loaded.offset_s(mark.start))}",
            f"took {duration((mark.end - mark.start) / 1e9)}" if mark.end > mark.start else None,
            money(call.cost_usd) if call and (call.request or call.cost_usd) else None,
        ]
        title = f"A turn of {step.turn.agent}" if mark.kind == "turn" else step.span.name
        error = el(".is-bad", labels.truncate_name(step.error)) if step.error else None
        return [el(".title", labels.truncate_name(title)), el(".faint", join_parts(facts)), error]


def _short_name(step: Step) -> str:
    model = step.request and (step.request.request_model or step.request.response_model)
    return _DATE.sub("", model or "") or step.label or step.span.name


def _tier_height(row: Row) -> int:
    return 20 if row.tiers == 1 else 16 if row.tiers <= 3 else 8


def _key() -> Node:
    entries = {
        "turn": "turn",
        "work": "model call",
        "tool": "tool",
        "send": "message",
        "write": "state",
        "wait": "wait",
        "fault": "fault",
    }
    return el(
        ".timeline-legend", (el("span", el("i", kind=kind), text) for kind, text in entries.items())
    )
