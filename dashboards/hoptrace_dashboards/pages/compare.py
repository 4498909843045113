"""The Compare page: two versions or two periods, agent by agent and handoff by handoff."""

from collections.abc import Callable
from dataclasses import replace

import polars as pl

from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.formatting.humanize import UNKNOWN, plural, truncate
from hoptrace_analysis.reports import Query
from hoptrace_analysis.reports.compare import change_text
from hoptrace_analysis.reports.compare.cohorts import Cohorts, choose_cohorts
from hoptrace_analysis.reports.compare.comparison import (
    Comparison,
    compare_cohorts,
    measure_handoffs,
)
from hoptrace_analysis.reports.compare.samples import Metric
from hoptrace_analysis.reports.periods import to_datetime
from hoptrace_analysis.reports.scope import Scope
from hoptrace_dashboards.components import labels
from hoptrace_dashboards.components.controls import download
from hoptrace_dashboards.components.layout import (
    Column,
    Row,
    card,
    headline,
    placeholder,
    table,
    tile,
)
from hoptrace_dashboards.markup import Content, Node, el, join_parts
from hoptrace_dashboards.pages.cohort_picker import cohort_picker
from hoptrace_dashboards.pages.cost_change import (
    VERDICT_CLASSES,
    bill_cards,
    per_run_cards,
    tooltip,
)
from hoptrace_dashboards.state.page_context import PageContext, View
from hoptrace_dashboards.state.time_range import period_label

_MAX_LEAD = 1000  # Characters. Only very long names reach it.
_MAX_ROWS = 100
_MAX_SCORES = 3
_METRICS = {"cost_usd": "Cost", "time_s": "Time", "error_rate": "Error rate", "score": "Scores"}


def load_comparison(context: PageContext) -> Comparison:
    cohorts = _cohorts(context)
    return compare_cohorts(context.query, cohorts, measure_handoffs(context.query, cohorts))


def _cohorts(context: PageContext) -> Cohorts:
    """The cohorts, with periods named as the other pages name them."""
    cohorts = _choose(context)
    if not cohorts.periods:
        return cohorts
    before, after = (period_label(*ends, context.time.zone) for ends in cohorts.bounds)
    return replace(cohorts, before=before, after=after)


def _choose(context: PageContext) -> Cohorts:
    """Select what the URL names. Or else the time range that it has, or else the default."""
    before, after, agent, by, since = map(
        context.address.get, ("before", "after", "agent", "by", "since")
    )
    period = context.time.period
    if since and period.since_ns and period.previous and not (before or after or agent or by):
        end = None if period.until_ns is None else to_datetime(period.until_ns)
        cohort = to_datetime(period.since_ns), end
        earlier = to_datetime(period.previous.since_ns or 0), to_datetime(period.previous.end_ns)
        return choose_cohorts(context.query, earlier, cohort, None, None, None, context.filter)
    return choose_cohorts(context.query, before, after, agent, None, None, context.filter)


def view(context: PageContext) -> View:
    def compared_handoffs(query: Query, _: Scope) -> list[Metric]:
        return measure_handoffs(query, chosen)

    permalink = None
    try:
        chosen = _cohorts(context)
        if not any(map(context.address.get, ("before", "after"))):
            context = context.with_params(**chosen.pinned)
            permalink = str(context.address)
        key = map(context.address.get, ("before", "after", "agent"))
        measured = context.background_report(compared_handoffs, *key)
        comparison = compare_cohorts(context.query, chosen, measured)
    except HoptraceError as error:
        heading = headline("These cannot be compared.", note=el("span", str(error), role="alert"))
        return View("Compare", [heading, cohort_picker(context, None)])
    first, _, rest = comparison.summary.partition(". ")
    cohorts = [
        f"{labels.truncate_name(comparison.before)}, {plural(comparison.runs_before, 'run')}",
        f"{labels.truncate_name(comparison.after)}, {plural(comparison.runs_after, 'run')}",
    ]
    if comparison.cohorts.periods:
        cohorts[-1] += f" ({context.time.zone})"
    agents, handoffs = (comparison.changes.filter(level=level) for level in ("agent", "handoff"))
    costs = [bill_cards(context, comparison), per_run_cards(context, comparison)]
    return View(
        "Compare",
        [
            headline(first.removesuffix("."), ".", note=el("span.lead", truncate(rest, _MAX_LEAD))),
            cohort_picker(
                context, comparison, " → ".join(cohorts), download(context.address, "compare.csv")
            ),
            _tiles(comparison.changes.filter(level="run")),
            costs if comparison.cohorts.periods else costs[::-1],
            _table(
                "Agent by agent", agents, "Self time", lambda r: labels.agent(context, r["agent"])
            ),
            card("Handoff by handoff", placeholder("Comparing handoffs…"))
            if measured is None
            else _table(
                "Handoff by handoff", handoffs, "Wait", lambda r: labels.handoff(context, r)
            ),
        ],
        permalink,
    )


def _value(row: Row, cohort: str) -> str:
    return change_text.format_value(row["metric"], row[cohort], row[f"unpriced_{cohort}"] or 0)


def _change(row: Row) -> Node:
    text = change_text.format_relative(dict(row)) or change_text.format_change(
        row["metric"], row["change"]
    )
    if row["verdict"] == "unpriced":
        return el("span.unpriced", "unpriced calls")
    text = {"0": "no change", UNKNOWN: ""}.get(text, text)
    return el("span.change", text, kind=VERDICT_CLASSES.get(row["verdict"]))


def _interval(row: Row) -> str | None:
    return change_text.format_interval(dict(row)) if row["low"] or row["high"] else None


def _tiles(rows: pl.DataFrame) -> Node:
    def metric_tile(row: Row) -> Node:
        name = labels.truncate_name(change_text.metric_name(dict(row)))
        label = name[0].upper() + name[1:] + " per run" * (row["metric"] == "cost_usd")
        value: Content = [
            el("span.faint", _value(row, "before"), " →"),
            " ",
            el("span", _value(row, "after")),
        ]
        interval = _interval(row)
        footer = [_change(row), el("span", interval and f"interval {interval}", tip=tooltip(row))]
        return tile(label, value, footer)

    return el(".tiles", map(metric_tile, rows.head(3 + _MAX_SCORES).iter_rows(named=True)))


def _table(
    title: str, changes: pl.DataFrame, time_title: str, subject_cell: Callable[[Row], Content]
) -> Node:
    def cell(row: Row) -> Node:
        name = row["score"] and el("span.faint", labels.truncate_name(row["score"]), " ")
        if row["metric"] != "score" and not (row["runs_before"] and row["runs_after"]):
            cohort, text = ("after", "new") if row["runs_after"] else ("before", "gone")
            return el(".compared", _value(row, cohort), " ", el("span.change", text))
        if not (row["before"] or row["after"] or row["verdict"] == "unpriced"):
            return el(".faint", name, _value(row, "after"))
        figures = el(
            "div", name, f"{_value(row, 'before')} → {_value(row, 'after')} ", _change(row)
        )
        return el(".compared", figures, el("small", _interval(row)), tip=tooltip(row))

    titles = _METRICS | {"time_s": time_title}

    def metric_cell(metric: str) -> Callable[[Row], Content]:
        def cells(subject: Row) -> Content:
            rows = [row for row in subject["rows"] if row["metric"] == metric]
            # A narrow window stacks the cells and hides the header, so each needs its own label.
            figures = [cell(row) for row in rows[:_MAX_SCORES]]
            return el("div", el("div", figures), data_label=titles[metric]) if rows else None

        return cells

    groups = changes.partition_by("subject", maintain_order=True)
    subjects = [rows[0] | {"rows": rows} for rows in (g.to_dicts() for g in groups[:_MAX_ROWS])]
    columns = [
        Column(title.split()[0], subject_cell, "name"),
        *(
            Column(text, metric_cell(name), "text")
            for name, text in titles.items()
            if name in changes["metric"]
        ),
    ]
    notes = [
        "means over the runs that each is in; only coloured changes are statistically significant",
        len(groups) > _MAX_ROWS and f"{_MAX_ROWS} of {len(groups):,}",
    ]
    body = table(columns, subjects) if subjects else placeholder("None.")
    return card(title, body, note=join_parts(note or None for note in notes), kind="stacked")
