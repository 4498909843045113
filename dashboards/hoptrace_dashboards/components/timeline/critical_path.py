"""The strip above a timeline's lanes: what the run was waiting for at each moment."""

from collections.abc import Iterator

import polars as pl

from hoptrace_analysis.formatting.humanize import duration, share
from hoptrace_dashboards.components import labels
from hoptrace_dashboards.components.timeline.context import TimelineContext
from hoptrace_dashboards.markup import Node, el

_MAX_SEGMENTS = 300
_OWNER_COLUMNS = ("kind", "agent", "sender")


def draw_critical_path(context: TimelineContext) -> Iterator[Node]:
    report, window = context.run.report, context.window
    origin = window.run.start
    first_s, last_s = (window.start - origin) / 1e9, (window.end - origin) / 1e9
    path = report.critical_path.with_columns(end_s=pl.col("start_s") + pl.col("seconds"))
    segments = _merge_adjacent(path).filter(pl.col("start_s") <= last_s, pl.col("end_s") >= first_s)
    if is_downsampled := segments.height > _MAX_SEGMENTS:
        segments = _merge_adjacent(_downsample(segments, (last_s - first_s) / _MAX_SEGMENTS))
    for kind, agent, sender, start_s, end_s, seconds, span_id in segments.iter_rows():
        owner = labels.route(context, sender, agent) if sender else labels.agent(context, agent)
        activity = f"{'mostly ' * is_downsampled}{'waiting' if kind == 'wait' else 'working'}"
        figures = f"{activity}: {duration(seconds)}, {share(seconds, report.duration_s)} of the run"
        position = window.css_position(origin + round(start_s * 1e9), origin + round(end_s * 1e9))
        yield el(
            "a.segment",
            kind=kind,
            href=context.address.link_with(span=span_id) if context.address else None,
            style=f"{position};{labels.agent_style(context, agent)}",
            tip=[el(".title", owner), el(".faint", figures)],
            tabindex=-1,
        )


def _aggregates() -> list[pl.Expr]:
    longest = pl.col("span_id").get(pl.col("seconds").arg_max())
    return [pl.col("start_s").min(), pl.col("end_s").max(), pl.col("seconds").sum(), longest]


def _merge_adjacent(path: pl.DataFrame) -> pl.DataFrame:
    """Merge consecutive segments that have the same kind, agent and sender."""
    segment_id = pl.struct(_OWNER_COLUMNS).rle_id().alias("segment")
    merged = path.group_by(segment_id, maintain_order=True).agg(
        pl.col(_OWNER_COLUMNS).first(), *_aggregates()
    )
    return merged.drop("segment")


def _downsample(segments: pl.DataFrame, width_s: float) -> pl.DataFrame:
    """Reduce the segments that start in each slot of `width_s` to the owner with the most time."""
    slot = (pl.col("start_s") // width_s).alias("slot")
    return (
        segments.group_by(slot, *_OWNER_COLUMNS)
        .agg(_aggregates())
        .with_columns(pl.col("start_s").min().over("slot"), pl.col("end_s").max().over("slot"))
        .sort("slot", "seconds", descending=[False, True])
        .unique("slot", keep="first", maintain_order=True)
    )
