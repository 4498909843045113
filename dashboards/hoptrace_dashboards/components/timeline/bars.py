"""The bars in one row of a timeline's lane: turns, calls, messages and state writes."""

import re
from collections import Counter
from collections.abc import Iterator

from hoptrace_analysis.formatting.humanize import duration, money, plural
from hoptrace_analysis.model import CostSum, Role, Step
from hoptrace_analysis.reports.run.lanes import Bar, Row
from hoptrace_dashboards.components import labels
from hoptrace_dashboards.components.timeline.context import TimelineContext
from hoptrace_dashboards.markup import Content, Node, css_percent, el, join_parts

_MAX_FAILED_BARS = 50
_DENSITY_BINS = 120
_INSET = 4
# These three are shares of the timeline's width.
_WIDE_BAR = 1 / 40
_MIN_LABELLED_WIDTH = 0.02
_MIN_MARKER_SPACING = 0.012  # Messages and writes that are closer are set side by side.
_DATE_SUFFIX = re.compile(r"-\d{4}-?\d\d-?\d\d$")


def row_height(row: Row) -> int:
    return _tier_height(row) * row.tiers + 2 * _INSET


def draw_row(context: TimelineContext, row: Row, max_bars: int) -> tuple[Content, bool]:
    """Return the row's elements, and whether it had too many bars to draw them all.

    In that case the notable bars are drawn, and a density plot stands for the rest.
    """
    bars = [bar for bar in row.bars if context.window.overlaps(bar.start, bar.end)]
    if len(bars) <= max_bars:
        return _draw_bars(context, row, bars), False
    notable = dict.fromkeys(_notable_bars(context, bars, max_bars))
    # The plot goes above the turns, which would hide it, and below everything else.
    return [
        _draw_bars(context, row, [bar for bar in notable if bar.kind == "turn"]),
        _density_plot(context, [bar for bar in bars if bar not in notable]),
        _draw_bars(context, row, [bar for bar in notable if bar.kind != "turn"]),
    ], True


def _notable_bars(context: TimelineContext, bars: list[Bar], max_bars: int) -> Iterator[Bar]:
    wide = context.window.length * _WIDE_BAR
    yield from [bar for bar in bars if bar.end - bar.start > wide][:max_bars]
    if context.is_static:  # The reader cannot zoom in to see the turns.
        turns = [bar for bar in bars if bar.kind == "turn"]
        yield from sorted(turns, key=lambda bar: bar.end - bar.start, reverse=True)[:max_bars]
    yield from [bar for bar in bars if bar.step.error][:_MAX_FAILED_BARS]
    faulty = context.run.faulty_steps
    yield from (bar for bar in bars if bar.step is context.selected or bar.step in faulty)


def _density_plot(context: TimelineContext, bars: list[Bar]) -> Iterator[Node]:
    window = context.window
    bins = (int(window.x(bar.start) * _DENSITY_BINS) for bar in bars)
    counts = Counter(min(max(index, 0), _DENSITY_BINS - 1) for index in bins)
    peak, width = max(counts.values(), default=1), window.length / _DENSITY_BINS
    for index, count in sorted(counts.items()):
        start = window.start + index * width
        position = window.css_position(int(start), int(start + width))
        yield el(
            "a.density",
            href=context.zoom_url(start - width / 2, start + width * 1.5),
            style=f"{position};--density:{count / peak:.2f}",
            tip=plural(count, "step") + ("" if context.is_static else ". Click to zoom in."),
            tabindex=-1,
        )


def _draw_bars(context: TimelineContext, row: Row, bars: list[Bar]) -> Iterator[Node]:
    place_in_cluster, cluster_x = 0, -1.0
    for bar in bars:
        if bar.kind in ("send", "write"):
            x = context.window.x(bar.start)
            if x - cluster_x < _MIN_MARKER_SPACING:
                place_in_cluster += 1
            else:
                place_in_cluster, cluster_x = 0, x
        yield _draw_bar(context, row, bar, nudge=place_in_cluster % 4)


def _draw_bar(context: TimelineContext, row: Row, bar: Bar, nudge: int) -> Node:
    step, window = bar.step, context.window
    style = window.css_position(bar.start, bar.end)
    label = None
    if bar.kind == "work":
        height = _tier_height(row)
        style += f";top:{_INSET + bar.tier * height}px;height:{height - (row.tiers > 1)}px"
        fits_label = height >= 14 and (bar.end - bar.start) / window.length > _MIN_LABELLED_WIDTH
        label = el("span", labels.truncate_name(_short_name(step))) if fits_label else None
    elif bar.kind != "turn":
        style = f"left:{css_percent(window.x(bar.start))};--nudge:{nudge}"
    states = {
        "tool": bar.kind == "work" and step.role is not Role.MODEL,
        "failed": bool(step.turn.failure if bar.kind == "turn" else step.error),
        "suspect": step in context.run.faulty_steps,
        "selected": step is context.selected,
    }
    return el(
        f"a.mark.{bar.kind}",
        label,
        kind=" ".join(name for name, is_set in states.items() if is_set),
        href=_href(context, step),
        style=style,
        tip=_tooltip(context, bar),
        aria_label=f"{step.turn.agent}: {step.span.name}"[:200],
    )


def _href(context: TimelineContext, step: Step) -> str | None:
    """On a page, a bar selects its step. In the HTML export, it leads to its turn's table row."""
    if context.address:
        return context.address.link_with(span=step.span.span_id)
    turn_start = step.turn.start_step
    return f"#turn-{turn_start.span.span_id}" if turn_start else None


def _tooltip(context: TimelineContext, bar: Bar) -> Content:
    step, turn = bar.step, bar.step.turn
    if bar.kind == "turn":
        title, error = f"A turn of {turn.agent}", (turn.failure or step).error
        total = CostSum()
        for turn_call in turn.calls:
            total.add(turn_call)
        cost = money(total.usd, total.unpriced) if total.known_usd or total.unpriced else None
    else:
        title, error = step.span.name, step.error
        call = context.run.calls.get(step)
        cost = (
            money(call.cost_usd, call.is_unpriced)
            if call and (call.request or call.cost_usd)
            else None
        )
    figures = [
        f"at {duration(context.run.loaded.offset_s(bar.start))}",
        f"took {duration((bar.end - bar.start) / 1e9)}" if bar.end > bar.start else None,
        cost,
    ]
    return [
        el(".title", labels.truncate_name(title)),
        el(".faint", join_parts(figures)),
        el(".is-bad", labels.truncate_name(error)) if error else None,
    ]


def _short_name(step: Step) -> str:
    model = step.request and (step.request.request_model or step.request.response_model)
    return _DATE_SUFFIX.sub("", model or "") or step.label or step.span.name


def _tier_height(row: Row) -> int:
    return 20 if row.tiers == 1 else 16 if row.tiers <= 3 else 8
