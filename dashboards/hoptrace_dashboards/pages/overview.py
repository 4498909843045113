"""What was spent, by whom, and on what waste."""

from collections.abc import Callable

import polars as pl

from hoptrace_analysis.formatting.humanize import count, duration, money, percent, plural, share
from hoptrace_analysis.reports.summary import overview
from hoptrace_dashboards.components import charts, labels
from hoptrace_dashboards.components.layout import (
    WASTED,
    Column,
    Row,
    answer,
    card,
    meter,
    nothing,
    table,
    tile,
)
from hoptrace_dashboards.components.payloads import gist
from hoptrace_dashboards.markup import Content, Node, el, joined
from hoptrace_dashboards.pages import doctor, empty, trends
from hoptrace_dashboards.palette import GREY
from hoptrace_dashboards.state.page_context import PageContext, View

_MOST_AGENTS = 7
_MOST_FINDINGS = 6
_SUMS = ("cost_usd", "runs")


def view(visit: PageContext) -> View:
    now = overview.headline_figures(visit.query, visit.scope).row(0, named=True)
    if not now["runs"]:
        return empty.no_runs(visit)
    earlier = visit.time.period.previous
    before = (
        overview.headline_figures(visit.query, earlier.scope).row(0, named=True)
        if earlier
        else None
    )
    before = before if before and before["runs"] else None
    # A period that began before the store did has less in it for that reason alone.
    is_whole = bool(earlier and (earlier.since_ns or 0) >= visit.store.first_ns)
    spend = overview.spend_over_time(visit.query, visit.scope, visit.steps)
    spenders = overview.spenders(spend)
    opening = answer(
        _sentence(visit, now, before if is_whole else None, spenders),
        note=_note(visit, now, before, is_whole),
        beside=doctor.notice(visit),
    )
    return View(
        "Overview",
        [
            opening,
            _tiles(visit, now, before, is_whole),
            el(".columns", _spend(visit, now, spend, spenders), _shares(visit, now, spenders)),
            el(".columns", _findings(visit, now), trends.card(visit)),
        ],
    )


def _sentence(visit: PageContext, now: Row, before: Row | None, spenders: pl.DataFrame) -> Content:
    runs, usd = f"{plural(now['runs'], 'run')} {visit.time.phrase}", now["cost_usd"]
    if usd is None:
        why = "none of their model calls has a price"
        if now["unpriced_calls"] < now["model_calls"]:
            unpriced = plural(now["unpriced_calls"], "model call")
            why = f"{unpriced} had no price, and the rest were free"
        return f"{runs}, at a cost that is unknown: {why}."
    against = ""
    if before and before["cost_usd"] and not (now["unpriced_calls"] or before["unpriced_calls"]):
        change = usd / before["cost_usd"] - 1
        how = f"{abs(change):,.0%} {'more' if change > 0 else 'less'} than"
        against = f", {how if abs(change) >= 0.005 else 'as much as in'} {visit.time.before}"
    spent: Content = [f"{runs} cost ", labels.cost(usd, now["unpriced_calls"]), against, ". "]
    if not usd or spenders.height < 2:
        return spent
    first = spenders.row(0, named=True)
    whole = "the known cost" if now["unpriced_calls"] else "it"
    return [
        spent,
        labels.agent(visit, first["agent"]),
        f" spent {share(first['cost_usd'], usd)} of {whole}.",
    ]


def _note(visit: PageContext, now: Row, before: Row | None, is_whole: bool) -> Content:
    compared = f"Compared with {visit.time.before}"
    if before is None:
        compared = "No earlier runs to compare with" if visit.time.period.previous else ""
    elif not is_whole:
        compared += ", of which the store has only a part"
    simulated = now["simulated_runs"]
    made_up = "All" if simulated == now["runs"] else count(simulated)
    return joined(
        [
            compared,
            simulated and f"{made_up} of these runs are simulated",
            _future(visit),
            "Times in UTC",
        ]
    )


def _future(visit: PageContext) -> Node | None:
    period, runs = visit.time.period, visit.store.future_runs
    if not runs or period.end_ns < period.now_ns:
        return None
    fate = ", and left out" if period.horizon_ns else ""
    return el("span.is-warn", f"{plural(runs, 'run')} dated in the future{fate}")


def _tiles(visit: PageContext, now: Row, before: Row | None, is_whole: bool) -> Node:
    def one(label: str, name: str, write: Callable[[Row], Content], **runs: str) -> Node:
        foot = None
        if before:
            is_comparable = is_whole or name not in _SUMS
            change = _change(name, before, now) if is_comparable else None
            foot = [change, el("span", "was ", write(before))]
        return tile(label, write(now), foot, visit.address.to("runs", **runs))

    def total(row: Row) -> Node:
        return labels.cost(row["cost_usd"], row["unpriced_calls"], row is now)

    def each(row: Row) -> Node:
        return labels.cost(row["run_cost_usd"], row["unpriced_calls"], False)

    return el(
        ".tiles",
        one("Total cost", "cost_usd", total, sort="dearest"),
        one("Runs", "runs", lambda r: count(r["runs"])),
        one("Cost per run", "run_cost_usd", each, sort="dearest"),
        one("Failure rate", "failure_rate", lambda r: percent(r["failure_rate"]), status="error"),
        one("Duration, p50", "p50_s", lambda r: duration(r["p50_s"]), sort="slowest"),
        one("Duration, p95", "p95_s", lambda r: duration(r["p95_s"]), sort="slowest"),
    )


def _change(name: str, earlier: Row, later: Row) -> Node | None:
    before, now = earlier[name], later[name]
    if name.endswith("_usd") and (earlier["unpriced_calls"] or later["unpriced_calls"]):
        return None
    if name == "failure_rate":
        text, is_slight = f"{abs(now - before) * 100:.1f} pt", abs(now - before) < 0.0005
    elif before:
        text, is_slight = f"{abs(now / before - 1):,.0%}", abs(now / before - 1) < 0.005
    else:
        return None
    if is_slight:
        return el("span.change", "no change")
    kind = None if name == "runs" else "is-bad" if now > before else "is-good"
    return el("span.change", "↑ " if now > before else "↓ ", text, kind=kind)


def _spend(visit: PageContext, now: Row, spend: pl.DataFrame, spenders: pl.DataFrame) -> Node:
    named = _named(spenders)["agent"].to_list()

    def series(label: str, colour: str, rows: pl.DataFrame) -> charts.Series:
        cost = pl.col("cost_usd")
        sums = rows.group_by("step").agg(pl.when(cost.sum() > 0).then(cost.sum()))
        return charts.Series(label, colour, dict(sums.iter_rows()))

    stacked = [
        series(labels.name(name), visit.palette[name], spend.filter(agent=name)) for name in named
    ]
    if others := spenders.height - len(named):
        rest = spend.filter(~pl.col("agent").is_in(named))
        stacked.append(series(plural(others, "other"), GREY, rest))
    lacking = spend.group_by("step").agg(pl.col("unpriced_calls").sum())
    notes = {step: f"Lacks {plural(n, 'unpriced call')}" for step, n in lacking.iter_rows() if n}
    chart = charts.Chart(
        stacked,
        money,
        lambda since, until: visit.address.to("runs", since=since, until=until, sort="dearest"),
        notes,
        frozenset(notes),
    )
    why = "Every model call was free" if now["model_calls"] else "No model calls"
    body = charts.bars(visit, chart) if stacked else nothing(f"{why}, so nothing was spent.")
    return card("Spend by agent", body, note=charts.per_step(visit.steps), kind="tall")


def _named(spenders: pl.DataFrame) -> pl.DataFrame:
    """A remainder of one might as well be named."""
    return spenders.head(_MOST_AGENTS + (spenders.height == _MOST_AGENTS + 1))


def _shares(visit: PageContext, now: Row, spenders: pl.DataFrame) -> Node:
    main, whole = spenders.filter("is_main"), now["cost_usd"]
    title = "Who spends"
    if main.height and spenders.height > 1:
        verb = "makes" if main.height == 1 else "make"
        part = share(float(main["cost_usd"].sum()), whole)
        cost = "known cost" if now["unpriced_calls"] else "cost"
        title = f"{main.height:,} of {plural(spenders.height, 'agent')} {verb} {part} of the {cost}"
    columns = [
        Column("Agent", lambda r: labels.agent(visit, r["agent"], False), "name"),
        Column("Cost", lambda r: labels.cost(r["cost_usd"], r["unpriced_calls"])),
        Column(
            "Share", lambda r: meter(r["cost_usd"], whole, labels.tinted(visit, r["agent"])), "bar"
        ),
    ]
    named = _named(spenders)
    rows = table(
        columns,
        named.iter_rows(named=True),
        lambda r: visit.address.to("agents", agent=r["agent"]),
        is_chosen=lambda r: r["is_main"] and spenders.height > 1,
    )
    rest = spenders.height - named.height
    more = el(
        "a.more", f"and {rest:,} more" if rest else "All agents", href=visit.address.to("agents")
    )
    return card(title, [rows, more] if named.height else nothing("Nobody."), kind="shares")


def _findings(visit: PageContext, now: Row) -> Node:
    found = overview.top_findings(visit.query, visit.scope, _MOST_FINDINGS)

    def runs(row: Row) -> Node:
        url = visit.address.to("runs", finding=row["kind"], agent=row["agent"])
        return el("a.link", count(row["runs"]), href=url, tip="List these runs")

    columns = [
        Column("Finding", lambda r: labels.finding(r["kind"], r["failed_runs"] > 0), "tight"),
        Column("Agent", lambda r: labels.agent(visit, r["agent"]), "name"),
        Column("Worst case", lambda r: gist(r["summary"], 120), "prose"),
        Column("Runs", runs),
        WASTED,
    ]
    rows = table(
        columns,
        found.iter_rows(named=True),
        lambda r: visit.address.to_run(r["run_id"], r["span_id"]),
    )
    note = "by wasted dollars" + (", which lack unpriced calls" if now["unpriced_calls"] else "")
    body = rows if found.height else nothing("No errors, no waste and no bad payloads.")
    return card("Top findings", body, note=note)
