"""Assembles a run's timeline: the time axis, the critical path, the lanes, arrows and legend."""

from hoptrace_analysis.formatting.humanize import plural
from hoptrace_analysis.model import Turn
from hoptrace_analysis.reports.run.lanes import Lane
from hoptrace_dashboards.components import labels
from hoptrace_dashboards.components.timeline.bars import draw_row, row_height
from hoptrace_dashboards.components.timeline.connections import Band, draw_connections
from hoptrace_dashboards.components.timeline.context import TimelineContext
from hoptrace_dashboards.components.timeline.critical_path import draw_critical_path
from hoptrace_dashboards.markup import Node, css_percent, el, join_parts

_MAX_LANES = 60
# The rows share these equally. A static timeline has more, since it cannot be zoomed.
_MAX_BARS, _MAX_STATIC_BARS = 1200, 3600
_MIN_BARS_PER_ROW = 40
# More would be too thin to click, and would slow every move to another step.
_MAX_BARS_PER_ROW = 300
_LANE_PADDING, _ROW_GAP = 12, 8
_LINE_HEIGHT, _CHARACTER_WIDTH = 17, 7.4
_MIN_NAME_WIDTH, _MAX_NAME_WIDTH = 13, 26  # In characters.
_LEGEND = {
    "turn": "turn",
    "work": "model call",
    "tool": "tool",
    "send": "message",
    "write": "state",
    "wait": "wait",
    "fault": "fault",
}


def draw_timeline(context: TimelineContext) -> Node:
    """Draw the timeline. Its number of elements is bounded, however large the run is."""
    window, lanes = context.window, _LaneStack(context)
    ticks = (
        el("span", el("span", text), style=f"left:{css_percent(x)}") for x, text in window.ticks()
    )
    arrows, omitted_arrows = draw_connections(context, lanes.bands, lanes.height)
    critical_path = el(
        ".lane.path",
        el(".name", "Critical path", tip="What the run was waiting for at each moment"),
        el(".track", draw_critical_path(context)),
    )
    timeline = el(
        ".timeline",
        el(".axis", ticks, el("i.brush")),
        critical_path,
        el(".lanes", lanes.elements, el(".arrows", arrows)),
        style=f"--names:{lanes.name_width * _CHARACTER_WIDTH + 28:.0f}px",
        # `page.js` reads these three to turn a drag into a URL.
        data_zoom=str(context.address) if context.address else None,
        data_start=(window.start - window.run.start) / 1e9,
        data_length=window.length / 1e9,
    )
    legend = (el("span", el("i", kind=kind), text) for kind, text in _LEGEND.items())
    return el(
        "div",
        el(".scroll-x", timeline),
        el(".timeline-legend", legend),
        _omissions(context, lanes.has_density_plot, omitted_arrows),
    )


def _omissions(context: TimelineContext, has_density_plot: bool, omitted_arrows: int) -> Node:
    """A note on what the timeline leaves out, and where to see it."""
    omitted_lanes = max(len(context.run.lanes) - _MAX_LANES, 0)
    density = "Shading stands for steps that are too many to draw"
    arrows = f"{plural(omitted_arrows, 'arrow')} not drawn"
    lanes = plural(omitted_lanes, "more agent")
    if context.is_static:
        lanes += " not drawn"
    else:
        density += ": click or drag to zoom in"
        arrows += " at this zoom"
        lanes += " under Steps"
    notes = [
        density if has_density_plot else None,
        arrows if omitted_arrows else None,
        lanes if omitted_lanes else None,
    ]
    return el("p.note", join_parts(notes))


class _LaneStack:
    """Draws the lanes from top to bottom, and records where each turn is, for the arrows."""

    def __init__(self, context: TimelineContext) -> None:
        self._context = context
        lanes = context.run.lanes[:_MAX_LANES]
        max_bars = _MAX_STATIC_BARS if context.is_static else _MAX_BARS
        row_count = sum(len(lane.rows) for lane in lanes)
        self._max_bars_per_row = max(max_bars // row_count, _MIN_BARS_PER_ROW)
        if not context.is_static:
            self._max_bars_per_row = min(self._max_bars_per_row, _MAX_BARS_PER_ROW)
        longest_name = max(labels.text_width(lane.agent) for lane in lanes)
        self.name_width = min(max(longest_name, _MIN_NAME_WIDTH), _MAX_NAME_WIDTH)
        self.bands: dict[Turn, Band] = {}
        self.height = 0
        self.has_density_plot = False
        self.elements = [self._add_lane(lane) for lane in lanes]

    def _add_lane(self, lane: Lane) -> Node:
        row_heights = [row_height(row) for row in lane.rows]
        content_height = sum(row_heights) + _ROW_GAP * (len(row_heights) - 1)
        name_height = labels.line_count(lane.agent, self.name_width) * _LINE_HEIGHT
        lane_height = max(content_height + 2 * _LANE_PADDING, name_height + _LANE_PADDING)
        top = (lane_height - content_height) // 2
        rows = []
        for row, height in zip(lane.rows, row_heights, strict=True):
            band = Band(self.height + top, self.height + top + height)
            self.bands.update(dict.fromkeys(row.turns, band))
            bars, is_dense = draw_row(self._context, row, self._max_bars_per_row)
            self.has_density_plot |= is_dense
            rows.append(el(".row", bars, style=f"top:{top}px;height:{height}px"))
            top += height + _ROW_GAP
        self.height += lane_height
        return el(
            ".lane",
            el(".name", labels.agent(self._context, lane.agent)),
            el(".track", rows),
            style=f"height:{lane_height}px;{labels.agent_style(self._context, lane.agent)}",
        )
