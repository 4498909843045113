"""The Doctor page, which lists data that is missing from the traces, and the notice for it."""

import polars as pl

from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.formatting.humanize import plural
from hoptrace_analysis.reports.doctor.coverage import Coverage, coverage
from hoptrace_analysis.reports.doctor.report import doctor
from hoptrace_dashboards.components import labels
from hoptrace_dashboards.components.layout import Row, card, headline
from hoptrace_dashboards.markup import Content, Node, el
from hoptrace_dashboards.state.page_context import PageContext, View


def notice(context: PageContext) -> Node | None:
    """The overview's link to this page, or None if there is nothing to report yet."""
    href = context.address.link_to("doctor")
    try:
        problems = context.background_report(doctor)
    except HoptraceError:
        return el("a.notice.warn", "The traces could not be checked", href=href)
    if problems is None or problems.is_empty():
        return None
    warnings = problems.filter(pl.col("severity") == "warning")
    if warnings.is_empty():
        return el("a.notice", f"{plural(problems.height, 'note')} on these traces", href=href)
    text = f"{plural(warnings.height, 'problem')} with these traces"
    tip = [el("div", _describe(row)) for row in warnings.iter_rows(named=True)]
    return el("a.notice.warn", text, href=href, tip=tip)


def view(context: PageContext) -> View:
    problems = context.background_report(doctor)
    if problems is None:
        return View(
            "Doctor", headline("Checking the traces…", note="A large store takes a moment.")
        )
    warnings = int((problems["severity"] == "warning").sum())
    checked = coverage(context.query, context.scope)
    was = "was" if checked.runs == 1 else "were"
    if warnings:
        verdict = f"The traces have {plural(warnings, 'problem')}, so figures may be wrong."
    elif checked.runs:
        verdict = f"No problems found in how {plural(checked.runs, 'run')} {was} traced."
    else:
        verdict = "There are no runs to check."
    note: Content = [
        f"Runs {context.time.phrase}. ",
        el("code", "hoptrace doctor"),
        " reports the same.",
    ]
    cards = (_problem_card(context, row) for row in problems.iter_rows(named=True))
    return View("Doctor", [headline(verdict, note=note), cards, _coverage_cards(checked)])


def _coverage_cards(checked: Coverage) -> list[Node]:
    parts = ("Checked", checked.checked), ("Not checked", checked.not_checked)
    return [
        card(title, el("ul.bullets", (el("li", each) for each in items)))
        for title, items in parts
        if items
    ]


def _describe(row: Row) -> str:
    return f"{plural(row['count'], row['unit'])} {row['problem']}"


def _problem_card(context: PageContext, row: Row) -> Node:
    severity = el(
        "span.tag", row["severity"], kind="warn" if row["severity"] == "warning" else None
    )
    examples = [el("code", labels.truncate_name(example)) for example in row["examples"] or ()]
    latest = row["run_id"] and context.address.link_to_run(row["run_id"], row["span_id"])
    return card(
        [severity, " ", _describe(row)],
        el(
            "dl.facts",
            [el("dt", "Examples"), el("dd.chips", examples)] if examples else None,
            el("dt", "Fix"),
            el("dd", row["remedy"]),
        ),
        tools=el("a.button", "Open the latest example", href=latest) if latest else None,
    )
