"""The Scores tab: the run's scores and those that they replaced, with subjects and comments."""

from hoptrace_analysis.dialects.shim import score_comment
from hoptrace_analysis.findings.scores import Score
from hoptrace_analysis.model import Step
from hoptrace_analysis.reports.periods import to_datetime
from hoptrace_analysis.reports.summary.scores import scores_of_responses
from hoptrace_dashboards.components import labels, sorting
from hoptrace_dashboards.components.layout import Column, Row, placeholder, table
from hoptrace_dashboards.markup import Content, el
from hoptrace_dashboards.pages.postmortem.scoring import remove_button
from hoptrace_dashboards.state.page_context import PageContext
from hoptrace_dashboards.state.run_cache import RunDetails


def count_scores(context: PageContext, run: RunDetails) -> int:
    """The scores that stand. One that was replaced is listed as history, and is not counted."""
    return len(run.scores) + scores_of_responses(context.query, run.loaded.scope).height


def scores_tab(context: PageContext, run: RunDetails, _: Step) -> Content:
    rows = [row for score in run.scores for row in _history(context, run, score)]
    rows += (
        row | {"subject": f"The response {labels.truncate_name(row['response_id'])}"}
        for row in scores_of_responses(context.query, run.loaded.scope).iter_rows(named=True)
    )
    if not rows:
        return placeholder("No scores yet. Add one above, or with hoptrace.score().")

    def cell(row: Row, content: Content) -> Content:
        return el("span", content, kind="replaced" if row.get("is_replaced") else None)

    def scored_at(row: Row) -> Content:
        return cell(row, labels.timestamp(to_datetime(row["scored_ns"]), context.time.zone))

    columns = [
        Column("Score", lambda r: cell(r, labels.score(r["name"], r["value"])), "text"),
        Column("Applies to", lambda r: cell(r, r["subject"]), "name"),
        Column("Comment", lambda r: cell(r, r["comment"]), "prose words"),
        Column("Scored at", scored_at, "tight optional"),
        Column("", lambda r: remove_button(run, r["name"], r["span_id"]), "tight"),
    ]
    page, pager = sorting.page_slice(context.address, len(rows))
    return [table(columns, rows[page]), pager]


def _history(context: PageContext, run: RunDetails, score: Score) -> list[Row]:
    """A row for the score, and one for each that it replaced."""
    return [
        {
            "name": step.label,
            "value": step.value,
            "subject": _subject(context, run, score) if step is score.step else "replaced",
            "comment": score_comment(step),
            "scored_ns": step.start,
            "span_id": step.span.span_id,
            "is_replaced": step is not score.step,
        }
        for step in (score.step, *score.earlier)
    ]


def _subject(context: PageContext, run: RunDetails, score: Score) -> Content:
    step = score.scored_step
    if score.agent is None and step is None:
        return "The whole run"
    link = None
    if step is not None:
        url = run.step_url(context.address, step.span.span_id)
        link = el("a.link", labels.truncate_name(step.span.name), href=url)
    return [score.agent and labels.agent(context, score.agent, False), " ", link]
