"""The Agents page: every agent's share of the cost and the time."""

from collections import defaultdict

import polars as pl

from hoptrace_analysis.formatting.humanize import count, duration, plural, share
from hoptrace_analysis.model import NO_AGENT
from hoptrace_analysis.reports import totals
from hoptrace_analysis.reports.summary.scores import scores
from hoptrace_dashboards.components import labels, sorting
from hoptrace_dashboards.components.controls import download
from hoptrace_dashboards.components.layout import (
    Column,
    Row,
    card,
    headline,
    placeholder,
    share_bar,
    table,
)
from hoptrace_dashboards.markup import Content, Node, el
from hoptrace_dashboards.pages import agent, empty, trends
from hoptrace_dashboards.state.page_context import PageContext, View

_MAX_CHARTED = 8
_SORTS = {
    "agent": "Agent",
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


def view(context: PageContext) -> View:
    overall = totals.totals(context.query, context.scope).row(0, named=True)
    if not overall["runs"]:
        return empty.no_runs(context)
    if name := context.address.get("agent"):
        return agent.view(context, name, overall)
    agents = totals.agents(context.query, context.scope).with_columns(
        per_turn=pl.col("cost_usd") / pl.col("turns").replace(0, None),
        cached=pl.col("cache_read_tokens") / pl.col("input_tokens").replace(0, None),
    )
    if agents.is_empty():
        hint = "Put @hoptrace.agent on each agent's function."
        return View("Agents", [headline("These runs have no agents."), placeholder(hint)])
    agent_count = agents.filter(pl.col("agent") != NO_AGENT).height
    note = (
        f"{plural(agent_count, 'agent')} in {plural(overall['runs'], 'run')} {context.time.phrase}"
    )
    return View(
        "Agents",
        [
            headline(_headline_text(context, agents, overall), note=note),
            el(".columns", _chart(context, agents, overall), trends.card(context)),
            _table(context, agents, overall),
        ],
    )


def _headline_text(context: PageContext, agents: pl.DataFrame, overall: Row) -> Content:
    most_expensive = agents.row(0, named=True)
    slowest = sorting.sort_descending(agents, "critical_s").row(0, named=True)
    time_share = (
        f"{share(slowest['critical_s'], overall['duration_s']) or '0%'} of the critical path."
    )
    if context.filter.agents and agents.height == 1:
        cost = labels.cost(most_expensive["cost_usd"], most_expensive["unpriced_calls"])
        return [labels.agent(context, slowest["agent"]), " cost ", cost, f", and took {time_share}"]
    if not most_expensive["cost_usd"]:
        return [labels.agent(context, slowest["agent"]), f" takes the most time, {time_share}"]
    cost_share = labels.share_of_cost(
        most_expensive["cost_usd"], overall["cost_usd"], overall["unpriced_calls"]
    )
    rank = "has the highest known cost" if overall["unpriced_calls"] else "costs the most"
    among = " of the priced agents" if agents["cost_usd"].has_nulls() else ""
    return [
        labels.agent(context, most_expensive["agent"]),
        f" {rank}{among}: ",
        labels.cost(most_expensive["cost_usd"], most_expensive["unpriced_calls"]),
        f", {cost_share}. ",
        "It also" if slowest == most_expensive else labels.agent(context, slowest["agent"]),
        f" takes the most time, {time_share}",
    ]


def _chart(context: PageContext, agents: pl.DataFrame, overall: Row) -> Node:
    total_cost, total_time = overall["cost_usd"], overall["duration_s"]
    weight = pl.max_horizontal(
        pl.col("cost_usd") / (total_cost or 1), pl.col("critical_s") / (total_time or 1)
    )
    notable = agents.filter(weight.rank("ordinal", descending=True) <= _MAX_CHARTED).filter(
        (pl.col("agent") != NO_AGENT) | (weight >= 0.005) | (pl.len() == 1)
    )

    def bar(row: Row, name: str, total: float | None) -> Node:
        return share_bar(row[name], total, labels.agent_style(context, row["agent"]))

    cost = "known cost" if overall["unpriced_calls"] else "cost"
    columns = [
        Column("", lambda r: labels.agent(context, r["agent"], False), "name"),
        Column(f"Share of the {cost}", lambda r: bar(r, "cost_usd", total_cost), "bar"),
        Column("Share of the critical path", lambda r: bar(r, "critical_s", total_time), "bar"),
    ]
    rows = table(columns, notable.iter_rows(named=True), lambda r: _agent_url(context, r))
    return card("Cost and time", rows, kind="bars")


def _agent_url(context: PageContext, row: Row) -> str:
    return context.address.link_to("agents", agent=row["agent"])


def _table(context: PageContext, agents: pl.DataFrame, overall: Row) -> Node:
    score_labels: dict[str, list[Node]] = defaultdict(list)
    for row in scores(context.query, context.scope).iter_rows(named=True):
        mean = f"The mean of {plural(row['scores'], 'score')}"
        score_labels[row["agent"]].append(labels.score(row["name"], row["mean"], mean))
    sums = {c.name: c.sum() if c.count() else None for c in agents if c.dtype.is_numeric()}
    total = (
        sums | {name: overall[name] for name in ("cost_usd", "unpriced_calls")} | {"agent": None}
    )

    def tokens(row: Row, side: str) -> Node:
        return labels.tokens(row[f"{side}_tokens"], row[f"calls_without_{side}"])

    def if_agent_has_turns(row: Row, cell: Content) -> Content:
        return cell if row["agent"] is not None and row["turns"] else None

    def agent_cell(row: Row) -> Content:
        return "Total" if row["agent"] is None else labels.agent(context, row["agent"], False)

    columns = [
        Column("Agent", agent_cell, "name"),
        Column("Cost", lambda r: labels.cost(r["cost_usd"], r["unpriced_calls"])),
        Column(
            "Per turn",
            lambda r: if_agent_has_turns(r, labels.cost(r["per_turn"], r["unpriced_calls"], False)),
            "n optional",
        ),
        Column("Turns", lambda r: count(r["turns"])),
        Column("Input", lambda r: tokens(r, "input"), tip="Tokens, including cached tokens"),
        Column("Cache hits", agent.cache_hits, tip="The share of input tokens read from the cache"),
        Column("Output", lambda r: tokens(r, "output"), tip="Tokens, including reasoning tokens"),
        Column("Self time", lambda r: duration(r["self_s"]), tip=agent.SELF_TIME_TIP),
        Column(
            "Critical path",
            lambda r: share(r["critical_s"], overall["duration_s"]),
            tip="Its share of the runs' durations. The rest is spent in handoffs.",
        ),
        Column(
            "Turn, p95", lambda r: if_agent_has_turns(r, duration(r["turn_p95_s"])), "n optional"
        ),
        Column(
            "Errors",
            lambda r: labels.problem_count(r["errors"]),
            tip="Failures that began in this agent",
        ),
    ]
    if any(score_labels):
        columns.append(
            Column(
                "Scores",
                lambda r: if_agent_has_turns(r, el(".chips", score_labels[r["agent"]][:4])),
                "text",
            )
        )
    columns, agents = sorting.sorted_table(context.address, columns, _SORTS, agents, "cost_usd")
    rows, pager = sorting.paginate(context.address, agents)
    listing = table(
        columns, rows, lambda r: _agent_url(context, r), total if agents.height > 1 else None
    )
    return card("All agents", listing, pager, tools=download(context.address, "agents.csv"))
