"""The Handoffs page: the team graph, example payloads, every handoff, and pending messages."""

import polars as pl

from hoptrace_analysis.formatting.humanize import count, duration, money, percent, plural, size
from hoptrace_analysis.reports import totals
from hoptrace_analysis.reports.periods import to_datetime
from hoptrace_analysis.reports.summary import handoff_details
from hoptrace_analysis.reports.summary.handoff_details import ROUTE_COLUMNS
from hoptrace_dashboards.components import labels, sorting
from hoptrace_dashboards.components.controls import download, switch
from hoptrace_dashboards.components.graph import MAX_EDGES, Edge, team_graph
from hoptrace_dashboards.components.layout import Column, Row, card, headline, placeholder, table
from hoptrace_dashboards.components.payloads import one_line
from hoptrace_dashboards.markup import Content, Node, el, join_parts
from hoptrace_dashboards.pages import empty
from hoptrace_dashboards.pages.handoff_examples import examples_card
from hoptrace_dashboards.state.page_context import PageContext, View

_MAX_LABELS = 14
_MAX_PENDING = 10
_RANKINGS = {"cost": "Cost", "wait": "Wait", "errors": "Failures"}
_WEIGHTS = {"cost": "cost_usd", "wait": "wait_s", "errors": "failure_rank"}
_SORTS = {
    "handoff": "Handoff",
    "channel": "Channel",
    "cost_usd": "Cost",
    "error_rate": "Failure rate",
    "errors": "Errors",
    "count": "Count",
    "downstream_cost_usd": "Downstream",
    "wait_s": "Wait",
    "wait_p95_s": "Wait, p95",
    "critical_s": "Critical path",
    "mean_bytes": "Mean payload",
    "pending": "Pending",
}


def view(context: PageContext) -> View:
    handoffs = handoff_details.routes(context.query, context.scope)
    if handoffs.is_empty():
        if not totals.runs(context.query, context.scope, 1).height:
            return empty.no_runs(context)
        hint = "Put @hoptrace.agent on each agent's function."
        return View("Handoffs", [headline("These runs have no handoffs."), placeholder(hint)])
    by = context.address.choice("by", _RANKINGS)
    handoffs = handoffs.with_columns(
        handoff=pl.concat_str("sender", "receiver", separator=" "),
        failure_rank=totals.FAILURE_RANK,
        # A handoff has no wait until one of its messages is received.
        wait_s=pl.when(pl.col("wait_p95_s").is_not_null()).then("wait_s"),
    )
    if by == "errors":
        handoffs = totals.by_failures(handoffs)
    handoffs = sorting.sort_descending(handoffs, _WEIGHTS[by])
    between_agents = handoffs.filter(pl.col("channel") != "entry")
    requested = handoffs.filter(**{name: context.address.get(name) or "" for name in ROUTE_COLUMNS})
    candidates = next(rows for rows in (requested, between_agents, handoffs) if rows.height)
    selected = candidates.row(0, named=True)
    handoff_count = int(between_agents["count"].sum())
    pending = int(handoffs["pending"].sum())
    note: list[Content] = [
        f"{plural(handoff_count, 'handoff')} between agents {context.time.phrase}",
        el("span.is-warn", f"{plural(pending, 'message')} still pending") if pending else None,
    ]
    return View(
        "Handoffs",
        [
            headline(_headline_text(context, handoffs, selected, by), note=join_parts(note)),
            el(
                ".columns.wide",
                _graph(context, handoffs, by, selected),
                examples_card(context, selected, by, requested.height > 0),
            ),
            _table(context, handoffs, by, selected),
            _pending(context, pending),
        ],
    )


def _headline_text(context: PageContext, handoffs: pl.DataFrame, row: Row, by: str) -> Content:
    """Describe the selected handoff, so that the heading and the examples are of the same one."""
    between_agents = handoffs.filter(pl.col("channel") != "entry")
    if between_agents.is_empty():
        return "No agent handed anything to another."
    is_first = _is_same_route(row, between_agents.row(0, named=True))
    if is_first and not row[_WEIGHTS[by]]:
        predicates = {"cost": "has a known cost", "wait": "had to wait", "errors": "failed"}
        return f"No handoff between agents {predicates[by]}."
    route = labels.route(context, row["sender"], row["receiver"])
    if by == "errors":
        times = f"{count(row['pair_errors'])} of {plural(row['pair_count'], 'time')}"
        return [route, f" fails most: {times}." if is_first else f" failed {times}."]
    if by == "wait":
        if row["wait_s"] is None:
            return [route, " has not been received."]
        wait, critical = duration(row["wait_s"]), duration(row["critical_s"])
        verb = "waits longest:" if is_first else "waited"
        return [route, f" {verb} {wait} in total, {critical} of it on the critical path."]
    if row["cost_usd"] is None:
        return [route, " has an unknown cost."]
    cost = labels.cost(row["cost_usd"], row["unpriced_calls"])
    verb = " is the most expensive handoff between agents: " if is_first else " cost "
    # Under a filter by agent, the other agents' handoffs are not among the rows.
    overall = context.background_report(totals.totals) if context.filter.agents else handoffs
    if overall is None:
        return [route, verb, cost, "."]
    total_cost, unpriced = overall.select("cost_usd", "unpriced_calls").sum().row(0)
    return [route, verb, cost, f", {labels.share_of_cost(row['cost_usd'], total_cost, unpriced)}."]


def _handoff_url(context: PageContext, row: Row) -> str:
    return context.address.link_with(**{name: row[name] for name in ROUTE_COLUMNS})


def _is_same_route(row: Row, other: Row) -> bool:
    return all(row[name] == other[name] for name in ROUTE_COLUMNS)


def _format_wait(seconds: float | None) -> str:
    return "" if seconds is None else duration(seconds)


def _is_pair_rate(row: Row) -> bool:
    """Whether the failure rate covers other channels too, and so differs from the row's own."""
    return bool(row["pair_errors"] and row["pair_count"] != row["count"])


def _failures(row: Row) -> str:
    channels = ", over all channels" if _is_pair_rate(row) else ""
    return f"{count(row['pair_errors'])} of {count(row['pair_count'])} failed{channels}"


def _graph(context: PageContext, handoffs: pl.DataFrame, by: str, selected: Row) -> Node:
    def edge(rank: int, row: Row) -> Edge:
        figures = {
            "cost": money(row["cost_usd"], row["unpriced_calls"]),
            "wait": _format_wait(row["wait_s"]),
            "errors": percent(row["error_rate"]) if row["errors"] else "",
        }
        tip: Content = [
            el(".title", labels.route(context, row["sender"], row["receiver"])),
            el(".faint", f"{row['channel']}, {plural(row['count'], 'time')}"),
            [
                el(".pair", el("span", _RANKINGS[name]), el("b", text))
                for name, text in figures.items()
                if text
            ],
            el(".faint", _failures(row)) if row["errors"] else None,
        ]
        route = row["sender"], row["receiver"], row["channel"]
        is_selected = _is_same_route(row, selected)
        return Edge(
            *route,
            rank,
            row[_WEIGHTS[by]] or 0,
            figures[by] if figures[by] and (rank < _MAX_LABELS or is_selected) else None,
            _handoff_url(context, row),
            tip,
            is_selected,
        )

    edges = [
        edge(rank, row)
        for rank, row in enumerate(handoffs.iter_rows(named=True))
        if rank < MAX_EDGES or _is_same_route(row, selected)
    ]
    # A new ranking starts afresh, with its own first handoff and its own order in the table.
    cleared = dict.fromkeys((*ROUTE_COLUMNS, "sort", "reverse", "page"))
    urls = {text: context.address.link_with(by=name, **cleared) for name, text in _RANKINGS.items()}
    rankings = switch(urls, _RANKINGS[by], "Rank by")
    graph = team_graph(context, edges, by, handoffs.height)
    return card("The team", graph, tools=rankings, kind="team")


def _table(context: PageContext, handoffs: pl.DataFrame, by: str, selected: Row) -> Node:
    unpriced = int(handoffs["unpriced_calls"].sum())

    def name(row: Row) -> Node:
        route = labels.route(context, row["sender"], row["receiver"])
        return el(
            "span", route, data_channel="order?" if row["channel"] == "order" else row["channel"]
        )

    def failure_rate(row: Row) -> Node:
        text = percent(row["error_rate"]) + "*" * _is_pair_rate(row)
        return el("span", text, kind="is-bad" if row["errors"] else "faint", tip=_failures(row))

    columns = [
        Column("Handoff", name, "name"),
        Column("Channel", lambda r: labels.channel(r["channel"]), "tight not-on-phone"),
        Column(
            "Cost",
            lambda r: labels.cost(r["cost_usd"], r["unpriced_calls"]),
            tip="What the receiver spent on this handoff",
        ),
        Column("Failure rate", failure_rate),
        Column("Errors", lambda r: labels.problem_count(r["errors"])),
        Column("Count", lambda r: count(r["count"])),
        Column(
            "Downstream",
            # Which handoffs led to an unpriced call is not stored, so any of them may have.
            lambda r: money(r["downstream_cost_usd"], unpriced),
            "n optional",
            "The known cost of everything that it led to, so rows overlap",
        ),
        Column("Wait", lambda r: _format_wait(r["wait_s"]), tip="From sending to receipt, summed"),
        Column("Wait, p95", lambda r: _format_wait(r["wait_p95_s"]), "n optional"),
        Column(
            "Critical path", lambda r: duration(r["critical_s"]), tip="The wait that delayed runs"
        ),
        Column(
            "Mean payload",
            lambda r: "" if r["mean_bytes"] is None else size(r["mean_bytes"]),
            "n optional",
            "Of the payloads whose size is known",
        ),
        Column("Pending", lambda r: labels.problem_count(r["pending"], "warn")),
    ]
    default = _WEIGHTS[by] if _WEIGHTS[by] in _SORTS else None
    columns, handoffs = sorting.sorted_table(context.address, columns, _SORTS, handoffs, default)
    rows, pager = sorting.paginate(context.address, handoffs)
    listing = table(
        columns,
        rows,
        lambda r: _handoff_url(context, r),
        None,
        lambda r: _is_same_route(r, selected),
    )
    notes = {
        "by failure rate, allowing for chance": not any(c.sort_direction for c in columns),
        "* over all channels between the two agents": any(map(_is_pair_rate, rows)),
        "downstream costs may exclude unpriced calls": unpriced,
    }
    note = join_parts(text for text, applies in notes.items() if applies)
    return card(
        "All handoffs", listing, pager, note=note, tools=download(context.address, "handoffs.csv")
    )


def _pending(context: PageContext, total: int) -> Node:
    title = "Messages still pending"
    if not total:
        return card(title, placeholder("No message is waiting for its receiver."))
    oldest = handoff_details.pending(context.query, context.scope, _MAX_PENDING)
    now = context.time.period.now_ns
    columns = [
        Column("Message", lambda r: labels.route(context, r["sender"], r["receiver"]), "name"),
        Column("Waiting for", lambda r: duration(max(now - r["sent_ns"], 0) / 1e9)),
        Column(
            "Sent",
            lambda r: labels.timestamp(to_datetime(r["sent_ns"]), context.time.zone),
            "tight",
        ),
        Column("Payload", lambda r: one_line(r["preview"]), "prose"),
    ]
    rows = table(
        columns,
        oldest.iter_rows(named=True),
        lambda r: context.address.link_to_run(r["run_id"], r["span_id"]),
    )
    note = f"the {oldest.height} oldest of {total:,}" if oldest.height < total else None
    return card(title, rows, note=note)
