"""Bar and line charts over time. Each time bucket is a link to its runs."""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import timedelta
from typing import NamedTuple

from hoptrace_analysis.formatting.humanize import money
from hoptrace_analysis.reports.periods import DAY, HOUR, MINUTE, MONTH, Period, TimeBuckets
from hoptrace_analysis.reports.time_zones import midnight, starts_day, to_datetime, to_local
from hoptrace_dashboards.markup import Content, Node, css_percent, el
from hoptrace_dashboards.state.page_context import PageContext
from hoptrace_dashboards.state.time_range import describe, format_day, format_time, format_url_time

Formatter = Callable[[float], str]
_TRAILING_ZEROS = re.compile(r"\.0+(?= )| 00[ms]$")
_MAX_TIME_LABELS = 8
_BUCKETS_PER_LABEL = (1, 2, 3, 4, 5, 6, 7, 8, 12)


class Series(NamedTuple):
    label: str
    colour: str
    values: Mapping[int, float | None]  # By bucket index.


class Chart(NamedTuple):
    series: Sequence[Series]
    format_value: Formatter
    bucket_url: Callable[[str, str], str]  # Takes a bucket's `since` and `until`.
    notes: Mapping[int, Content] = {}
    # The buckets whose figures exclude unpriced calls.
    partial_buckets: frozenset[int] = frozenset()
    is_whole_numbers: bool = False
    buckets: TimeBuckets | None = None  # The default is the page's.


def bar_chart(context: PageContext, chart: Chart) -> Node:
    """A stacked bar chart, with the first series at the bottom."""
    buckets = chart.buckets or context.buckets
    totals = [sum(s.values.get(n) or 0 for s in chart.series) for n in range(buckets.count)]
    ticks = _axis_ticks(0, max(totals), chart.is_whole_numbers)

    def stack(bucket: int) -> Content:
        return [
            el("span.part", style=f"height:{css_percent(value / ticks[-1])};background:{s.colour}")
            for s in chart.series
            if (value := s.values.get(bucket))
        ]

    return _plot(context, chart, ticks, stack, None, True)


def line_chart(context: PageContext, chart: Chart, shaded_until: int | None) -> Node:
    """A line chart. The time before `shaded_until`, which is the previous period, is shaded."""
    buckets = chart.buckets or context.buckets
    values = [value for s in chart.series for value in s.values.values() if value is not None]
    ticks = _axis_ticks(min([0, *values]), max([0, *values]), False)

    def height(value: float) -> float:
        return (value - ticks[0]) / (ticks[-1] - ticks[0])

    def dots(bucket: int) -> Content:
        return [
            el("span.dot", style=f"bottom:{css_percent(height(value))};background:{s.colour}")
            for s in chart.series
            if (value := s.values.get(bucket)) is not None
        ]

    def line(series: Series) -> Node:
        points = (
            f"{bucket + 0.5},{1 - height(value):.4f}"
            for bucket, value in sorted(series.values.items())
            if value is not None
        )
        return el("polyline", points=" ".join(points), stroke=series.colour)

    view_box = f"0 0 {buckets.count} 1"
    overlay = el("svg", map(line, chart.series), viewBox=view_box, preserveAspectRatio="none")
    shaded_fraction = ((shaded_until or 0) - buckets.start_ns) / (
        buckets.edges[-1] - buckets.start_ns
    )
    is_shaded = shaded_fraction > 0 and shaded_until != context.time.period.since_ns
    shade_style = f"width:{css_percent(min(shaded_fraction, 1))}"
    shade = el(".before", "before", style=shade_style) if is_shaded else None
    return _plot(context, chart, ticks, dots, [shade, overlay], False)


def legend(entries: Iterable[tuple[Content, str]]) -> Node:
    return el(".legend", (el("span.agent", text, style=f"--agent:{c}") for text, c in entries))


def per_bucket(buckets: TimeBuckets) -> str:
    """The width of a bucket in words, as in "per day"."""
    if buckets.width_ns == MONTH:
        return "per month"
    units = ((7 * DAY, "week"), (DAY, "day"), (HOUR, "hour"), (MINUTE, "minute"))
    size, unit = next(pair for pair in units if buckets.width_ns % pair[0] == 0)
    number = buckets.width_ns // size
    return f"per {unit}" if number == 1 else f"per {number} {unit}s"


def round_interval(minimum: float) -> float:
    """The smallest of 1, 2 or 5 times a power of ten that is at least `minimum`."""
    power = 10.0 ** math.floor(math.log10(minimum))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= minimum * 0.999999)


def _axis_dollars(usd: float) -> str:
    """Format a round amount for an axis label."""
    has_cents = 0 < usd < 1000 and round(usd, 2) == usd and usd % 1
    return f"${usd:,.2f}" if has_cents else f"${format_decimal(usd)}"


def format_decimal(number: float) -> str:
    """Format a number without trailing zeros or an exponent."""
    return f"{number:,.9f}".rstrip("0").removesuffix(".")


def _axis_ticks(low: float, high: float, is_whole_numbers: bool) -> list[float]:
    interval = round_interval(max((high - low) / 4 or 0.25, 1 if is_whole_numbers else 1e-9))
    first = math.floor(low / interval)
    last = max(math.ceil(high / interval - 1e-9), first + 1)
    return [round(n * interval, 12) for n in range(first, last + 1)]


def _plot(
    context: PageContext,
    chart: Chart,
    ticks: list[float],
    bucket_content: Callable[[int], Content],
    overlay: Content,
    is_stacked: bool,
) -> Node:
    buckets, period = chart.buckets or context.buckets, context.time.period

    def slot(bucket: int) -> Node:
        if not any(bucket in series.values for series in chart.series):
            return el("span.slot")
        start, end = buckets.start(bucket), buckets.start(bucket + 1)
        since = (
            context.time.since
            if start < (period.since_ns or 0)
            else format_url_time(start, buckets.zone)
        )
        until = format_url_time(min(end, period.until_ns or end), buckets.zone)
        is_flagged = is_stacked and bucket in chart.partial_buckets
        flag = el("span.partial-flag", "+") if is_flagged else None
        return el(
            "a.slot",
            bucket_content(bucket),
            flag,
            href=chart.bucket_url(since, until),
            tip=_bucket_tooltip(buckets, bucket, chart, is_stacked),
            aria_label=format_time(start, buckets.zone),
        )

    is_money = chart.format_value is money
    labels = [
        _axis_dollars(tick) if is_money else _TRAILING_ZEROS.sub("", chart.format_value(tick))
        for tick in ticks
    ]
    gridlines = el(".gridlines", (el("span", el("span", label)) for label in reversed(labels)))
    area = el(".area", gridlines, overlay, el(".slots", map(slot, range(buckets.count))))
    margin = f"--margin:{max(map(len, labels)) + 1}ch"
    return el(".chart", area, el(".times", _time_labels(buckets)), style=margin)


def _bucket_tooltip(buckets: TimeBuckets, bucket: int, chart: Chart, is_stacked: bool) -> Content:
    start, end = buckets.start(bucket), buckets.start(bucket + 1)
    days = describe(Period(start, end, end, zone=buckets.zone))
    title = days.removeprefix("on ").removeprefix("from ")
    if buckets.width_ns < DAY:
        first, last = to_datetime(start, buckets.zone), to_datetime(end, buckets.zone)
        title = f"{format_day(first)}, {first:%H:%M} to {last:%H:%M}"
    values = [(s, value) for s in chart.series if (value := s.values.get(bucket)) is not None]
    rows = [
        el(
            ".pair",
            el("span.agent", s.label, style=f"--agent:{s.colour}"),
            el("b", chart.format_value(v)),
        )
        for s, v in (reversed(values) if is_stacked else values)
    ]
    if is_stacked and len(values) > 1:
        total = chart.format_value(sum(value for _, value in values))
        total += "+" if bucket in chart.partial_buckets else ""
        rows.append(el(".pair.sum", el("span", "Total"), el("b", total)))
    return [el(".title", title), rows, el(".faint", chart.notes.get(bucket))]


def _time_labels(buckets: TimeBuckets) -> Iterable[Node]:
    """Labels for the time axis, placed at round times."""
    round_strides = (n for n in _BUCKETS_PER_LABEL if _is_round(n * buckets.width_ns))
    stride = next((n for n in round_strides if buckets.count <= n * _MAX_TIME_LABELS), 12)
    is_daily = buckets.width_ns >= DAY
    if is_daily:
        stride = max(stride, buckets.count // _MAX_TIME_LABELS)
    width = timedelta(microseconds=buckets.width_ns // 1000)
    for bucket in range(buckets.count):
        start = buckets.start(bucket)
        when = to_local(start, buckets.zone)
        into_day = when - midnight(start, buckets.zone) + timedelta(when.toordinal())
        if (bucket if is_daily else into_day // width) % stride == 0:
            text = f"{when.day} {when:%b}" if starts_day(start, buckets.zone) else f"{when:%H:%M}"
            text = f"{when:%b %Y}" if buckets.width_ns == MONTH else text
            yield el("span", text, style=f"left:{css_percent((bucket + 0.5) / buckets.count)}")


def _is_round(ns: int) -> bool:
    return ns % DAY == 0 or (DAY % ns == 0 and (ns % HOUR == 0 or HOUR % ns == 0))
