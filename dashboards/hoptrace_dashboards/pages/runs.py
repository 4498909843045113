"""The Runs page: a filtered, sorted and paginated list of runs."""

import math
from functools import partial
from itertools import starmap

import polars as pl

from hoptrace_analysis.formatting.humanize import count, duration, plural
from hoptrace_analysis.reports.scope import Scope
from hoptrace_analysis.reports.search.phrase import Phrase
from hoptrace_analysis.reports.summary import overview, search
from hoptrace_dashboards.components import charts, controls, labels, run_summary, sorting
from hoptrace_dashboards.components.layout import Column, Row, card, headline, table
from hoptrace_dashboards.components.payloads import one_line
from hoptrace_dashboards.markup import Content, Node, el, join_parts
from hoptrace_dashboards.pages import empty
from hoptrace_dashboards.pages.run_filters import (
    filter_form,
    filters_of,
    no_match_hints,
    search_caveat,
)
from hoptrace_dashboards.state.page_context import PageContext, View
from hoptrace_dashboards.state.url import Address

_PAGE_SIZE = 50
_MAX_AGENT_DOTS = 8
_MAX_SCORES = 2
_STATUS_COLOURS = {
    "ok": "--neutral",
    "paused": "--accent",
    "incomplete": "--wait",
    "stopped": "--dim",
    "error": "--bad",
}
_ORDERS = ("newest", "oldest", "cost", "slowest")
_SORTS = {"newest": "Started", "cost": "Cost", "slowest": "Duration"}


def filtered_scope(context: PageContext) -> Scope:
    """The runs in the time range that match the URL's filters."""
    return search.apply_filters(context.query, context.scope, filters_of(context.address))


def view(context: PageContext) -> View:
    scope = filtered_scope(context)
    over_time = overview.runs_over_time(context.query, scope, context.buckets)
    # The first row is the total over all buckets.
    total, over_time = over_time.row(0, named=True), over_time[1:]
    is_filtered = bool(context.filter) or any(map(context.address.get, search.FILTERS))
    if not total["runs"] and not is_filtered:
        return empty.no_runs(context)
    heading = headline(
        _headline_text(context, total, over_time, is_filtered), beside=_conversation_link(context)
    )
    form = filter_form(context), search_caveat(context)
    if not total["runs"]:
        return View("Runs", [heading, el("section.card", form, no_match_hints(context))])
    listing = el("section.card", form, _table(context, scope, total["runs"]))
    return View("Runs", [heading, _chart(context, over_time), listing])


def _conversation_link(context: PageContext) -> Node | None:
    terms = dict(context.filter.terms)
    thread = {key: terms[key][0] for key in ("session", "user") if len(terms.get(key, ())) == 1}
    url = context.address.link_to("conversation", **thread)
    return el("a.button", "Read as a conversation", href=url) if thread else None


def _headline_text(
    context: PageContext, total: Row, over_time: pl.DataFrame, is_filtered: bool
) -> Content:
    runs = total["runs"]
    if not runs:
        return f"No run matches {context.time.phrase}."
    failed = int(over_time.filter(status="error")["runs"].sum())
    outcome = "none" if not failed else "all" if failed == runs else count(failed)
    if runs == 1:
        outcome = "it" if failed else "it has not"
    subject = plural(runs, "matching run" if is_filtered else "run")
    cost = labels.cost(total["cost_usd"], total["unpriced_calls"])
    return [f"{subject} {context.time.phrase} cost ", cost, f", and {outcome} failed."]


def _chart(context: PageContext, over_time: pl.DataFrame) -> Node:
    series = [
        charts.Series(
            labels.STATUSES[status], f"var({colour})", dict(rows.select("step", "runs").rows())
        )
        for status, colour in _STATUS_COLOURS.items()
        if (rows := over_time.filter(status=status)).height
    ]
    chart = charts.Chart(
        series,
        lambda number: count(round(number)),
        lambda since, until: context.address.link_with(since=since, until=until, page=None),
        is_whole_numbers=True,
    )
    legend = charts.legend((entry.label, entry.colour) for entry in series)
    note = charts.per_bucket(context.buckets)
    return card("Runs", charts.bar_chart(context, chart), note=note, tools=legend, kind="low")


def _table(context: PageContext, scope: Scope, total: int) -> Content:
    address = context.address

    def agents(row: Row) -> Node:
        names = row["agents"] or []
        dots = (
            el("i", style=labels.agent_style(context, name)) for name in names[:_MAX_AGENT_DOTS]
        )
        more = f"+{len(names) - _MAX_AGENT_DOTS}" if len(names) > _MAX_AGENT_DOTS else None
        tip = [el("div", labels.agent(context, name, False)) for name in names[:20]]
        return el("span.dots", dots, more, tip=tip)

    page = min(address.page_number, controls.last_page(_PAGE_SIZE, total))
    order = address.choice("sort", _ORDERS)
    offset = (page - 1) * _PAGE_SIZE
    runs = search.page_of_runs(context.query, scope, order, offset, _PAGE_SIZE)
    if text := filters_of(address).text_search:
        runs = text.with_matches(context.query, runs)
    columns = [
        Column("Run", partial(_run_cell, text.phrase if text else None), "name"),
        Column("Status", lambda r: labels.status(r["status"]), "tight"),
        Column("Started", lambda r: labels.timestamp(r["started_at"], context.time.zone), "tight"),
        Column("Cost", lambda r: labels.cost(r["cost_usd"], r["unpriced_calls"])),
        Column("Duration", lambda r: duration(r["duration_s"])),
        Column("Agents", agents, "tight"),
        Column("Findings and scores", _findings_and_scores, "text"),
        *(
            _filter_column(address, name)
            for name in ("session", "user", "version")
            if runs[name].count()
        ),
    ]
    columns, _ = sorting.sortable(address, columns, _SORTS)
    if order == "oldest":
        columns = [
            c._replace(sort_direction="ascending") if c.sort_direction else c for c in columns
        ]
    rows = table(
        columns, runs.iter_rows(named=True), lambda r: context.address.link_to_run(r["run_id"])
    )
    return [rows, controls.pager(address, page, _PAGE_SIZE, total)]


def _filter_column(address: Address, name: str) -> Column:
    def cell(row: Row) -> Content:
        others = [term for term in address.where if not term.startswith(f"{name}=")]
        # A session or a user is shown whole, whenever its runs started.
        all_time = dict.fromkeys(("since", "until") if name != "version" else ())
        url = address.link_with(where=[*others, f"{name}={row[name]}"], page=None, **all_time)
        return row[name] and el(
            "a.quiet", labels.truncate_name(row[name]), href=url, tip=f"Only this {name}"
        )

    return Column(name.title(), cell, "text optional")


def _run_cell(phrase: Phrase | None, row: Row) -> Content:
    title = labels.breakable_name(row["name"]), " ", el("code.id", row["run_id"][:8])
    return [title, run_summary.question_and_match(row, phrase)]


def _findings_and_scores(row: Row) -> Node:
    chips: list[Content] = []
    if row["finding"]:
        more = row["findings"] > 1 and el("span.faint", f"+{row['findings'] - 1:,}")
        chip = join_parts([labels.finding(row["finding"], row["is_fatal"]), more or None], " ")
        chips.append(el("span", chip, tip=one_line(row["summary"], 300)))
    scores = [(entry["name"], entry["value"]) for entry in row["scores"] or ()]
    scores.sort(key=lambda score: score[1] if labels.is_low(*score) else math.inf)
    chips += starmap(labels.score, scores[:_MAX_SCORES])
    if rest := scores[_MAX_SCORES:]:
        tip = [el("div", labels.score(*score)) for score in rest[:20]]
        chips.append(el("span.faint", f"+{len(rest):,}", tip=tip))
    return el(".chips", chips)
