"""Finding a run."""

import math
from itertools import starmap

import polars as pl

from hoptrace_analysis.formatting.humanize import count, duration, plural
from hoptrace_analysis.reports.scope import Scope
from hoptrace_analysis.reports.summary import overview, search
from hoptrace_dashboards.components import charts, controls, labels, sorting
from hoptrace_dashboards.components.layout import Column, Row, answer, card, nothing, table
from hoptrace_dashboards.components.payloads import gist
from hoptrace_dashboards.markup import Content, Node, el, joined
from hoptrace_dashboards.pages import empty
from hoptrace_dashboards.pages.run_filters import filters
from hoptrace_dashboards.state.page_context import PageContext, View

_ROWS = 50
_DOTS = 8
_MOST_SCORES = 2
_COLOURS = {"ok": "--calm", "paused": "--accent", "incomplete": "--wait", "error": "--bad"}
_SORTS = {"newest": "Began", "dearest": "Cost", "slowest": "Duration"}


def matched(visit: PageContext) -> Scope:
    given = {name: visit.address.get(name) for name in search.FILTERS}
    return search.matching(visit.scope, search.Filters(**given))


def view(visit: PageContext) -> View:
    scope = matched(visit)
    course = overview.runs_over_time(visit.query, scope, visit.steps)
    total, course = course.row(0, named=True), course[1:]
    is_filtered = any(map(visit.address.get, search.FILTERS))
    if not total["runs"] and not is_filtered:
        return empty.no_runs(visit)
    opening = answer(_sentence(visit, total, course, is_filtered))
    if not total["runs"]:
        hint = nothing("Loosen a filter, or choose a longer time.")
        return View("Runs", [opening, el("section.card", filters(visit, True), hint)])
    listing = el("section.card", filters(visit, is_filtered), _table(visit, scope, total["runs"]))
    return View("Runs", [opening, _chart(visit, course), listing])


def _sentence(visit: PageContext, total: Row, course: pl.DataFrame, is_filtered: bool) -> Content:
    runs = total["runs"]
    if not runs:
        return f"No run matches {visit.time.phrase}."
    failed = int(course.filter(status="error")["runs"].sum())
    outcome = "none" if not failed else "all" if failed == runs else count(failed)
    if runs == 1:
        outcome = "it" if failed else "it has not"
    found = plural(runs, "matching run" if is_filtered else "run")
    cost = labels.cost(total["cost_usd"], total["unpriced_calls"])
    return [f"{found} {visit.time.phrase} cost ", cost, f", and {outcome} failed."]


def _chart(visit: PageContext, course: pl.DataFrame) -> Node:
    series = [
        charts.Series(
            labels.STATUSES[status], f"var({colour})", dict(rows.select("step", "runs").rows())
        )
        for status, colour in _COLOURS.items()
        if (rows := course.filter(status=status)).height
    ]
    chart = charts.Chart(
        series,
        lambda number: count(round(number)),
        lambda since, until: visit.address.but(since=since, until=until, page=None),
        is_whole_numbers=True,
    )
    key = charts.legend((each.label, each.colour) for each in series)
    note = charts.per_step(visit.steps)
    return card("Runs", charts.bars(visit, chart), note=note, tools=key, kind="low")


def _table(visit: PageContext, scope: Scope, total: int) -> Content:
    address = visit.address

    def only(name: str) -> Column:
        def cell(row: Row) -> Content:
            url = address.but(**{name: row[name]}, page=None)
            return row[name] and el(
                "a.quiet", labels.name(row[name]), href=url, tip=f"Only this {name}"
            )

        return Column(name.title(), cell, "text spare")

    def agents(row: Row) -> Node:
        names = row["agents"] or []
        dots = (el("i", style=labels.tinted(visit, name)) for name in names[:_DOTS])
        more = f"+{len(names) - _DOTS}" if len(names) > _DOTS else None
        tip = [el("div", labels.agent(visit, name, False)) for name in names[:20]]
        return el("span.dots", dots, more, tip=tip)

    page = min(address.page_number, controls.last_page(_ROWS, total))
    order = address.choice("sort", search.ORDERS)
    found = search.page(visit.query, scope, order, (page - 1) * _ROWS, _ROWS)
    columns = [
        Column(
            "Run", lambda r: [labels.name(r["name"]), " ", el("code.id", r["run_id"][:8])], "name"
        ),
        Column("Status", lambda r: labels.status(r["status"]), "tight"),
        Column("Began", lambda r: labels.when(r["started_at"]), "tight"),
        Column("Duration", lambda r: duration(r["duration_s"])),
        Column("Cost", lambda r: labels.cost(r["cost_usd"], r["unpriced_calls"])),
        Column("Agents", agents, "tight"),
        Column("Findings and scores", _remarks, "text"),
        *(only(name) for name in ("session", "user", "version") if found[name].count()),
    ]
    columns, _ = sorting.sortable(address, columns, _SORTS)
    if order == "oldest":
        columns = [c._replace(order="ascending") if c.order else c for c in columns]
    rows = table(columns, found.iter_rows(named=True), lambda r: visit.address.to_run(r["run_id"]))
    return [rows, controls.pager(address, page, _ROWS, total)]


def _remarks(row: Row) -> Node:
    chips: list[Content] = []
    if row["finding"]:
        more = row["findings"] > 1 and el("span.faint", f"+{row['findings'] - 1:,}")
        chip = joined([labels.finding(row["finding"], row["is_fatal"]), more or None], " ")
        chips.append(el("span", chip, tip=gist(row["summary"], 300)))
    scores = [(each["name"], each["value"]) for each in row["scores"] or ()]
    scores.sort(key=lambda score: score[1] if labels.is_low(*score) else math.inf)
    chips += starmap(labels.score, scores[:_MOST_SCORES])
    if rest := scores[_MOST_SCORES:]:
        tip = [el("div", labels.score(*score)) for score in rest[:20]]
        chips.append(el("span.faint", f"+{len(rest):,}", tip=tip))
    return el(".chips", chips)
