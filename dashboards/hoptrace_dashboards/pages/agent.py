"""One agent: its trend, its models and tools, and its worst runs."""

from collections.abc import Mapping
from typing import cast

import polars as pl

from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.formatting.humanize import count, duration, money, plural, share
from hoptrace_analysis.reports import totals as books
from hoptrace_analysis.reports.summary import agent_details
from hoptrace_dashboards.components import charts, labels
from hoptrace_dashboards.components.controls import toggle
from hoptrace_dashboards.components.layout import (
    WASTED,
    Column,
    Row,
    answer,
    card,
    nothing,
    table,
    tile,
)
from hoptrace_dashboards.components.payloads import gist
from hoptrace_dashboards.markup import Content, Node, el, joined
from hoptrace_dashboards.palette import GREY
from hoptrace_dashboards.state.page_context import PageContext, View

SELF_TIME = "Its own time, less the agents that it called and its waits for messages"
_WORST_RUNS = 8
_MOST_CALLED = 12
_MOST_SCORES = 3
_ORDERS = {"worst": "Worst", "dearest": "Dearest", "slowest": "Slowest"}


def view(visit: PageContext, name: str, totals: Row) -> View:
    found = books.agents(visit.query, agent_details.of_agent(visit.scope, name))
    if found.is_empty():
        raise HoptraceError(
            f"no agent named {labels.name(name)!r} ran {visit.time.phrase}; choose a longer time"
        )
    own = found.row(0, named=True)
    calls = agent_details.calls(visit.query, visit.scope, name)
    ways = el("a.button", "All its runs", href=visit.address.to("runs", agent=name))
    back = el("a.button", "All agents", href=visit.address.to("agents"))
    return View(
        labels.name(name),
        [
            answer(_sentence(visit, own, totals), beside=[back, ways]),
            _tiles(own, totals, int(calls["without_usage"].sum())),
            el(".columns.even", _trend(visit, name)),
            _worst_runs(visit, name),
            el(".columns.even", _models(calls), _tools(calls)),
        ],
    )


def cache_hits(row: Row) -> str:
    cached = row["cache_read_tokens"]
    if cached is None:
        return count(None)
    return share(cached, row["input_tokens"]) or ("0%" if row["input_tokens"] else "")


def _sentence(visit: PageContext, own: Row, totals: Row) -> Content:
    who = labels.agent(visit, own["agent"], False)
    if own["cost_usd"] is None:
        return [
            who,
            f" took {plural(own['turns'], 'turn')} {visit.time.phrase}, at an unknown cost.",
        ]
    part = labels.of_the_bill(own["cost_usd"], totals["cost_usd"], totals["unpriced_calls"])
    cost = labels.cost(own["cost_usd"], own["unpriced_calls"])
    return [who, " cost ", cost, f" {visit.time.phrase}, {part}."]


def _tiles(own: Row, totals: Row, without_usage: int) -> Node:
    turns, usd, unpriced = own["turns"], own["cost_usd"], own["unpriced_calls"]
    per_turn: Content = (
        [labels.cost(usd and usd / turns, unpriced, False), " a turn"] if turns else None
    )
    times = f"p50 {duration(own['turn_p50_s'])}, p95 {duration(own['turn_p95_s'])}"
    made = el("span", plural(own["model_calls"], "model call"))
    own_time = f"{duration(own['self_s'] / turns)} a turn" if turns else None
    critical = share(own["critical_s"], totals["duration_s"]) or "0%"
    return el(
        ".tiles",
        tile("Cost", labels.cost(usd, unpriced), el("span", per_turn)),
        tile("Turns", count(turns), [made, el("span", times) if turns else None]),
        tile(
            "Input tokens",
            labels.tokens(own["input_tokens"], without_usage),
            el(
                "span",
                f"{cache_hits(own) or '0%'} cache hits · ",
                labels.tokens(own["output_tokens"], without_usage),
                " out",
            ),
        ),
        tile("Self time", duration(own["self_s"]), own_time),
        tile("Critical path", critical, duration(own["critical_s"])),
        tile("Errors", count(own["errors"]), plural(own["failed_turns"], "failed turn")),
    )


def _trend(visit: PageContext, name: str) -> list[Node]:
    shown_from = visit.time.period.since_ns
    visit = visit.with_period_before()
    steps, colour = visit.steps, visit.palette[name]
    course = agent_details.turns_over_time(visit.query, visit.scope, name, steps)
    notes = {step: plural(turns, "turn") for step, turns in course.select("step", "turns").rows()}
    lacking = frozenset(course.filter(pl.col("unpriced_calls") > 0)["step"])

    def url(since: str, until: str) -> str:
        return visit.address.to("runs", since=since, until=until, agent=name)

    def mean(column: str) -> Mapping[int, float | None]:
        return dict(course.select("step", pl.col(column) / pl.col("turns")).iter_rows())

    def line(title: str, column: str, write: charts.Write, lacks: frozenset[int]) -> Node:
        told = {
            n: f"{text}, with unpriced calls" if n in lacks else text for n, text in notes.items()
        }
        chart = charts.Chart([charts.Series(title, colour, mean(column))], write, url, told)
        note = "lacks unpriced calls" if lacks else None
        return card(title, charts.lines(visit, chart, shown_from), note=note, kind="short")

    cards = [
        line("Cost per turn", "cost_usd", money, lacking),
        line("Self time per turn", "self_s", duration, frozenset()),
    ]
    scored = agent_details.scores_over_time(visit.query, visit.scope, name, steps)
    groups = scored.partition_by("name")[:_MOST_SCORES]
    series = [
        charts.Series(labels.name(rows["name"][0]), tint, dict(rows.select("step", "mean").rows()))
        for rows, tint in zip(groups, (colour, GREY, "var(--ink)"), strict=False)
    ]
    if series:
        chart = charts.Chart(series, lambda value: f"{value:,.2f}", url)
        key = charts.legend((each.label, each.colour) for each in series)
        return [
            *cards,
            card("Scores", charts.lines(visit, chart, shown_from), tools=key, kind="short"),
        ]
    return cards


def _worst_runs(visit: PageContext, name: str) -> Node:
    order = cast(agent_details.RunOrder, visit.address.choice("runs", _ORDERS))
    runs = agent_details.worst_runs(visit.query, visit.scope, name, order, _WORST_RUNS)

    def why(row: Row) -> Content:
        score = row["score"] and labels.score(row["score"], row["lowest"])
        finding = row["kind"] and labels.finding(row["kind"], row["is_fatal"])
        return joined([score, finding, gist(row["summary"], 110)], " ")

    columns = [
        Column("Run", lambda r: labels.name(r["name"]), "name"),
        Column("Status", lambda r: labels.status(r["status"]), "tight"),
        Column("Began", lambda r: labels.when(r["started_at"]), "tight spare"),
        Column("Against it", why, "prose"),
        WASTED,
        Column("Its cost", lambda r: labels.cost(r["own_usd"], r["own_unpriced_calls"])),
        Column("Its time", lambda r: duration(r["self_s"]), tip=SELF_TIME),
    ]
    return card(
        "Its worst runs",
        table(columns, runs.iter_rows(named=True), lambda r: visit.address.to_run(r["run_id"])),
        note="those it failed, then by low scores, waste and cost" if order == "worst" else None,
        tools=toggle(visit.address, "runs", _ORDERS, "Order"),
        kind="worst",
    )


def _models(calls: pl.DataFrame) -> Node:
    columns = [
        Column("Model", lambda r: labels.name(r["name"]), "name"),
        Column("Calls", lambda r: count(r["calls"])),
        Column("Input", lambda r: labels.tokens(r["input_tokens"], r["without_usage"])),
        Column("Output", lambda r: labels.tokens(r["output_tokens"], r["without_usage"])),
        Column("Mean time", lambda r: duration(r["mean_s"])),
        Column("Cost", lambda r: labels.cost(r["cost_usd"], r["unpriced_calls"])),
    ]
    return _called("Models", columns, calls.filter(kind="model"))


def _tools(calls: pl.DataFrame) -> Node:
    columns = [
        Column("Tool", lambda r: labels.name(r["name"]), "name"),
        Column("Calls", lambda r: count(r["calls"])),
        Column("Errors", lambda r: labels.alarm(r["errors"])),
        Column("Mean time", lambda r: duration(r["mean_s"])),
        Column("Cost", lambda r: money(r["cost_usd"]) if r["cost_usd"] else ""),
    ]
    return _called("Tools", columns, calls.filter(kind="tool"))


def _called(title: str, columns: list[Column], rows: pl.DataFrame) -> Node:
    shown = rows.head(_MOST_CALLED)
    note = f"{shown.height} of {rows.height:,}" if shown.height < rows.height else None
    body = (
        table(columns, shown.iter_rows(named=True)) if rows.height else nothing("It called none.")
    )
    return card(title, body, note=note)
