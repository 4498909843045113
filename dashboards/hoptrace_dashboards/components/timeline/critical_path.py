"""The strip above a timeline's lanes: what the run was waiting for at each moment."""

from collections.abc import Iterator

import polars as pl

from hoptrace_analysis.formatting.humanize import duration, share
from hoptrace_collector import Postmortem
from hoptrace_dashboards.components import labels
from hoptrace_dashboards.components.timeline.window import Window
from hoptrace_dashboards.markup import Node, el
from hoptrace_dashboards.state.page_context import PageContext

_MOST_STRETCHES = 300
_WHOSE = ("kind", "agent", "sender")


def critical_path(visit: PageContext, report: Postmortem, window: Window) -> Iterator[Node]:
    origin = window.run.start
    first_s, last_s = (window.start - origin) / 1e9, (window.end - origin) / 1e9
    path = report.critical_path.with_columns(end_s=pl.col("start_s") + pl.col("seconds"))
    stretches = _unbroken(path).filter(pl.col("start_s") <= last_s, pl.col("end_s") >= first_s)
    if is_summed := stretches.height > _MOST_STRETCHES:
        stretches = _unbroken(_mostly(stretches, (last_s - first_s) / _MOST_STRETCHES))
    for kind, agent, sender, start_s, end_s, seconds, span_id in stretches.iter_rows():
        who = labels.route(visit, sender, agent) if sender else labels.agent(visit, agent)
        doing = f"{'mostly ' * is_summed}{'waiting' if kind == 'wait' else 'working'}"
        figures = f"{doing}: {duration(seconds)}, {share(seconds, report.duration_s)} of the run"
        place = window.place(origin + round(start_s * 1e9), origin + round(end_s * 1e9))
        yield el(
            "a.segment",
            kind=kind,
            href=visit.address.link_with(span=span_id),
            style=f"{place};{labels.agent_style(visit, agent)}",
            tip=[el(".title", who), el(".faint", figures)],
            tabindex=-1,
        )


def _figures() -> list[pl.Expr]:
    longest = pl.col("span_id").get(pl.col("seconds").arg_max())
    return [pl.col("start_s").min(), pl.col("end_s").max(), pl.col("seconds").sum(), longest]


def _unbroken(path: pl.DataFrame) -> pl.DataFrame:
    same = pl.struct(_WHOSE).rle_id().alias("stretch")
    joined = path.group_by(same, maintain_order=True).agg(pl.col(_WHOSE).first(), *_figures())
    return joined.drop("stretch")


def _mostly(stretches: pl.DataFrame, width_s: float) -> pl.DataFrame:
    """Of those that begin within one width, whatever took the most time stands for all."""
    slot = (pl.col("start_s") // width_s).alias("slot")
    return (
        stretches.group_by(slot, *_WHOSE)
        .agg(_figures())
        .with_columns(pl.col("start_s").min().over("slot"), pl.col("end_s").max().over("slot"))
        .sort("slot", "seconds", descending=[False, True])
        .unique("slot", keep="first", maintain_order=True)
    )
