"""Which agents are getting slower or dearer, which score low, and which handoffs fail."""

from collections.abc import Iterator

from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.formatting.humanize import count
from hoptrace_analysis.reports.compare import change_text
from hoptrace_analysis.reports.compare.trends import Trends, trends
from hoptrace_dashboards.components import labels, layout
from hoptrace_dashboards.markup import Content, Node, el
from hoptrace_dashboards.state.page_context import PageContext

_MOST_CHANGES, _MOST_SCORES, _MOST_HANDOFFS = 4, 1, 1
_WORDS = {
    "cost_usd": ("is dearer", "is cheaper"),
    "time_s": ("is slower", "is faster"),
    "error_rate": ("fails more", "fails less"),
    "score": ("scores worse", "scores better"),
}


def card(visit: PageContext) -> Node:
    longer = visit.with_period_before()
    try:
        found = longer.when_ready(trends)
    except HoptraceError as error:
        return layout.card("Trends", layout.nothing(str(error)))
    items = [] if found is None else [el("li", item) for item in _items(visit, longer, found)]
    doubts = ["Working them out…"] if found is None else list(_doubts(visit, found))
    body: Content = [el("ul.trends", items) if items else None, map(layout.nothing, doubts)]
    if not items and not doubts:
        body = layout.nothing("Nothing is clearly changing or failing.")
    more = el("a.more", "Compare versions or periods", href=visit.address.to("compare"))
    return layout.card("Trends", body, more, note=longer.time.phrase)


def _doubts(visit: PageContext, found: Trends) -> Iterator[Content]:
    if found.before is None:
        yield "Too few runs to tell a change from chance."
    if found.unpriced_agents:
        who = labels.listed([labels.agent(visit, name) for name in found.unpriced_agents])
        yield ["The change in cost is unknown for ", who, ", for want of prices."]


def _items(visit: PageContext, longer: PageContext, found: Trends) -> Iterator[Content]:
    spare = found.changes.height < _MOST_CHANGES - 1
    for row in found.changes.head(_MOST_CHANGES).iter_rows(named=True):
        metric, is_worse = row["metric"], row["verdict"] == "worse"
        of = row["score"] and f" on {labels.name(row['score'])}"
        before, after = (change_text.value(metric, row[side]) for side in ("before", "after"))
        yield _item(
            visit.address.to("agents", agent=row["agent"]),
            [labels.agent(visit, row["agent"], False), f" {_WORDS[metric][not is_worse]}", of],
            el("span", f"{before} → ", el("b", after, kind="is-bad" if is_worse else "is-good")),
            "A run's mean, in the earlier half of these runs and the later. "
            f"The change is {change_text.interval(row)}.",
        )
    for row in (
        found.scores.filter(found.scores["low"] > 0)
        .head(_MOST_SCORES + spare)
        .iter_rows(named=True)
    ):
        who = labels.agent(visit, row["agent"], False) if row["agent"] else "Runs"
        yield _item(
            visit.address.to_run(row["worst_run_id"]),
            [who, f" scored low on {labels.name(row['name'])}"],
            el("span", el("b", count(row["low"])), f" of {count(row['scores'])}"),
            "Open the run that scored lowest",
        )
    for row in found.handoffs.head(_MOST_HANDOFFS + spare).iter_rows(named=True):
        route = {name: row[name] for name in ("sender", "receiver", "channel")}
        yield _item(
            visit.address.to("handoffs", since=longer.time.since, by="errors", **route),
            [labels.route(visit, row["sender"], row["receiver"]), " failed"],
            el("span", el("b", count(row["errors"])), f" of {count(row['count'])}"),
            None,
        )


def _item(url: str, what: Content, figure: Content, tip: str | None) -> Node:
    return el("a", el("span", what), figure, href=url, tip=tip)
