"""The team as a graph, what passes along it, and what is stuck in it."""

from itertools import starmap

import polars as pl

from hoptrace_analysis.formatting.humanize import count, duration, money, plural, size
from hoptrace_analysis.reports import totals
from hoptrace_analysis.reports.periods import to_datetime
from hoptrace_analysis.reports.run import turn_table
from hoptrace_analysis.reports.summary import agent_details, handoff_details
from hoptrace_dashboards.components import labels as words
from hoptrace_dashboards.components import sorting
from hoptrace_dashboards.components.controls import download, toggle
from hoptrace_dashboards.components.graph import Edge, graph
from hoptrace_dashboards.components.layout import Column, Row, answer, card, nothing, table
from hoptrace_dashboards.components.payloads import gist, payload
from hoptrace_dashboards.markup import Content, Node, el, joined
from hoptrace_dashboards.pages import empty
from hoptrace_dashboards.state.page_context import PageContext, View

_MOST_EDGES, _MOST_LABELS = 40, 14
_MOST_PENDING = 10
_EXAMPLE = 1200
_ROUTE = ("sender", "receiver", "channel")
_WEIGHTS = {"cost": "cost_usd", "wait": "wait_s", "errors": "errors"}
_TITLES = {name: name.title() for name in _WEIGHTS}


def view(visit: PageContext) -> View:
    handoffs = totals.handoffs(visit.query, visit.scope)
    if handoffs.is_empty():
        if not totals.runs(visit.query, visit.scope, 1).height:
            return empty.no_runs(visit)
        hint = "Put @hoptrace.agent on each agent's function."
        return View("Handoffs", [answer("These runs have no handoffs."), nothing(hint)])
    by = visit.address.choice("by", _WEIGHTS)
    handoffs = sorting.largest_first(handoffs, _WEIGHTS[by])
    between = handoffs.filter(pl.col("channel") != "entry")
    asked = handoffs.filter(**{name: visit.address.get(name) or "" for name in _ROUTE})
    chosen = next(rows for rows in (asked, between, handoffs) if rows.height).row(0, named=True)
    pending = int(handoffs["pending"].sum())
    note: list[Content] = [
        f"{plural(int(between['count'].sum()), 'handoff')} between agents {visit.time.phrase}",
        el("span.is-warn", f"{plural(pending, 'message')} still pending") if pending else None,
    ]
    return View(
        "Handoffs",
        [
            answer(_sentence(visit, handoffs, between, by), note=joined(note)),
            el(
                ".columns.wide",
                _graph(visit, handoffs, by, chosen),
                _examples(visit, chosen, asked.height > 0),
            ),
            _table(visit, handoffs, chosen),
            _pending(visit, pending),
        ],
    )


def _sentence(
    visit: PageContext, handoffs: pl.DataFrame, between: pl.DataFrame, by: str
) -> Content:
    if between.is_empty():
        return "No agent handed anything to another."
    first = between.row(0, named=True)
    route = words.route(visit, first["sender"], first["receiver"])
    if not first[_WEIGHTS[by]]:
        absent = {"cost": "has a known cost", "wait": "had to wait", "errors": "failed"}
        return f"No handoff between agents {absent[by]}."
    if by == "errors":
        return [
            route,
            f" fails most: {count(first['errors'])} of {plural(first['count'], 'time')}.",
        ]
    if by == "wait":
        wait, critical = duration(first["wait_s"]), duration(first["critical_s"])
        return [route, f" waits longest: {wait} in all, {critical} of it on the critical path."]
    bill, unpriced = handoffs.select("cost_usd", "unpriced_calls").sum().row(0)
    part = words.of_the_bill(first["cost_usd"], bill, unpriced)
    cost = words.cost(first["cost_usd"], first["unpriced_calls"])
    return [route, " is the dearest handoff between agents: ", cost, f", {part}."]


def _url(visit: PageContext, row: Row) -> str:
    return visit.address.but(**{name: row[name] for name in _ROUTE})


def _is_same(row: Row, other: Row) -> bool:
    return all(row[name] == other[name] for name in _ROUTE)


def _wait(row: Row, name: str) -> str:
    """What nobody received has no wait."""
    return "" if row["wait_p95_s"] is None else duration(row[name])


def _graph(visit: PageContext, handoffs: pl.DataFrame, by: str, chosen: Row) -> Node:
    def edge(place: int, row: Row) -> Edge:
        labels = {
            "cost": money(row["cost_usd"], row["unpriced_calls"]),
            "wait": _wait(row, "wait_s"),
            "errors": count(row["errors"]),
        }
        tip: Content = [
            el(".title", words.route(visit, row["sender"], row["receiver"])),
            el(".faint", f"{row['channel']}, {plural(row['count'], 'time')}"),
            [
                el(".pair", el("span", name.title()), el("b", text))
                for name, text in labels.items()
                if text
            ],
        ]
        route = row["sender"], row["receiver"], row["channel"]
        weight = row[_WEIGHTS[by]] or 0
        return Edge(
            *route,
            weight,
            labels[by] if labels[by] and place < _MOST_LABELS else None,
            _url(visit, row),
            tip,
            _is_same(row, chosen),
        )

    edges = list(starmap(edge, enumerate(handoffs.head(_MOST_EDGES).iter_rows(named=True))))
    note = "dashed: shared state, or inferred order"
    if len(edges) < handoffs.height:
        note = f"the {len(edges)} heaviest of {handoffs.height:,} handoffs"
    weights = toggle(visit.address, "by", _TITLES, "Weight")
    return card("The team", graph(visit, edges, by), note=note, tools=weights, kind="team")


def _examples(visit: PageContext, chosen: Row, is_asked: bool) -> Node:
    route = chosen["sender"], chosen["receiver"], chosen["channel"]

    def example(row: Row) -> Node:
        facts = [
            words.when(to_datetime(row["sent_ns"])),
            row["payload_bytes"] and size(row["payload_bytes"]),
            row["wait_ns"] and f"waited {duration(row['wait_ns'] / 1e9)}",
        ]
        url = visit.address.to_run(row["run_id"], row["span_id"])
        is_expired = row["payload"] is None and turn_table.has_expired(
            visit.query, agent_details.scope_of_runs(pl.DataFrame([row]))
        )
        title = el("a.link", f"The {row['why']}", href=url)
        return el(
            ".item",
            el(".about", title, el("span.faint", joined(facts))),
            payload(row["payload"], _EXAMPLE, is_expired),
        )

    found = handoff_details.examples(visit.query, visit.scope, route)
    return card(
        "Example payloads",
        el("p.which", words.handoff(visit, chosen, True)),
        el(".items", map(example, found.iter_rows(named=True))),
        kind="examples reveal" if is_asked else "examples",
    )


def _table(visit: PageContext, handoffs: pl.DataFrame, chosen: Row) -> Node:
    means = visit.when_ready(agent_details.mean_payloads) or {}
    unpriced = int(handoffs["unpriced_calls"].sum())

    def mean_size(row: Row) -> str:
        mean = means.get(tuple(row[name] for name in _ROUTE))
        return "" if mean is None else size(mean)

    columns = [
        Column("Handoff", lambda r: words.route(visit, r["sender"], r["receiver"]), "name"),
        Column("Channel", lambda r: words.channel(r["channel"]), "tight"),
        Column("Count", lambda r: count(r["count"])),
        Column(
            "Cost",
            lambda r: words.cost(r["cost_usd"], r["unpriced_calls"]),
            tip="What the receiver spent on it",
        ),
        Column(
            "Downstream",
            # Which handoffs led to an unpriced call is not stored, so any of them may have.
            lambda r: money(r["downstream_cost_usd"], unpriced),
            "n spare",
            "The known cost of all that it led to, so rows overlap",
        ),
        Column("Wait", lambda r: _wait(r, "wait_s"), tip="From sending to receipt, summed"),
        Column("Wait, p95", lambda r: _wait(r, "wait_p95_s"), "n spare"),
        Column(
            "Critical path", lambda r: duration(r["critical_s"]), tip="The wait that held runs up"
        ),
        Column("Mean payload", mean_size, "n spare", "Of those whose size is known"),
        Column("Errors", lambda r: words.alarm(r["errors"])),
        Column("Pending", lambda r: words.alarm(r["pending"], "warn")),
    ]
    columns, _ = sorting.sortable(visit.address, columns, _TITLES, "by")
    rows, pager = sorting.paged(visit.address, handoffs)
    listing = table(columns, rows, lambda r: _url(visit, r), None, lambda r: _is_same(r, chosen))
    note = "downstream costs may lack unpriced calls" if unpriced else None
    return card(
        "All handoffs", listing, pager, note=note, tools=download(visit.address, "handoffs.csv")
    )


def _pending(visit: PageContext, total: int) -> Node:
    title = "Messages still pending"
    if not total:
        return card(title, nothing("None is waiting for its receiver."))
    oldest = handoff_details.pending(visit.query, visit.scope, _MOST_PENDING)
    now = visit.time.period.now_ns
    columns = [
        Column("Message", lambda r: words.route(visit, r["sender"], r["receiver"]), "name"),
        Column("Says", lambda r: gist(r["preview"]), "prose"),
        Column("Sent", lambda r: words.when(to_datetime(r["sent_ns"])), "tight"),
        Column("Waiting for", lambda r: duration(max(now - r["sent_ns"], 0) / 1e9)),
    ]
    rows = table(
        columns,
        oldest.iter_rows(named=True),
        lambda r: visit.address.to_run(r["run_id"], r["span_id"]),
    )
    note = f"the {oldest.height} oldest of {total:,}" if oldest.height < total else None
    return card(title, rows, note=note)
