"""The Trends card: agents whose cost, time or errors changed, low scores, and failing handoffs."""

from collections.abc import Iterator

import polars as pl

from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.formatting.humanize import count
from hoptrace_analysis.reports.compare import bill_text, change_text
from hoptrace_analysis.reports.compare.trends import Trends, trends
from hoptrace_analysis.reports.totals import failing_pairs
from hoptrace_dashboards.components import labels, layout
from hoptrace_dashboards.markup import Content, Node, el
from hoptrace_dashboards.state.page_context import PageContext
from hoptrace_dashboards.state.time_range import period_label

_MAX_CHANGES, _MAX_SCORES, _MAX_HANDOFFS = 4, 1, 1
_WORSE_AND_BETTER = {
    "cost_usd": ("is more expensive", "is cheaper"),
    "time_s": ("is slower", "is faster"),
    "error_rate": ("fails more", "fails less"),
    "score": ("scores worse", "scores better"),
}


def card(context: PageContext) -> Node:
    extended = context.with_previous_period()
    try:
        report = extended.background_report(trends)
    except HoptraceError as error:
        return layout.card("Trends", layout.placeholder(str(error)))
    items = [] if report is None else [el("li", item) for item in _items(context, extended, report)]
    caveats = ["Computing trends…"] if report is None else list(_caveats(context, report))
    body: Content = [el("ul.trends", items) if items else None, map(layout.placeholder, caveats)]
    if not items and not caveats:
        body = layout.placeholder("No clear change in cost, time, errors or scores.")
    more = el("a.more", "Compare versions or periods", href=context.address.link_to("compare"))
    return layout.card("Trends", body, more, note=extended.time.phrase)


def mover_url(context: PageContext, bill: pl.DataFrame, cohorts: dict[str, str], agent: str) -> str:
    """Where a change in the bill is explained. Compare needs runs in both periods."""
    if bill.item(0, "runs_before") and bill.item(0, "runs_after"):
        return context.address.link_to("compare", **cohorts, split=agent)
    return context.address.link_to("cost")


def _caveats(context: PageContext, report: Trends) -> Iterator[Content]:
    if report.before is None:
        yield "Too few runs to tell a change from chance."
    if report.unpriced_agents:
        agents = labels.join_list([labels.agent(context, name) for name in report.unpriced_agents])
        yield ["The change in cost is unknown for ", agents, ", because some calls are unpriced."]


def _items(context: PageContext, extended: PageContext, report: Trends) -> Iterator[Content]:
    for mover in bill_text.movers(report.bill)[:1]:
        zone = context.time.zone
        earlier, later = (period_label(*ends, zone) for ends in report.bill_bounds)
        yield _item(
            mover_url(context, report.bill, report.bill_cohorts, mover["agent"]),
            [
                labels.agent(context, mover["agent"], False),
                f" moved the bill most, through {bill_text.causes(mover)}",
            ],
            el("b", bill_text.amount(mover)),
            f"Its total cost. {later} is compared with {earlier} ({zone}).",
        )
    # With few changes to list, there is room for one more score and one more handoff.
    extra_rows = int(report.changes.height < _MAX_CHANGES - 1)
    for row in report.changes.head(_MAX_CHANGES).iter_rows(named=True):
        metric, is_worse = row["metric"], row["verdict"] == "worse"
        score_suffix = row["score"] and f" on {labels.truncate_name(row['score'])}"
        before, after = (
            change_text.format_value(metric, row[cohort], row[f"unpriced_{cohort}"])
            for cohort in ("before", "after")
        )
        yield _item(
            context.address.link_to("agents", agent=row["agent"]),
            [
                labels.agent(context, row["agent"], False),
                f" {_WORSE_AND_BETTER[metric][not is_worse]}",
                score_suffix,
            ],
            el("span", f"{before} → ", el("b", after, kind="is-bad" if is_worse else "is-good")),
            "The mean per run, in the earlier and the later half of its own runs. "
            f"The change is {change_text.format_interval(row)}.",
        )
    low_scores = report.scores.filter(report.scores["low"] > 0)
    for row in low_scores.head(_MAX_SCORES + extra_rows).iter_rows(named=True):
        subject = labels.agent(context, row["agent"], False) if row["agent"] else "Runs"
        yield _item(
            context.address.link_to_run(row["worst_run_id"]),
            [subject, f" scored low on {labels.truncate_name(row['name'])}"],
            el("span", el("b", count(row["low"])), f" of {count(row['scores'])}"),
            "Open the run that scored lowest",
        )
    pairs = failing_pairs(report.handoffs)
    for row in pairs.head(_MAX_HANDOFFS + extra_rows).iter_rows(named=True):
        route = {name: row[name] for name in ("sender", "receiver", "channel")}
        yield _item(
            context.address.link_to("handoffs", since=extended.time.since, by="errors", **route),
            [labels.route(context, row["sender"], row["receiver"]), " failed"],
            el("span", el("b", count(row["pair_errors"])), f" of {count(row['pair_count'])}"),
            None,
        )


def _item(url: str, description: Content, figure: Content, tip: str | None) -> Node:
    return el("a", el("span", description), figure, href=url, tip=tip)
