"""The Agents page for one agent: its trends, its worst runs, and its models and tools."""

from collections.abc import Mapping
from typing import cast

import polars as pl

from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.findings.scores import format_score
from hoptrace_analysis.formatting.humanize import (
    cached_share,
    count,
    duration,
    money,
    plural,
    share,
)
from hoptrace_analysis.reports import Query, totals
from hoptrace_analysis.reports.scope import Scope
from hoptrace_analysis.reports.summary import agent_details
from hoptrace_dashboards.components import charts, labels
from hoptrace_dashboards.components.controls import toggle
from hoptrace_dashboards.components.layout import (
    WASTED_COLUMN,
    Column,
    Row,
    card,
    headline,
    placeholder,
    table,
    tile,
)
from hoptrace_dashboards.components.payloads import one_line
from hoptrace_dashboards.components.run_summary import question
from hoptrace_dashboards.markup import Content, Node, el, join_parts
from hoptrace_dashboards.palette import GREY
from hoptrace_dashboards.state.page_context import PageContext, View

SELF_TIME_TIP = "The agent's time, excluding the agents that it called and its waits for messages"
_MAX_WORST_RUNS = 8
_MAX_CALL_ROWS = 12
_MAX_SCORES = 3
_ORDERS = {"worst": "Worst", "cost": "Most expensive", "slowest": "Slowest"}


def view(context: PageContext, name: str, overall: Row) -> View:
    rows = totals.agents(context.query, agent_details.narrow_to_agent(context.scope, name))
    if rows.is_empty():
        raise HoptraceError(
            f"no agent named {labels.truncate_name(name)!r} ran {context.time.phrase}; "
            f"choose a longer time range{', or remove a filter' if context.filter else ''}"
        )
    figures = rows.row(0, named=True)
    runs_link = el(
        "a.button", "Runs with this agent", href=context.address.link_to("runs", agent=name)
    )
    back_link = el("a.button", "All agents", href=context.address.link_to("agents"))
    return View(
        labels.truncate_name(name),
        [
            headline(_headline_text(context, figures, overall), beside=[back_link, runs_link]),
            _tiles(figures, overall),
            el(".columns.even", _trend_cards(context, name)),
            _worst_runs(context, name),
            _calls_cards(context, name),
        ],
    )


def cache_hits(row: Row) -> str:
    return cached_share(row["cache_read_tokens"], row["input_tokens"])


def _headline_text(context: PageContext, figures: Row, overall: Row) -> Content:
    label = labels.agent(context, figures["agent"], False)
    if figures["cost_usd"] is None:
        return [
            label,
            f" took {plural(figures['turns'], 'turn')} {context.time.phrase}, at an unknown cost.",
        ]
    cost_share = labels.share_of_cost(
        figures["cost_usd"], overall["cost_usd"], overall["unpriced_calls"]
    )
    cost = labels.cost(figures["cost_usd"], figures["unpriced_calls"])
    return [label, " cost ", cost, f" {context.time.phrase}, {cost_share}."]


def _tiles(figures: Row, overall: Row) -> Node:
    turns, usd, unpriced = figures["turns"], figures["cost_usd"], figures["unpriced_calls"]
    per_turn: Content = (
        [labels.cost(usd and usd / turns, unpriced, False), " a turn"] if turns else None
    )
    percentiles = f"p50 {duration(figures['turn_p50_s'])}, p95 {duration(figures['turn_p95_s'])}"
    model_calls = el("span", plural(figures["model_calls"], "model call"))
    self_time_per_turn = f"{duration(figures['self_s'] / turns)} a turn" if turns else None
    critical = share(figures["critical_s"], overall["duration_s"]) or "0%"
    return el(
        ".tiles",
        tile("Cost", labels.cost(usd, unpriced), el("span", per_turn)),
        tile("Turns", count(turns), [model_calls, el("span", percentiles) if turns else None]),
        tile(
            "Input tokens",
            labels.tokens(figures["input_tokens"], figures["calls_without_input"]),
            el(
                "span",
                f"{cache_hits(figures) or '0%'} cache hits · ",
                labels.tokens(figures["output_tokens"], figures["calls_without_output"]),
                " out",
            ),
        ),
        tile("Self time", duration(figures["self_s"]), self_time_per_turn),
        tile("Critical path", critical, duration(figures["critical_s"])),
        tile("Errors", count(figures["errors"]), plural(figures["failed_turns"], "failed turn")),
    )


def _trend_cards(context: PageContext, name: str) -> list[Node]:
    period_start = context.time.period.since_ns
    context = context.with_previous_period()
    buckets, colour = context.buckets, context.palette[name]
    over_time = agent_details.turns_over_time(context.query, context.scope, name, buckets)
    notes = {
        bucket: plural(turns, "turn") for bucket, turns in over_time.select("step", "turns").rows()
    }
    unpriced_buckets = frozenset(over_time.filter(pl.col("unpriced_calls") > 0)["step"])

    def url(since: str, until: str) -> str:
        return context.address.link_to("runs", since=since, until=until, agent=name)

    def mean(column: str) -> Mapping[int, float | None]:
        return dict(over_time.select("step", pl.col(column) / pl.col("turns")).iter_rows())

    def line_card(
        title: str, column: str, format_value: charts.Formatter, partial_buckets: frozenset[int]
    ) -> Node:
        bucket_notes = {
            bucket: f"{text}, with unpriced calls" if bucket in partial_buckets else text
            for bucket, text in notes.items()
        }
        chart = charts.Chart(
            [charts.Series(title, colour, mean(column))], format_value, url, bucket_notes
        )
        note = "excludes unpriced calls" if partial_buckets else None
        return card(title, charts.line_chart(context, chart, period_start), note=note, kind="short")

    cards = [
        line_card("Cost per turn", "cost_usd", money, unpriced_buckets),
        line_card("Self time per turn", "self_s", duration, frozenset()),
    ]
    scores = agent_details.scores_over_time(context.query, context.scope, name, buckets)
    groups = scores.partition_by("name")[:_MAX_SCORES]
    series = [
        charts.Series(
            labels.truncate_name(rows["name"][0]),
            series_colour,
            dict(rows.select("step", "mean").rows()),
        )
        for rows, series_colour in zip(groups, (colour, GREY, "var(--text)"), strict=False)
    ]
    if series:
        chart = charts.Chart(series, lambda value: format_score(value, ",.2f"), url)
        legend = charts.legend((line.label, line.colour) for line in series)
        return [
            *cards,
            card(
                "Scores",
                charts.line_chart(context, chart, period_start),
                tools=legend,
                kind="short",
            ),
        ]
    return cards


def _worst_runs(context: PageContext, name: str) -> Node:
    order = cast(agent_details.RunOrder, context.address.choice("runs", _ORDERS))
    runs = agent_details.worst_runs(context.query, context.scope, name, order, _MAX_WORST_RUNS)

    def problems(row: Row) -> Content:
        score = row["score"] and labels.score(row["score"], row["lowest"])
        finding = row["kind"] and labels.finding(row["kind"], row["is_fatal"])
        return join_parts([score, finding, one_line(row["summary"], 110)], " ")

    columns = [
        Column("Run", lambda r: [labels.breakable_name(r["name"]), question(r)], "name"),
        Column("Status", lambda r: labels.status(r["status"]), "tight"),
        Column(
            "Started",
            lambda r: labels.timestamp(r["started_at"], context.time.zone),
            "tight optional",
        ),
        Column("Agent's cost", lambda r: labels.cost(r["own_usd"], r["own_unpriced_calls"])),
        WASTED_COLUMN,
        Column("Problems", problems, "prose"),
        Column("Self time", lambda r: duration(r["self_s"]), tip=SELF_TIME_TIP),
    ]
    return card(
        "Worst runs",
        table(
            columns, runs.iter_rows(named=True), lambda r: context.address.link_to_run(r["run_id"])
        ),
        note="by failures, then low scores, waste and cost" if order == "worst" else None,
        tools=toggle(context.address, "runs", _ORDERS, "Order"),
        kind="worst",
    )


def _calls_cards(context: PageContext, name: str) -> Node:
    def agent_calls(query: Query, scope: Scope) -> pl.DataFrame:
        return agent_details.calls(query, scope, name)

    calls = context.background_report(agent_calls, name)
    if calls is None:
        return card("Models and tools", placeholder("Adding up the calls…"))
    return el(".columns.even", _models_card(calls), _tools_card(calls))


def _models_card(calls: pl.DataFrame) -> Node:
    columns = [
        Column("Model", lambda r: labels.breakable_name(r["name"]), "name"),
        Column("Calls", lambda r: count(r["calls"])),
        Column("Cost", lambda r: labels.cost(r["cost_usd"], r["unpriced_calls"])),
        Column("Input", lambda r: labels.tokens(r["input_tokens"], r["calls_without_input"])),
        Column("Output", lambda r: labels.tokens(r["output_tokens"], r["calls_without_output"])),
        Column("Mean time", lambda r: duration(r["mean_s"])),
    ]
    return _calls_card("Models", columns, calls.filter(kind="model"))


def _tools_card(calls: pl.DataFrame) -> Node:
    columns = [
        Column("Tool", lambda r: labels.breakable_name(r["name"]), "name"),
        Column("Calls", lambda r: count(r["calls"])),
        Column("Cost", lambda r: money(r["cost_usd"]) if r["cost_usd"] else ""),
        Column("Errors", lambda r: labels.problem_count(r["errors"])),
        Column("Mean time", lambda r: duration(r["mean_s"])),
    ]
    return _calls_card("Tools", columns, calls.filter(kind="tool"))


def _calls_card(title: str, columns: list[Column], rows: pl.DataFrame) -> Node:
    shown = rows.head(_MAX_CALL_ROWS)
    note = f"{shown.height} of {rows.height:,}" if shown.height < rows.height else None
    body = table(columns, shown.iter_rows(named=True)) if rows.height else placeholder("No calls.")
    return card(title, body, note=note)
