"""What the spans lack: `hoptrace doctor`, and the notice that leads to it."""

import polars as pl

from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.formatting.humanize import plural
from hoptrace_analysis.reports.summary.doctor import doctor
from hoptrace_dashboards.components import labels
from hoptrace_dashboards.components.layout import Row, answer, card
from hoptrace_dashboards.markup import Content, Node, el
from hoptrace_dashboards.state.page_context import PageContext, View


def notice(visit: PageContext) -> Node | None:
    href = visit.address.to("doctor")
    try:
        found = visit.when_ready(doctor)
    except HoptraceError:
        return el("a.notice.warn", "The traces could not be checked", href=href)
    if found is None or found.is_empty():
        return None
    warnings = found.filter(pl.col("severity") == "warning")
    if warnings.is_empty():
        return el("a.notice", f"{plural(found.height, 'note')} on these traces", href=href)
    text = f"{plural(warnings.height, 'problem')} with these traces"
    tip = [el("div", _problem(row)) for row in warnings.iter_rows(named=True)]
    return el("a.notice.warn", text, href=href, tip=tip)


def view(visit: PageContext) -> View:
    found = visit.when_ready(doctor)
    if found is None:
        return View("Doctor", answer("Checking the traces…", note="A large store takes a moment."))
    warnings = int((found["severity"] == "warning").sum())
    verdict = (
        f"The traces have {plural(warnings, 'problem')}, so some figures are missing or misplaced."
        if warnings
        else "The traces lack nothing: every figure is whole."
    )
    note: Content = [
        f"Runs {visit.time.phrase}. ",
        el("code", "hoptrace doctor"),
        " reports the same.",
    ]
    cards = (_case(visit, row) for row in found.iter_rows(named=True))
    return View("Doctor", [answer(verdict, note=note), cards])


def _problem(row: Row) -> str:
    return f"{plural(row['count'], row['unit'])} {row['problem']}"


def _case(visit: PageContext, row: Row) -> Node:
    severity = el(
        "span.tag", row["severity"], kind="warn" if row["severity"] == "warning" else None
    )
    examples = [el("code", labels.name(each)) for each in row["examples"] or ()]
    latest = row["run_id"] and visit.address.to_run(row["run_id"], row["span_id"])
    return card(
        [severity, " ", _problem(row)],
        el(
            "dl.facts",
            [el("dt", "Such as"), el("dd.chips", examples)] if examples else None,
            el("dt", "Remedy"),
            el("dd", row["remedy"]),
        ),
        tools=el("a.button", "Open the latest", href=latest) if latest else None,
    )
