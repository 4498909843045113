"""The Cost page: cost by one or two groupings, over time, beside the previous period."""

import polars as pl

from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.formatting.humanize import (
    count,
    money,
    plural,
    signed_money,
    signed_percent,
)
from hoptrace_analysis.reports.filters import KEYS, TAG_PREFIX, tag_names
from hoptrace_analysis.reports.summary import cost_periods
from hoptrace_analysis.reports.summary.cost_groupings import (
    GROUPINGS,
    TIME_UNITS,
    Groupings,
    group_label,
    groupings_of,
    resolve_groupings,
)
from hoptrace_analysis.reports.summary.cost_periods import ALL_FIGURES, Breakdown
from hoptrace_dashboards.components import labels
from hoptrace_dashboards.components.controls import download, field, form, select
from hoptrace_dashboards.components.cost_chart import cost_chart
from hoptrace_dashboards.components.layout import Column, Row, card, headline, share_bar, table
from hoptrace_dashboards.components.sorting import paginate, sortable
from hoptrace_dashboards.markup import Content, Node, el, join_parts
from hoptrace_dashboards.pages import empty
from hoptrace_dashboards.state.page_context import PageContext, View
from hoptrace_dashboards.state.time_range import describe

_MAX_TAGS = 200


def view(context: PageContext) -> View:
    breakdown, steps = load(context)
    if breakdown.rows.is_empty() and not cost_periods.has_runs(context.query, context.scope):
        return empty.no_runs(context)
    names = list(dict.fromkeys(breakdown.groupings.columns.values()))
    heading = headline(
        _headline_text(context, breakdown),
        note=_note(context, breakdown),
        beside=_grouping_form(context, names),
    )
    if breakdown.rows.is_empty():
        return View("Cost", heading)
    context, chart = cost_chart(context, breakdown, steps)
    return View("Cost", [heading, chart, _table_card(context, breakdown, names)])


def load(context: PageContext) -> tuple[Breakdown, pl.DataFrame]:
    """The rows that the page shows, in its order, and their cost in each time bucket."""
    query, scope, period = context.query, context.scope, context.time.period
    breakdown, steps = cost_periods.over_time(
        query, scope, _groupings(context), period.zone, context.buckets
    )
    if period.previous and context.store.first_ns < (period.previous.until_ns or 0):
        breakdown = cost_periods.add_previous(
            query, scope, period, breakdown, context.store.first_ns
        )
    if figure := _sort_keys(breakdown).get(context.address.get("sort") or ""):
        breakdown = breakdown.sorted_by(figure[1])
    return breakdown, steps


def _groupings(context: PageContext) -> Groupings:
    given = filter(None, (context.address.get("by") or "agent", context.address.get("then")))
    names: list[str] = []
    for name in given:
        if name.startswith(TAG_PREFIX):  # It is taken whole, as a tag's name may have a comma.
            names.append(name)
        else:
            names += resolve_groupings(context.query, name, ALL_FIGURES).columns.values()
    if len(set(names)) > 2:
        raise HoptraceError("this page takes one or two groupings; `hoptrace cost` takes more")
    return groupings_of(names, ALL_FIGURES)


def _sort_keys(breakdown: Breakdown) -> dict[str, tuple[str, str]]:
    """The title and the column of each value of `sort`. The first is the report's own order."""
    times = breakdown.groupings.time_columns
    keys = {"time": (times[0].title(), times[0])} if times else {}
    keys |= {"cost": ("Cost", "cost_usd"), "calls": ("Model calls", "model_calls")}
    if breakdown.previous:
        keys |= {"previous": ("Previous", "previous_cost_usd"), "change": ("Change", "change_usd")}
    return keys


def _headline_text(context: PageContext, breakdown: Breakdown) -> Content:
    total, phrase = breakdown.total, context.time.phrase
    if not total["model_calls"] + total["tool_calls"]:
        return f"No model or tool call was recorded {phrase}."
    if total["cost_usd"] is None:
        unpriced = plural(total["unpriced_calls"], "model call")
        return f"The cost {phrase} is unknown: {unpriced} had no price."
    comparison = ""
    if (share := total.get("change_share")) is not None:
        change = f"{money(abs(total['change_usd']))} ({signed_percent(share).lstrip('+-')})"
        difference = f"{change} {'more' if share > 0 else 'less'} than" if share else "as much as"
        comparison = f", {difference} in {context.time.previous_phrase}"
    spent = labels.cost(total["cost_usd"], total["unpriced_calls"])
    return [spent, f" was spent {phrase}{comparison}."]


def _note(context: PageContext, breakdown: Breakdown) -> Content:
    compared = "No earlier runs to compare with" if context.time.period.previous else None
    if breakdown.previous:
        compared = f"The previous period is {describe(breakdown.previous).removeprefix('on ')}"
        if not breakdown.is_previous_complete:
            compared += ", of which the store has only a part"
    of_agents = "The other agents' calls are left out" if context.filter.agents else None
    return join_parts([compared, of_agents, f"Times in {context.time.zone}"])


def _grouping_form(context: PageContext, names: list[str]) -> Node:
    options = {name: name.title() for name in GROUPINGS}
    options |= {TAG_PREFIX + tag: f"Tag: {tag}" for tag in tag_names(context.query)[:_MAX_TAGS]}
    second = names[1] if len(names) > 1 else None
    controls = (
        field("Group by", select("by", options, names[0])),
        field("Then by", select("then", {"": "Nothing"} | options, second)),
    )
    return el(".groupings", form(context.address, ("by", "then", "sort"), controls, live=True))


def _title(grouping: str) -> str:
    return grouping.title() if grouping in GROUPINGS else grouping.removeprefix(TAG_PREFIX)


def _table_card(context: PageContext, breakdown: Breakdown, names: list[str]) -> Node:
    total = breakdown.total
    keys = [_key_column(context, breakdown, name, name == names[0]) for name in names]
    figures = [
        Column("Cost", lambda r: labels.cost(r["cost_usd"], r["unpriced_calls"], False)),
        Column(
            "Share",
            lambda r: None if r is total else share_bar(r["cost_usd"], total["cost_usd"]),
            "bar optional",
            "Of the known cost" if total["unpriced_calls"] else None,
        ),
        *([Column("Previous", _previous), Column("Change", _change)] if breakdown.previous else []),
        Column("Model calls", lambda r: count(r["model_calls"]), "n optional"),
        Column("Tool calls", lambda r: count(r["tool_calls"]), "n optional"),
    ]
    titles = {name: title for name, (title, _) in _sort_keys(breakdown).items()}
    figures, selected = sortable(context.address, figures, titles)
    keys = [
        column._replace(
            sort_url=context.address.link_with(sort=None, page=None),
            sort_direction="ascending" if selected == "time" else None,
        )
        if name in breakdown.groupings.time_columns[:1]
        else column
        for name, column in zip(names, keys, strict=True)
    ]
    # Agents have their colours only if the chart has the same ones.
    kinds = ["costs", *(["uncoloured"] if set(names) - {"agent", *TIME_UNITS} else [])]
    kinds += ["two-lines"] if breakdown.previous else []
    rows, pager = paginate(context.address, breakdown.rows)
    return card(
        f"By {' and '.join(name.removeprefix(TAG_PREFIX) for name in names)}",
        table([*keys, *figures], rows, total=total),
        pager,
        note=_table_note(breakdown),
        tools=download(context.address, "cost.csv"),
        kind=" ".join(kinds),
    )


def _table_note(breakdown: Breakdown) -> Content:
    is_aligned = breakdown.previous and breakdown.groupings.time_columns
    is_shared = breakdown.rows["model_calls"].sum() > breakdown.total["model_calls"]
    return join_parts(
        [
            "Each row is beside the same part of the previous period" if is_aligned else None,
            "Weeks start on Monday" if "week" in breakdown.groupings.time_columns else None,
            "Handoffs that share a call split its cost, but each counts it" if is_shared else None,
        ]
    )


def _key_column(context: PageContext, breakdown: Breakdown, name: str, is_first: bool) -> Column:
    column = next(column for column, of in breakdown.groupings.columns.items() if of == name)

    def cell(row: Row) -> Content:
        if row is breakdown.total:
            return "Total" if is_first else None
        value = row[column]
        if value is None:
            return el("span.faint", group_label(name, value))
        if name == "handoff":
            return labels.handoff(context, row, True)
        if name == "agent":
            return labels.agent(context, value)
        text = labels.truncate_name(group_label(name, value))
        is_label = name in KEYS or (name.startswith(TAG_PREFIX) and "=" not in name)
        if not is_label or not value:
            return text
        # Another value of this key would widen the filter, so it is replaced.
        same_key = (f"{name}=",) if name in KEYS else (f"{name}=", f"{column}=")
        others = [term for term in context.address.where if not term.startswith(same_key)]
        runs = context.address.link_to("runs", where=[*others, f"{name}={value}"], sort="cost")
        return el("a.quiet", text, href=runs)

    return Column(_title(name), cell, "tight" if name in TIME_UNITS else "name")


def _previous(row: Row) -> Node:
    return labels.cost(row["previous_cost_usd"], row["previous_unpriced_calls"], False)


def _change(row: Row) -> Content:
    usd, share = row["change_usd"], row["change_share"]
    if usd is None:
        return el("span", signed_money(None), tip="Unknown, because some calls are unpriced")
    percentage = el("small.faint", signed_percent(share) if share else None)  # It keeps its space.
    return [el("span", signed_money(usd)), percentage]
