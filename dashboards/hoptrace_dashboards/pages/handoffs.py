"""The Handoffs page: the team graph, example payloads, every handoff, and pending messages."""

from itertools import starmap

import polars as pl

from hoptrace_analysis.formatting.humanize import count, duration, money, plural, size
from hoptrace_analysis.reports import totals
from hoptrace_analysis.reports.periods import to_datetime
from hoptrace_analysis.reports.run import turn_content
from hoptrace_analysis.reports.summary import agent_details, handoff_details
from hoptrace_dashboards.components import labels, sorting
from hoptrace_dashboards.components.controls import download, toggle
from hoptrace_dashboards.components.graph import Edge, team_graph
from hoptrace_dashboards.components.layout import Column, Row, card, headline, placeholder, table
from hoptrace_dashboards.components.payloads import one_line, payload
from hoptrace_dashboards.markup import Content, Node, el, join_parts
from hoptrace_dashboards.pages import empty
from hoptrace_dashboards.state.page_context import PageContext, View

_MAX_EDGES, _MAX_LABELS = 40, 14
_MAX_PENDING = 10
_MAX_EXAMPLE_LENGTH = 1200
_ROUTE_COLUMNS = ("sender", "receiver", "channel")
_WEIGHTS = {"cost": "cost_usd", "wait": "wait_s", "errors": "errors"}
_TITLES = {name: name.title() for name in _WEIGHTS}


def view(context: PageContext) -> View:
    handoffs = totals.handoffs(context.query, context.scope)
    if handoffs.is_empty():
        if not totals.runs(context.query, context.scope, 1).height:
            return empty.no_runs(context)
        hint = "Put @hoptrace.agent on each agent's function."
        return View("Handoffs", [headline("These runs have no handoffs."), placeholder(hint)])
    by = context.address.choice("by", _WEIGHTS)
    handoffs = sorting.sort_descending(handoffs, _WEIGHTS[by])
    between_agents = handoffs.filter(pl.col("channel") != "entry")
    requested = handoffs.filter(
        **{name: context.address.get(name) or "" for name in _ROUTE_COLUMNS}
    )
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
            headline(_headline_text(context, handoffs, between_agents, by), note=join_parts(note)),
            el(
                ".columns.wide",
                _graph(context, handoffs, by, selected),
                _examples(context, selected, requested.height > 0),
            ),
            _table(context, handoffs, selected),
            _pending(context, pending),
        ],
    )


def _headline_text(
    context: PageContext, handoffs: pl.DataFrame, between_agents: pl.DataFrame, by: str
) -> Content:
    if between_agents.is_empty():
        return "No agent handed anything to another."
    first = between_agents.row(0, named=True)
    route = labels.route(context, first["sender"], first["receiver"])
    if not first[_WEIGHTS[by]]:
        predicates = {"cost": "has a known cost", "wait": "had to wait", "errors": "failed"}
        return f"No handoff between agents {predicates[by]}."
    if by == "errors":
        worst = totals.failing_pairs(between_agents).row(0, named=True)
        return [
            labels.route(context, worst["sender"], worst["receiver"]),
            f" fails most: {count(worst['pair_errors'])} of {plural(worst['pair_count'], 'time')}.",
        ]
    if by == "wait":
        wait, critical = duration(first["wait_s"]), duration(first["critical_s"])
        return [route, f" waits longest: {wait} in total, {critical} of it on the critical path."]
    total_cost, unpriced = handoffs.select("cost_usd", "unpriced_calls").sum().row(0)
    if context.filter.agents:  # The other agents' handoffs are not among the rows.
        overall = totals.totals(context.query, context.scope)
        total_cost, unpriced = overall.select("cost_usd", "unpriced_calls").row(0)
    cost_share = labels.share_of_cost(first["cost_usd"], total_cost, unpriced)
    cost = labels.cost(first["cost_usd"], first["unpriced_calls"])
    return [route, " is the most expensive handoff between agents: ", cost, f", {cost_share}."]


def _handoff_url(context: PageContext, row: Row) -> str:
    return context.address.link_with(**{name: row[name] for name in _ROUTE_COLUMNS})


def _is_same_route(row: Row, other: Row) -> bool:
    return all(row[name] == other[name] for name in _ROUTE_COLUMNS)


def _format_wait(row: Row, name: str) -> str:
    """Format a wait. It is blank if none of the handoff's messages was received."""
    return "" if row["wait_p95_s"] is None else duration(row[name])


def _pair_failures(row: Row) -> str | None:
    """How often the two agents' handoffs failed, if this row's channel is not their only one."""
    if not row["errors"] or row["pair_count"] == row["count"]:
        return None
    return f"{count(row['pair_errors'])} of {count(row['pair_count'])} failed, over all channels"


def _graph(context: PageContext, handoffs: pl.DataFrame, by: str, selected: Row) -> Node:
    def edge(rank: int, row: Row) -> Edge:
        figures = {
            "cost": money(row["cost_usd"], row["unpriced_calls"]),
            "wait": _format_wait(row, "wait_s"),
            "errors": count(row["errors"]),
        }
        tip: Content = [
            el(".title", labels.route(context, row["sender"], row["receiver"])),
            el(".faint", f"{row['channel']}, {plural(row['count'], 'time')}"),
            [
                el(".pair", el("span", name.title()), el("b", text))
                for name, text in figures.items()
                if text
            ],
            el(".faint", failures) if (failures := _pair_failures(row)) else None,
        ]
        route = row["sender"], row["receiver"], row["channel"]
        weight = row[_WEIGHTS[by]] or 0
        return Edge(
            *route,
            weight,
            figures[by] if figures[by] and rank < _MAX_LABELS else None,
            _handoff_url(context, row),
            tip,
            _is_same_route(row, selected),
        )

    edges = list(starmap(edge, enumerate(handoffs.head(_MAX_EDGES).iter_rows(named=True))))
    note = "dashed: shared state, or inferred order"
    if len(edges) < handoffs.height:
        note = f"the top {len(edges)} of {handoffs.height:,} handoffs"
    weights = toggle(context.address, "by", _TITLES, "Weight")
    return card("The team", team_graph(context, edges, by), note=note, tools=weights, kind="team")


def _examples(context: PageContext, selected: Row, is_requested: bool) -> Node:
    route = selected["sender"], selected["receiver"], selected["channel"]

    def example(row: Row) -> Node:
        facts = [
            labels.timestamp(to_datetime(row["sent_ns"]), context.time.zone),
            row["payload_bytes"] and size(row["payload_bytes"]),
            row["wait_ns"] and f"waited {duration(row['wait_ns'] / 1e9)}",
        ]
        url = context.address.link_to_run(row["run_id"], row["span_id"])
        is_expired = row["payload"] is None and turn_content.has_expired(
            context.query, agent_details.scope_of_runs(pl.DataFrame([row]))
        )
        title = el("a.link", f"The {row['why']}", href=url)
        return el(
            ".item",
            el(".item-header", title, el("span.faint", join_parts(facts))),
            payload(row["payload"], _MAX_EXAMPLE_LENGTH, is_expired),
        )

    examples = handoff_details.examples(context.query, context.scope, route)
    return card(
        "Example payloads",
        el("p.example-route", labels.handoff(context, selected, True)),
        el(".items", map(example, examples.iter_rows(named=True))),
        kind="examples reveal" if is_requested else "examples",
    )


def _table(context: PageContext, handoffs: pl.DataFrame, selected: Row) -> Node:
    means = context.background_report(agent_details.mean_payloads) or {}
    unpriced = int(handoffs["unpriced_calls"].sum())

    def mean_size(row: Row) -> str:
        mean = means.get(tuple(row[name] for name in _ROUTE_COLUMNS))
        return "" if mean is None else size(mean)

    def errors(row: Row) -> Node:
        return el("span", labels.problem_count(row["errors"]), tip=_pair_failures(row))

    columns = [
        Column("Handoff", lambda r: labels.route(context, r["sender"], r["receiver"]), "name"),
        Column("Channel", lambda r: labels.channel(r["channel"]), "tight"),
        Column("Count", lambda r: count(r["count"])),
        Column(
            "Cost",
            lambda r: labels.cost(r["cost_usd"], r["unpriced_calls"]),
            tip="What the receiver spent on this handoff",
        ),
        Column(
            "Downstream",
            # Which handoffs led to an unpriced call is not stored, so any of them may have.
            lambda r: money(r["downstream_cost_usd"], unpriced),
            "n optional",
            "The known cost of everything that it led to, so rows overlap",
        ),
        Column("Wait", lambda r: _format_wait(r, "wait_s"), tip="From sending to receipt, summed"),
        Column("Wait, p95", lambda r: _format_wait(r, "wait_p95_s"), "n optional"),
        Column(
            "Critical path", lambda r: duration(r["critical_s"]), tip="The wait that delayed runs"
        ),
        Column("Mean payload", mean_size, "n optional", "Of the payloads whose size is known"),
        Column("Errors", errors),
        Column("Pending", lambda r: labels.problem_count(r["pending"], "warn")),
    ]
    columns, _ = sorting.sortable(context.address, columns, _TITLES, "by")
    rows, pager = sorting.paginate(context.address, handoffs)
    listing = table(
        columns,
        rows,
        lambda r: _handoff_url(context, r),
        None,
        lambda r: _is_same_route(r, selected),
    )
    note = "downstream costs may exclude unpriced calls" if unpriced else None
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
        Column("Payload", lambda r: one_line(r["preview"]), "prose"),
        Column(
            "Sent",
            lambda r: labels.timestamp(to_datetime(r["sent_ns"]), context.time.zone),
            "tight",
        ),
        Column("Waiting for", lambda r: duration(max(now - r["sent_ns"], 0) / 1e9)),
    ]
    rows = table(
        columns,
        oldest.iter_rows(named=True),
        lambda r: context.address.link_to_run(r["run_id"], r["span_id"]),
    )
    note = f"the {oldest.height} oldest of {total:,}" if oldest.height < total else None
    return card(title, rows, note=note)
