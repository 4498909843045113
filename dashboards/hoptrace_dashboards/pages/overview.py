"""The Overview page: the total cost, the agents that spent it, and the most harmful problems."""

from collections.abc import Callable

import polars as pl

from hoptrace_analysis.formatting.humanize import count, duration, money, percent, plural, share
from hoptrace_analysis.reports.compare import bill_text
from hoptrace_analysis.reports.compare.cohorts import MAX_UNCOVERED, cohorts_from_periods
from hoptrace_analysis.reports.compare.trends import bill_of
from hoptrace_analysis.reports.scope import Scope
from hoptrace_analysis.reports.summary import overview
from hoptrace_dashboards.components import charts, labels
from hoptrace_dashboards.components.layout import (
    Column,
    Row,
    card,
    headline,
    placeholder,
    share_bar,
    table,
    tile,
)
from hoptrace_dashboards.components.problem_list import top_problems_card
from hoptrace_dashboards.markup import Content, Node, el, join_parts
from hoptrace_dashboards.pages import doctor, empty, trends
from hoptrace_dashboards.palette import OTHERS
from hoptrace_dashboards.state.page_context import PageContext, View

_MAX_AGENTS = 7
_SUMMED_FIGURES = ("cost_usd", "runs")


def view(context: PageContext) -> View:
    current = _figures_for(context, context.scope)
    if current is None:
        return empty.no_runs(context)
    previous_period = context.time.period.previous
    previous = _figures_for(context, context.scope_of(previous_period)) if previous_period else None
    # If the previous period began before the store's first run, its totals are not comparable.
    is_previous_complete = bool(
        previous_period and (previous_period.since_ns or 0) >= context.store.first_ns
    )
    spend = overview.spend_over_time(context.query, context.scope, context.buckets)
    spenders = overview.cost_by_agent(spend)
    context = context.with_distinct_colours(_top_spenders(spenders)["agent"])
    heading = headline(
        _headline_text(context, current, previous if is_previous_complete else None),
        (_mover_text(context) if current["cost_usd"] is not None else None)
        or _largest_text(context, current, spenders),
        note=_headline_note(context, current, previous, is_previous_complete),
        beside=doctor.notice(context),
    )
    return View(
        "Overview",
        [
            heading,
            _tiles(context, current, previous, is_previous_complete),
            el(
                ".columns",
                _spend_chart(context, current, spend, spenders),
                _shares_card(context, current, spenders),
            ),
            el(".columns", top_problems_card(context), trends.card(context)),
        ],
    )


def _figures_for(context: PageContext, scope: Scope) -> Row | None:
    """The headline figures of the runs in a scope, or None if there are no runs."""
    figures = overview.headline_figures(context.query, scope).row(0, named=True)
    return figures if figures["runs"] else None


def _headline_text(context: PageContext, current: Row, previous: Row | None) -> Content:
    runs, usd = f"{plural(current['runs'], 'run')} {context.time.phrase}", current["cost_usd"]
    if usd is None:
        reason = "none of their model calls has a price"
        if current["unpriced_calls"] < current["model_calls"]:
            unpriced = plural(current["unpriced_calls"], "model call")
            reason = f"{unpriced} had no price, and the rest were free"
        return f"{runs}, at a cost that is unknown: {reason}."
    comparison = ""
    if (
        previous
        and previous["cost_usd"]
        and not (current["unpriced_calls"] or previous["unpriced_calls"])
    ):
        change = usd / previous["cost_usd"] - 1
        difference = f"{abs(change):,.0%} {'more' if change > 0 else 'less'} than"
        if abs(change) < 0.005:
            difference = "as much as in"
        comparison = f", {difference} {context.time.previous_phrase}"
    return [f"{runs} cost ", labels.cost(usd, current["unpriced_calls"]), comparison, ". "]


def _mover_text(context: PageContext) -> Content:
    """Name the agent whose cost changed most, if the store covers enough of the previous period."""
    period, previous = context.time.period, context.time.period.previous
    if previous is None or previous.since_ns is None or period.since_ns is None:
        return None
    start, middle = previous.since_ns, previous.end_ns
    if context.store.first_ns - start > MAX_UNCOVERED * (middle - start):
        return None
    end = period.horizon_ns or period.until_ns or max(period.now_ns, context.store.last_ns + 1)
    periods = cohorts_from_periods((start, middle), (period.since_ns, end)).filtered(context.filter)
    movers = bill_text.movers(bill := bill_of(context.query, periods))
    if not movers:
        return None
    mover = movers[0]
    url = trends.mover_url(context, bill, periods.pinned, mover["agent"])
    change = el("a.link", bill_text.amount(mover), href=url, tip="See why the bill moved")
    name = labels.agent(context, mover["agent"])
    return [name, " moved most: ", change, f", through {bill_text.causes(mover)}."]


def _largest_text(context: PageContext, current: Row, spenders: pl.DataFrame) -> Content:
    usd = current["cost_usd"]
    if not usd or spenders.height < 2:
        return None
    first = spenders.row(0, named=True)
    total_text = "the known cost" if current["unpriced_calls"] else "it"
    return [
        labels.agent(context, first["agent"]),
        f" spent {share(first['cost_usd'], usd)} of {total_text}.",
    ]


def _headline_note(
    context: PageContext, current: Row, previous: Row | None, is_previous_complete: bool
) -> Content:
    compared = f"Compared with {context.time.previous_phrase}"
    if previous is None:
        compared = "No earlier runs to compare with" if context.time.period.previous else ""
    elif not is_previous_complete:
        compared += ", of which the store has only a part"
    simulated = current["simulated_runs"]
    how_many = "All" if simulated == current["runs"] else count(simulated)
    return join_parts(
        [
            compared,
            simulated and f"{how_many} of these runs are simulated",
            _future_runs_warning(context),
            f"Times in {context.time.zone}",
        ]
    )


def _future_runs_warning(context: PageContext) -> Node | None:
    period, runs = context.time.period, context.store.future_runs
    if not runs or period.end_ns < period.now_ns:
        return None
    exclusion = ", and excluded" if period.horizon_ns else ""
    return el("span.is-warn", f"{plural(runs, 'run')} dated in the future{exclusion}")


def _tiles(
    context: PageContext, current: Row, previous: Row | None, is_previous_complete: bool
) -> Node:
    def figure_tile(
        label: str, name: str, format_value: Callable[[Row], Content], **run_filters: str
    ) -> Node:
        footer = None
        if previous:
            is_comparable = is_previous_complete or name not in _SUMMED_FIGURES
            change = _change(name, previous, current) if is_comparable else None
            footer = [change, el("span", "was ", format_value(previous))]
        return tile(
            label, format_value(current), footer, context.address.link_to("runs", **run_filters)
        )

    def total(row: Row) -> Node:
        return labels.cost(row["cost_usd"], row["unpriced_calls"], row is current)

    def cost_per_run(row: Row) -> Node:
        return labels.cost(row["run_cost_usd"], row["unpriced_calls"], False)

    return el(
        ".tiles",
        figure_tile("Total cost", "cost_usd", total, sort="cost"),
        figure_tile("Runs", "runs", lambda r: count(r["runs"])),
        figure_tile("Cost per run", "run_cost_usd", cost_per_run, sort="cost"),
        figure_tile(
            "Failure rate", "failure_rate", lambda r: percent(r["failure_rate"]), status="error"
        ),
        figure_tile("Duration, p50", "p50_s", lambda r: duration(r["p50_s"]), sort="slowest"),
        figure_tile("Duration, p95", "p95_s", lambda r: duration(r["p95_s"]), sort="slowest"),
    )


def _change(name: str, earlier: Row, later: Row) -> Node | None:
    previous, current = earlier[name], later[name]
    if name.endswith("_usd") and (earlier["unpriced_calls"] or later["unpriced_calls"]):
        return None
    if name == "failure_rate":
        text = f"{abs(current - previous) * 100:.1f} pt"
        is_slight = abs(current - previous) < 0.0005
    elif previous:
        relative_change = abs(current / previous - 1)
        text, is_slight = f"{relative_change:,.0%}", relative_change < 0.005
    else:
        return None
    if is_slight:
        return el("span.change", "no change")
    kind = None if name == "runs" else "is-bad" if current > previous else "is-good"
    return el("span.change", "↑ " if current > previous else "↓ ", text, kind=kind)


def _spend_chart(
    context: PageContext, current: Row, spend: pl.DataFrame, spenders: pl.DataFrame
) -> Node:
    top = _top_spenders(spenders)["agent"].to_list()

    def series(label: str, colour: str, rows: pl.DataFrame) -> charts.Series:
        cost = pl.col("cost_usd")
        sums = rows.group_by("step").agg(pl.when(cost.sum() > 0).then(cost.sum()))
        return charts.Series(label, colour, dict(sums.iter_rows()))

    stacked = [
        series(labels.truncate_name(name), context.palette[name], spend.filter(agent=name))
        for name in top
    ]
    if others := spenders.height - len(top):
        rest = spend.filter(~pl.col("agent").is_in(top))
        stacked.append(series(plural(others, "other"), OTHERS, rest))
    unpriced = spend.group_by("step").agg(pl.col("unpriced_calls").sum())
    notes = {
        bucket: f"Excludes {plural(n, 'unpriced call')}" for bucket, n in unpriced.iter_rows() if n
    }
    chart = charts.Chart(
        stacked,
        money,
        lambda since, until: context.address.link_to("runs", since=since, until=until, sort="cost"),
        notes,
        frozenset(notes),
    )
    reason = "Every model call was free" if current["model_calls"] else "No model calls"
    body = (
        [charts.bar_chart(context, chart), charts.legend((s.label, s.colour) for s in stacked)]
        if stacked
        else placeholder(f"{reason}, so nothing was spent.")
    )
    return card("Spend by agent", body, note=charts.per_bucket(context.buckets), kind="tall")


def _top_spenders(spenders: pl.DataFrame) -> pl.DataFrame:
    """The agents to show by name. One more is included if it would be the only one left over."""
    return spenders.head(_MAX_AGENTS + (spenders.height == _MAX_AGENTS + 1))


def _shares_card(context: PageContext, current: Row, spenders: pl.DataFrame) -> Node:
    main, total_cost = spenders.filter("is_main"), current["cost_usd"]
    title = "Cost by agent"
    if main.height and spenders.height > 1:
        verb = "accounts for" if main.height == 1 else "account for"
        main_share = share(float(main["cost_usd"].sum()), total_cost)
        cost = "known cost" if current["unpriced_calls"] else "cost"
        agents = f"{main.height:,} of {plural(spenders.height, 'agent')}"
        title = f"{agents} {verb} {main_share} of the {cost}"
    columns = [
        Column("Agent", lambda r: labels.agent(context, r["agent"], False), "name"),
        Column("Cost", lambda r: labels.cost(r["cost_usd"], r["unpriced_calls"])),
        Column(
            "Share",
            lambda r: share_bar(r["cost_usd"], total_cost, labels.agent_style(context, r["agent"])),
            "bar",
        ),
    ]
    top = _top_spenders(spenders)
    rows = table(
        columns,
        top.iter_rows(named=True),
        lambda r: context.address.link_to("agents", agent=r["agent"]),
        is_selected=lambda r: r["is_main"] and spenders.height > 1,
    )
    rest = spenders.height - top.height
    more = el(
        "a.more",
        f"and {rest:,} more" if rest else "All agents",
        href=context.address.link_to("agents"),
    )
    return card(
        title,
        [rows, more] if top.height else placeholder("No agent spent anything."),
        kind="shares",
    )
