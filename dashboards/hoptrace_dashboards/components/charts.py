"""Charts over time. Each step is a link to its runs."""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from hoptrace_analysis.formatting.humanize import money
from hoptrace_analysis.reports.periods import DAY, HOUR, MINUTE, TimeBuckets, to_datetime
from hoptrace_dashboards.markup import Content, Node, el, percent
from hoptrace_dashboards.state.page_context import PageContext
from hoptrace_dashboards.state.time_range import in_url, written

Write = Callable[[float], str]
_ZEROS = re.compile(r"\.0+(?= )| 00[ms]$")
_MOST_TIME_LABELS = 8
_LABEL_WIDTHS = (1, 2, 3, 4, 5, 6, 7, 8, 12)


class Series(NamedTuple):
    label: str
    colour: str
    values: Mapping[int, float | None]  # By step.


class Chart(NamedTuple):
    series: Sequence[Series]
    write: Write
    url: Callable[[str, str], str]  # Of a step, from its `since` and `until`.
    notes: Mapping[int, Content] = {}
    # The steps whose figures lack unpriced calls.
    partial: frozenset[int] = frozenset()
    is_whole_numbers: bool = False


def bars(visit: PageContext, chart: Chart) -> Node:
    """Stacked, the first series at the foot."""
    steps = visit.steps
    totals = [sum(s.values.get(n) or 0 for s in chart.series) for n in range(steps.count)]
    levels = _levels(0, max(totals), chart.is_whole_numbers)

    def stack(step: int) -> Content:
        return [
            el("span.part", style=f"height:{percent(value / levels[-1])};background:{s.colour}")
            for s in chart.series
            if (value := s.values.get(step))
        ]

    return _plot(visit, chart, levels, stack, None, True)


def lines(visit: PageContext, chart: Chart, shaded_until: int | None) -> Node:
    """What came before the period in question is shaded."""
    steps = visit.steps
    known = [value for s in chart.series for value in s.values.values() if value is not None]
    levels = _levels(min([0, *known]), max([0, *known]), False)

    def height(value: float) -> float:
        return (value - levels[0]) / (levels[-1] - levels[0])

    def dots(step: int) -> Content:
        return [
            el("span.dot", style=f"bottom:{percent(height(value))};background:{s.colour}")
            for s in chart.series
            if (value := s.values.get(step)) is not None
        ]

    def line(series: Series) -> Node:
        points = (
            f"{step + 0.5},{1 - height(value):.4f}"
            for step, value in sorted(series.values.items())
            if value is not None
        )
        return el("polyline", points=" ".join(points), stroke=series.colour)

    box = f"0 0 {steps.count} 1"
    drawn = el("svg", map(line, chart.series), viewBox=box, preserveAspectRatio="none")
    before = ((shaded_until or 0) - steps.start_ns) / (steps.count * steps.width_ns)
    is_shaded = before > 0 and shaded_until != visit.time.period.since_ns
    shade = el(".before", "before", style=f"width:{percent(min(before, 1))}") if is_shaded else None
    return _plot(visit, chart, levels, dots, [shade, drawn], False)


def legend(entries: Iterable[tuple[Content, str]]) -> Node:
    return el(".legend", (el("span.agent", text, style=f"--agent:{c}") for text, c in entries))


def per_step(steps: TimeBuckets) -> str:
    """As in "per day"."""
    units = ((7 * DAY, "week"), (DAY, "day"), (HOUR, "hour"), (MINUTE, "minute"))
    size, unit = next(pair for pair in units if steps.width_ns % pair[0] == 0)
    number = steps.width_ns // size
    return f"per {unit}" if number == 1 else f"per {number} {unit}s"


def round_step(least: float) -> float:
    """1, 2 or 5 times a power of ten."""
    power = 10.0 ** math.floor(math.log10(least))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least * 0.999999)


def dollars(usd: float) -> str:
    """For an axis, whose levels are round."""
    return (
        f"${usd:,.2f}" if 0 < usd < 1000 and round(usd, 2) == usd and usd % 1 else f"${plain(usd)}"
    )


def plain(number: float) -> str:
    return f"{number:,.9f}".rstrip("0").removesuffix(".")


def _levels(low: float, high: float, is_whole_numbers: bool) -> list[float]:
    step = round_step(max((high - low) / 4 or 0.25, 1 if is_whole_numbers else 1e-9))
    first = math.floor(low / step)
    last = max(math.ceil(high / step - 1e-9), first + 1)
    return [round(n * step, 12) for n in range(first, last + 1)]


def _plot(
    visit: PageContext,
    chart: Chart,
    levels: list[float],
    marks: Callable[[int], Content],
    drawn: Content,
    is_stacked: bool,
) -> Node:
    steps, period = visit.steps, visit.time.period

    def slot(step: int) -> Node:
        if not any(step in series.values for series in chart.series):
            return el("span.slot")
        start, end = steps.start(step), steps.start(step + 1)
        since = visit.time.since if start < (period.since_ns or 0) else in_url(start)
        until = in_url(min(end, period.until_ns or end))
        flag = el("span.lacks", "+") if step in chart.partial and is_stacked else None
        return el(
            "a.slot",
            marks(step),
            flag,
            href=chart.url(since, until),
            tip=_tip(steps, step, chart, is_stacked),
            aria_label=written(start),
        )

    is_money = chart.write is money
    labels = [
        dollars(level) if is_money else _ZEROS.sub("", chart.write(level)) for level in levels
    ]
    rules = el(".rules", (el("span", el("span", label)) for label in reversed(labels)))
    area = el(".area", rules, drawn, el(".slots", map(slot, range(steps.count))))
    margin = f"--margin:{max(map(len, labels)) + 1}ch"
    return el(".chart", area, el(".times", _times(steps)), style=margin)


def _tip(steps: TimeBuckets, step: int, chart: Chart, is_stacked: bool) -> Content:
    start, end = steps.start(step), steps.start(step + 1)
    title = written(start) if steps.width_ns == DAY else f"{written(start)} to {written(end)}"
    if steps.width_ns < DAY:
        hours = f"{to_datetime(start):%H:%M} to {to_datetime(end):%H:%M}"
        title = f"{written(start - start % DAY)}, {hours}"
    values = [(s, value) for s in chart.series if (value := s.values.get(step)) is not None]
    rows = [
        el(".pair", el("span.agent", s.label, style=f"--agent:{s.colour}"), el("b", chart.write(v)))
        for s, v in (reversed(values) if is_stacked else values)
    ]
    if is_stacked and len(values) > 1:
        total = chart.write(sum(value for _, value in values)) + "+" * (step in chart.partial)
        rows.append(el(".pair.sum", el("span", "Total"), el("b", total)))
    return [el(".title", title), rows, el(".faint", chart.notes.get(step))]


def _times(steps: TimeBuckets) -> Iterable[Node]:
    """Labels that fall on round times."""
    round_ones = (n for n in _LABEL_WIDTHS if _is_round(n * steps.width_ns))
    every = next((n for n in round_ones if steps.count <= n * _MOST_TIME_LABELS), 12)
    is_daily = steps.width_ns >= DAY
    for step in range(steps.count):
        start = steps.start(step)
        if (step if is_daily else start // steps.width_ns) % every == 0:
            when = to_datetime(start)
            text = f"{when.day} {when:%b}" if start % DAY == 0 else f"{when:%H:%M}"
            yield el("span", text, style=f"left:{percent((step + 0.5) / steps.count)}")


def _is_round(ns: int) -> bool:
    return ns % DAY == 0 or (DAY % ns == 0 and (ns % HOUR == 0 or HOUR % ns == 0))
