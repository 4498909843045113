"""The Compare page: two versions or two periods, agent by agent and handoff by handoff."""

from collections.abc import Callable

import polars as pl

from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.formatting.humanize import UNKNOWN, count, plural
from hoptrace_analysis.reports.compare import change_text
from hoptrace_analysis.reports.compare.comparison import Comparison, compare
from hoptrace_analysis.reports.compare.cost_split import PARTS
from hoptrace_dashboards.components import labels
from hoptrace_dashboards.components.controls import download, form, select
from hoptrace_dashboards.components.layout import (
    Column,
    Row,
    card,
    headline,
    placeholder,
    table,
    tile,
)
from hoptrace_dashboards.markup import Content, Node, css_percent, el, join_parts
from hoptrace_dashboards.pages.cohort_picker import cohort_picker
from hoptrace_dashboards.state.page_context import PageContext, View

_MAX_CHARTED = 8
_MAX_ROWS = 100
_MAX_SCORES = 3
_VERDICT_CLASSES = {"worse": "is-bad", "better": "is-good"}
_INCONCLUSIVE_TIPS = {
    "unclear": "The change could be due to chance",
    "too few runs": "Too few runs to tell a change from chance",
    "unpriced": "Unknown, because some calls are unpriced",
}
_METRICS = {"cost_usd": "Cost", "time_s": "Time", "error_rate": "Error rate", "score": "Scores"}


def load_comparison(context: PageContext) -> Comparison:
    before, after, agent = map(context.address.get, ("before", "after", "agent"))
    return compare(context.query, before, after, agent=agent, where=context.filter)


def view(context: PageContext) -> View:
    try:
        comparison = load_comparison(context)
    except HoptraceError as error:
        heading = headline("These cannot be compared.", note=el("span", str(error), role="alert"))
        return View("Compare", [heading, cohort_picker(context, None)])
    first, _, rest = comparison.summary.partition(". ")
    cohorts = [
        f"{labels.truncate_name(comparison.before)}, {plural(comparison.runs_before, 'run')}",
        f"{labels.truncate_name(comparison.after)}, {plural(comparison.runs_after, 'run')}",
    ]
    agents, handoffs = (comparison.changes.filter(level=level) for level in ("agent", "handoff"))
    return View(
        "Compare",
        [
            headline(
                first.removesuffix("."), ".", note=el("span.lead", labels.truncate_name(rest))
            ),
            cohort_picker(
                context, comparison, " → ".join(cohorts), download(context.address, "compare.csv")
            ),
            _tiles(comparison.changes.filter(level="run")),
            el(
                ".columns.even",
                _cost_change_card(context, agents),
                _cost_split_card(context, comparison),
            ),
            _table(
                "Agent by agent", agents, "Self time", lambda r: labels.agent(context, r["agent"])
            ),
            _table("Handoff by handoff", handoffs, "Wait", lambda r: labels.handoff(context, r)),
        ],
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
    return el("span.change", text, kind=_VERDICT_CLASSES.get(row["verdict"]))


def _interval(row: Row) -> str | None:
    return change_text.format_interval(dict(row)) if row["low"] or row["high"] else None


def _tooltip(row: Row) -> Content:
    pairs = {
        "Change": change_text.format_change(row["metric"], row["change"]),
        "Interval": change_text.format_interval(dict(row)),
        "Runs": f"{count(row['runs_before'])} → {count(row['runs_after'])}",
    }
    verdict = _INCONCLUSIVE_TIPS.get(row["verdict"], f"Clearly {row['verdict']}")
    return [
        el(".title", verdict),
        (el(".pair", el("span", a), el("b", b)) for a, b in pairs.items()),
    ]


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
        footer = [_change(row), el("span", interval and f"interval {interval}", tip=_tooltip(row))]
        return tile(label, value, footer)

    return el(".tiles", map(metric_tile, rows.head(3 + _MAX_SCORES).iter_rows(named=True)))


def _scale(*values: float | None) -> Callable[[float], float]:
    """Return a function that maps the range of the values, and zero, onto 0 to 1."""
    known = [0, *(value for value in values if value is not None)]
    low, high = min(known), max(known)
    return lambda value: (value - low) / (high - low) if high > low else 0.5


def _range_bar(
    name: str, x: Callable[[float], float], a: float, b: float, kind: str | None
) -> Node:
    left, right = sorted((x(a), x(b)))
    return el(name, style=f"left:{css_percent(left)};width:{css_percent(right - left)}", kind=kind)


def _cost_change_card(context: PageContext, agents: pl.DataFrame) -> Node:
    costs = agents.filter(pl.col("change").is_not_null(), metric="cost_usd")
    costs = costs.sort(pl.col("change").abs(), descending=True).head(_MAX_CHARTED)
    x = _scale(*costs["change"], *costs["low"], *costs["high"])

    def plot(row: Row) -> Node:
        has_interval = row["low"] is not None and row["high"] is not None
        return el(
            "span.range-plot",
            _range_bar("i.zero", x, 0, 0, None),
            _range_bar("i.interval", x, row["low"], row["high"], None) if has_interval else None,
            _range_bar("i.estimate", x, row["change"], row["change"], None),
            style=labels.agent_style(context, row["agent"]),
            tip=_tooltip(row),
        )

    def figure(row: Row) -> Node:
        text = change_text.format_change("cost_usd", row["change"])
        return el("span", text, kind=_VERDICT_CLASSES.get(row["verdict"], "faint"))

    columns = [
        Column("", lambda r: labels.agent(context, r["agent"]), "name"),
        Column("", plot, "bar"),
        Column("", figure),
    ]
    body = table(columns, costs.iter_rows(named=True)) if costs.height else placeholder("Unknown.")
    return card(
        "Cost change by agent", body, note="per run, with its interval", kind="bars no-header"
    )


def _cost_split_card(context: PageContext, comparison: Comparison) -> Node:
    split = comparison.cost_split
    requested = split.filter(agent=context.address.get("split") or "")
    selected = requested if requested.height else split
    if selected.is_empty() or selected["change_usd"][0] is None:
        return card("Why it changed", placeholder("Unknown, because some calls are unpriced."))
    row = selected.row(0, named=True)
    always_shown = list(PARTS)[:5]
    parts: list[Row] = [
        {"label": text, "usd": row[name] or 0}
        for name, text in PARTS.items()
        if row[name] or name in always_shown
    ]
    x = _scale(*(part["usd"] for part in parts))

    def plot(part: Row) -> Node:
        bar = _range_bar("i.amount", x, 0, part["usd"], "up" if part["usd"] > 0 else "down")
        return el("span.range-plot", _range_bar("i.zero", x, 0, 0, None), bar)

    columns = [
        Column("", lambda r: r["label"].capitalize(), "tight"),
        Column("", plot, "bar"),
        Column("", lambda r: change_text.format_change("cost_usd", r["usd"])),
    ]
    options = {"": "All agents"} | {name: name for name in split["agent"].drop_nulls()[:_MAX_ROWS]}
    agent_form = form(context.address, ["split"], select("split", options, row["agent"]), live=True)
    note = f"the parts add up to {change_text.format_change('cost_usd', row['change_usd'])} per run"
    note += ", in priced calls" * ("unpriced" in comparison.changes["verdict"])
    return card(
        "Why it changed", table(columns, parts), note=note, tools=agent_form, kind="bars no-header"
    )


def _table(
    title: str, changes: pl.DataFrame, time_title: str, subject_cell: Callable[[Row], Content]
) -> Node:
    def cell(row: Row) -> Node:
        name = row["score"] and el("span.faint", labels.truncate_name(row["score"]), " ")
        if not (row["before"] or row["after"] or row["verdict"] == "unpriced"):
            return el(".faint", name, _value(row, "after"))
        figures = el(
            "div", name, f"{_value(row, 'before')} → {_value(row, 'after')} ", _change(row)
        )
        return el(".compared", figures, el("small", _interval(row)), tip=_tooltip(row))

    def metric_cell(metric: str) -> Callable[[Row], Content]:
        def cells(subject: Row) -> Content:
            rows = [row for row in subject["rows"] if row["metric"] == metric]
            return [cell(row) for row in rows[:_MAX_SCORES]]

        return cells

    groups = changes.partition_by("subject", maintain_order=True)
    subjects = [rows[0] | {"rows": rows} for rows in (g.to_dicts() for g in groups[:_MAX_ROWS])]
    titles = _METRICS | {"time_s": time_title}
    columns = [
        Column(title.split()[0], subject_cell, "name"),
        *(
            Column(text, metric_cell(name), "text")
            for name, text in titles.items()
            if name in changes["metric"]
        ),
    ]
    notes = [
        "means per run; only coloured changes are statistically significant",
        len(groups) > _MAX_ROWS and f"{_MAX_ROWS} of {len(groups):,}",
    ]
    body = table(columns, subjects) if subjects else placeholder("None.")
    return card(title, body, note=join_parts(note or None for note in notes))
