"""The list of problems, on the Problems page and in the Overview's card."""

import polars as pl

from hoptrace_analysis.formatting.humanize import count, money, plural, share, truncate
from hoptrace_analysis.reports.problems import occurrences
from hoptrace_analysis.reports.problems.report import problems
from hoptrace_dashboards.components import labels
from hoptrace_dashboards.components.layout import Column, Row, card, placeholder, table
from hoptrace_dashboards.markup import Content, Node, css_percent, el, join_parts
from hoptrace_dashboards.state.page_context import PageContext

NO_PROBLEMS = (
    "The checks found no error, waste, bad payload or unsourced claim in these runs. "
    "They cannot show that the answers are right."
)
OTHERS_LEFT_OUT = "The other agents' problems are left out."
_TOP_PROBLEMS = 5
_MAX_TITLE_CHARS = 160
_STATE_TIPS = {
    "new": "First seen in this period, and in the last week",
    "ongoing": "Seen before, and has not stopped",
    "returned": "It had stopped, and came back",
    "quiet": "Runs have gone on without it",
}


def no_all_clear(context: PageContext) -> str | None:
    """Why an empty list does not mean that the runs had no problem, if it does not."""
    if runs := occurrences.unchecked_runs(context.query, context.scope):
        return f"{plural(runs, 'run')} from before the upgrade may have problems not yet found."
    if agents := context.filter.agents:
        names = " or ".join(map(labels.truncate_name, agents))
        return f"No problem was traced to {names}. {OTHERS_LEFT_OUT}"
    return None


def top_problems_card(context: PageContext) -> Node:
    found = problems(context.query, context.scope)
    if found.is_empty():
        return card("Top problems", placeholder(no_all_clear(context) or NO_PROBLEMS))
    rest = found.height - _TOP_PROBLEMS
    more = el(
        "a.more",
        f"and {rest:,} more" if rest > 0 else "All problems",
        href=context.address.link_to("problems"),
    )
    rows = problem_table(context, found.head(_TOP_PROBLEMS))
    return card("Top problems", rows, more, note="most harmful first", kind="problem-list")


def problem_table(context: PageContext, found: pl.DataFrame, has_history: bool = False) -> Node:
    def cause(row: Row) -> Node:
        tags = [
            labels.finding(row["kind"], row["failed_runs"] > 0),
            labels.agent(context, row["agent"], False),
            row["state"] != "ongoing" and state(row),
        ]
        title = el("span.title", truncate(row["title"], _MAX_TITLE_CHARS))
        return el("span.cause", title, el("span.about", join_parts(tags, " ")))

    def runs(row: Row) -> Content:
        failed = row["failed_runs"] and el("small.is-bad", f"{row['failed_runs']:,} failed")
        return [el("span", count(row["runs"]), tip=f"{share(row['share'], 1)} of runs"), failed]

    columns = [
        Column("Problem", cause, "wide"),
        Column("Runs", runs),
        Column("Wasted", wasted, tip="The cost of the calls that it wasted or spoiled."),
    ]
    if has_history:
        columns += _history_columns(context, found)
    return table(
        columns,
        found.iter_rows(named=True),
        lambda row: context.address.link_to("problems", problem=row["problem_id"]),
    )


def _history_columns(context: PageContext, found: pl.DataFrame) -> list[Column]:
    buckets = context.buckets
    ids = found["problem_id"].to_list()
    counts = occurrences.over_time(context.query, context.scope, buckets, ids)
    runs = {(r["problem_id"], r["step"]): r["runs"] for r in counts.iter_rows(named=True)}

    def trend(row: Row) -> Content:
        values = [runs.get((row["problem_id"], step), 0) for step in range(buckets.count)]
        bars = (el("i", style=f"height:{css_percent(n / max(*values, 1))}") for n in values)
        return [el("span.spark", bars, aria_hidden="true"), el("small", row["trend"])]

    def first_seen(row: Row) -> Content:
        return [
            labels.timestamp(row["first_seen"], context.time.zone),
            el("small", first_version(row)),
        ]

    return [
        Column("Trend", trend, "n optional", "Its runs over time, and whether their share moved."),
        Column("First seen", first_seen, "n optional"),
        Column(
            "Last seen",
            lambda row: labels.timestamp(row["last_seen"], context.time.zone),
            "n optional",
        ),
    ]


def state(row: Row) -> Node | None:
    if row["state"] is None:
        return None
    kind = "warn" if row["state"] in ("new", "returned") else None
    version = row["state"] == "new" and first_version(row)
    text = f"new {version}" if version else row["state"]
    return el("span.tag", text, kind=kind, tip=_STATE_TIPS[row["state"]])


def first_version(row: Row) -> str | None:
    return f"in {truncate(row['first_version'], 40)}" if row["first_version"] else None


def wasted(row: Row) -> Content:
    if row["unpriced_calls"]:
        return labels.cost(row["wasted_usd"], row["unpriced_calls"], False)
    if row["wasted_usd"] is None:
        tip = f"What it cost in {plural(row['runs'], 'run')} cannot be measured in calls"
        return el("span.faint", money(None), tip=tip)
    return [money(row["wasted_usd"]), el("small", " estimate") if row["is_estimate"] else None]
