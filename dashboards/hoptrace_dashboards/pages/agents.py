"""Every agent's share of the money and the time."""

from collections import defaultdict

import polars as pl

from hoptrace_analysis.formatting.humanize import count, duration, plural, share
from hoptrace_analysis.model import NO_AGENT
from hoptrace_analysis.reports import totals as books
from hoptrace_analysis.reports.summary import agent_details
from hoptrace_analysis.reports.summary.scores import scores
from hoptrace_dashboards.components import labels, sorting
from hoptrace_dashboards.components.controls import download
from hoptrace_dashboards.components.layout import Column, Row, answer, card, meter, nothing, table
from hoptrace_dashboards.markup import Content, Node, el
from hoptrace_dashboards.pages import agent, empty, trends
from hoptrace_dashboards.state.page_context import PageContext, View

_CHARTED = 8
_SORTS = {
    "cost_usd": "Cost",
    "per_turn": "Per turn",
    "turns": "Turns",
    "input_tokens": "Input",
    "cached": "Cache hits",
    "output_tokens": "Output",
    "self_s": "Self time",
    "critical_s": "Critical path",
    "turn_p95_s": "Turn, p95",
    "errors": "Errors",
}


def view(visit: PageContext) -> View:
    totals = books.totals(visit.query, visit.scope).row(0, named=True)
    if not totals["runs"]:
        return empty.no_runs(visit)
    if name := visit.address.get("agent"):
        return agent.view(visit, name, totals)
    agents = books.agents(visit.query, visit.scope).with_columns(
        per_turn=pl.col("cost_usd") / pl.col("turns").replace(0, None),
        cached=pl.col("cache_read_tokens") / pl.col("input_tokens").replace(0, None),
    )
    if agents.is_empty():
        hint = "Put @hoptrace.agent on each agent's function."
        return View("Agents", [answer("These runs have no agents."), nothing(hint)])
    named = agents.filter(pl.col("agent") != NO_AGENT).height
    note = f"{plural(named, 'agent')} in {plural(totals['runs'], 'run')} {visit.time.phrase}"
    return View(
        "Agents",
        [
            answer(_sentence(visit, agents, totals), note=note),
            el(".columns", _chart(visit, agents, totals), trends.card(visit)),
            _table(visit, agents, totals),
        ],
    )


def _sentence(visit: PageContext, agents: pl.DataFrame, totals: Row) -> Content:
    dearest = agents.row(0, named=True)
    slowest = sorting.largest_first(agents, "critical_s").row(0, named=True)
    time = f"{share(slowest['critical_s'], totals['duration_s']) or '0%'} of the critical path."
    if not dearest["cost_usd"]:
        return [labels.agent(visit, slowest["agent"]), f" takes the most time, {time}"]
    part = labels.of_the_bill(dearest["cost_usd"], totals["cost_usd"], totals["unpriced_calls"])
    rank = "has the highest known cost" if totals["unpriced_calls"] else "costs the most"
    among = " of the priced agents" if agents["cost_usd"].has_nulls() else ""
    return [
        labels.agent(visit, dearest["agent"]),
        f" {rank}{among}: ",
        labels.cost(dearest["cost_usd"], dearest["unpriced_calls"]),
        f", {part}. ",
        "It also" if slowest == dearest else labels.agent(visit, slowest["agent"]),
        f" takes the most time, {time}",
    ]


def _chart(visit: PageContext, agents: pl.DataFrame, totals: Row) -> Node:
    whole, time = totals["cost_usd"], totals["duration_s"]
    weight = pl.max_horizontal(
        pl.col("cost_usd") / (whole or 1), pl.col("critical_s") / (time or 1)
    )
    notable = agents.filter(weight.rank("ordinal", descending=True) <= _CHARTED).filter(
        (pl.col("agent") != NO_AGENT) | (weight >= 0.005) | (pl.len() == 1)
    )

    def bar(row: Row, name: str, of: float | None) -> Node:
        return meter(row[name], of, labels.tinted(visit, row["agent"]))

    cost = "known cost" if totals["unpriced_calls"] else "cost"
    columns = [
        Column("", lambda r: labels.agent(visit, r["agent"], False), "name"),
        Column(f"Share of the {cost}", lambda r: bar(r, "cost_usd", whole), "bar"),
        Column("Share of the critical path", lambda r: bar(r, "critical_s", time), "bar"),
    ]
    rows = table(columns, notable.iter_rows(named=True), lambda r: _url(visit, r))
    return card("Money and time", rows, kind="bars")


def _url(visit: PageContext, row: Row) -> str:
    return visit.address.to("agents", agent=row["agent"])


def _table(visit: PageContext, agents: pl.DataFrame, totals: Row) -> Node:
    scored: dict[str, list[Node]] = defaultdict(list)
    for row in scores(visit.query, visit.scope).iter_rows(named=True):
        mean = f"The mean of {plural(row['scores'], 'score')}"
        scored[row["agent"]].append(labels.score(row["name"], row["mean"], mean))
    sums = {c.name: c.sum() if c.count() else None for c in agents if c.dtype.is_numeric()}
    total = sums | {name: totals[name] for name in ("cost_usd", "unpriced_calls")} | {"agent": None}

    uncounted = visit.when_ready(agent_details.calls_without_usage) or {}

    def tokens(row: Row, name: str) -> Node:
        is_total = row["agent"] is None
        lacks = sum(uncounted.values()) if is_total else uncounted.get(row["agent"], 0)
        return labels.tokens(row[name], lacks)

    def own(row: Row, cell: Content) -> Content:
        return cell if row["agent"] is not None and row["turns"] else None

    def who(row: Row) -> Content:
        return "Total" if row["agent"] is None else labels.agent(visit, row["agent"], False)

    columns = [
        Column("Agent", who, "name"),
        Column("Cost", lambda r: labels.cost(r["cost_usd"], r["unpriced_calls"])),
        Column(
            "Per turn",
            lambda r: own(r, labels.cost(r["per_turn"], r["unpriced_calls"], False)),
            "n spare",
        ),
        Column("Turns", lambda r: count(r["turns"])),
        Column("Input", lambda r: tokens(r, "input_tokens"), tip="Tokens, with cached ones"),
        Column("Cache hits", agent.cache_hits, tip="The share of input tokens read from the cache"),
        Column("Output", lambda r: tokens(r, "output_tokens"), tip="Tokens, with reasoning"),
        Column("Self time", lambda r: duration(r["self_s"]), tip=agent.SELF_TIME),
        Column(
            "Critical path",
            lambda r: share(r["critical_s"], totals["duration_s"]),
            tip="Its share of the runs' durations. The rest is spent in handoffs.",
        ),
        Column("Turn, p95", lambda r: own(r, duration(r["turn_p95_s"])), "n spare"),
        Column("Errors", lambda r: labels.alarm(r["errors"]), tip="Failures that began in it"),
    ]
    if any(scored):
        columns.append(
            Column("Scores", lambda r: own(r, el(".chips", scored[r["agent"]][:4])), "text")
        )
    columns, order = sorting.sortable(visit.address, columns, _SORTS)
    rows, pager = sorting.paged(visit.address, sorting.largest_first(agents, order))
    listing = table(columns, rows, lambda r: _url(visit, r), total if agents.height > 1 else None)
    return card("All agents", listing, pager, tools=download(visit.address, "agents.csv"))
