"""The Problems page: failures and findings grouped by cause, and one problem with its examples."""

import polars as pl

from hoptrace_analysis.findings import KINDS
from hoptrace_analysis.formatting.humanize import count, percent, plural, share, truncate
from hoptrace_analysis.reports.problems import occurrences
from hoptrace_analysis.reports.problems.report import problems
from hoptrace_analysis.reports.summary.overview import headline_figures
from hoptrace_dashboards.components import charts, controls, labels, problem_list
from hoptrace_dashboards.components.layout import (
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
from hoptrace_dashboards.pages import empty
from hoptrace_dashboards.state.page_context import PageContext, View

_PAGE_SIZE = 50
_MAX_EXAMPLES = 10
_MAX_VERSIONS = 8


def view(context: PageContext) -> View:
    found = problems(context.query, context.scope)
    if problem_id := context.address.get("problem"):
        return _problem_view(context, problem_id, found.filter(problem_id=problem_id))
    if found.height:
        return _list_view(context, found)
    if not (runs := headline_figures(context.query, context.scope).item(0, "runs")):
        return empty.no_runs(context)
    if caveat := problem_list.no_all_clear(context):
        return View("Problems", headline(caveat))
    text = f"No problems found in {plural(runs, 'run')} {context.time.phrase}."
    return View("Problems", headline(text, note=problem_list.NO_PROBLEMS))


def _list_view(context: PageContext, found: pl.DataFrame) -> View:
    worst = found.row(0, named=True)
    new = found.filter(pl.col("state") == "new").height
    effect = f"affected {plural(worst['runs'], 'run')}"
    if worst["failed_runs"]:
        effect = f"failed {plural(worst['failed_runs'], 'run')}"
    heading = headline(
        f"{plural(found.height, 'problem')} {context.time.phrase}",
        f", {new:,} new. " if new else ". ",
        "The most harmful is in " if found.height > 1 else "It is in ",
        labels.agent(context, worst["agent"]),
        f", and {effect}.",
        note=[
            "Failures and findings, grouped by cause. <*> stands for a part that varies.",
            f" {problem_list.OTHERS_LEFT_OUT}" if context.filter.agents else None,
        ],
    )
    page_count = controls.last_page(_PAGE_SIZE, found.height)
    page = min(context.address.page_number, page_count)
    shown = found.slice((page - 1) * _PAGE_SIZE, _PAGE_SIZE)
    rows = problem_list.problem_table(context, shown, has_history=True)
    pager = (
        controls.pager(context.address, page, _PAGE_SIZE, found.height) if page_count > 1 else None
    )
    return View("Problems", [heading, el("section.card.problem-list", rows, pager)])


def _problem_view(context: PageContext, problem_id: str, found: pl.DataFrame) -> View:
    back = el("a.button", "All problems", href=context.address.link_to("problems"))
    if found.is_empty():
        text = f"No run {context.time.phrase} has the problem {truncate(problem_id, 40)}."
        hint = "Choose a longer time range, or remove a filter."
        return View("Problems", headline(text, note=hint, beside=back))
    row = found.row(0, named=True)
    about = [
        labels.finding(row["kind"], row["failed_runs"] > 0),
        labels.agent(context, row["agent"]),
        problem_list.state(row),
        el("code", problem_id),
    ]
    advice = el("p", KINDS[row["kind"]].advice)
    return View(
        "Problems",
        [
            headline(row["title"], note=join_parts(about, " "), beside=back),
            _tiles(context, row),
            el(
                ".columns",
                _chart(context, row),
                card("What to do", advice, _versions(context, row)),
            ),
            _examples(context, row),
        ],
    )


def _runs_url(context: PageContext, row: Row, **period: str) -> str:
    return context.address.link_to("runs", text=row["problem_id"], **period)


def _tiles(context: PageContext, row: Row) -> Node:
    zone = context.time.zone

    def day(name: str) -> Content:
        when = row[name].astimezone(zone)
        return el("span", f"{when.day} {when:%b}", tip=labels.timestamp(when, zone))

    return el(
        ".tiles",
        tile(
            "Runs", count(row["runs"]), f"{share(row['share'], 1)} of all", _runs_url(context, row)
        ),
        tile("Failed runs", count(row["failed_runs"])),
        tile("Wasted", problem_list.wasted(row)),
        tile("Trend", row["trend"] or "?", None if row["trend"] else "too few runs"),
        tile("First seen", day("first_seen"), problem_list.first_version(row)),
        tile("Last seen", day("last_seen"), f"at {row['last_seen'].astimezone(zone):%H:%M %Z}"),
    )


def _chart(context: PageContext, row: Row) -> Node:
    counts = occurrences.over_time(
        context.query, context.scope, context.buckets, [row["problem_id"]]
    )
    failed = counts.select("step", "failed_runs")
    others = counts.select("step", pl.col("runs") - pl.col("failed_runs"))
    series = [
        charts.Series("failed", "var(--bad)", dict(failed.iter_rows())),
        charts.Series("did not fail of it", "var(--wait)", dict(others.iter_rows())),
    ]
    chart = charts.Chart(
        series,
        lambda runs: count(round(runs)),
        lambda since, until: _runs_url(context, row, since=since, until=until),
        is_whole_numbers=True,
    )
    return card(
        "Runs with this problem",
        charts.bar_chart(context, chart),
        note=charts.per_bucket(context.buckets),
        tools=charts.legend((s.label, s.colour) for s in series if any(s.values.values())),
        kind="tall",
    )


def _versions(context: PageContext, row: Row) -> Node:
    versions = occurrences.by_version(context.query, context.scope, row["problem_id"])
    if versions.is_empty():
        return placeholder("These runs have no version.")
    columns = [
        Column("Version", lambda r: labels.truncate_name(r["version"]), "name"),
        Column("Runs with it", lambda r: f"{r['affected_runs']:,} of {r['runs']:,}"),
        Column("Share", lambda r: percent(r["affected_runs"] / r["runs"])),
    ]
    return table(columns, versions.tail(_MAX_VERSIONS).iter_rows(named=True))


def _examples(context: PageContext, row: Row) -> Node:
    examples = occurrences.examples(context.query, context.scope, row["problem_id"], _MAX_EXAMPLES)

    def story(example: Row) -> Content:
        failure = example["failure"] not in (None, example["summary"]) and example["failure"]
        then = el("small", "Then: ", one_line(failure, 200)) if failure else None
        return [one_line(example["summary"], 300), then, question(example)]

    columns = [
        Column("What happened", story, "wide"),
        Column("Version", lambda r: truncate(r["version"] or "", 40), "n optional"),
        Column("Started", lambda r: labels.timestamp(r["started_at"], context.time.zone)),
    ]
    rows = table(
        columns,
        examples.iter_rows(named=True),
        lambda r: context.address.link_to_run(r["run_id"], r["span_id"]),
    )
    more = el("a.more", "List all of its runs", href=_runs_url(context, row))
    return card("Examples", rows, more, note="latest first", kind="problem-list")
