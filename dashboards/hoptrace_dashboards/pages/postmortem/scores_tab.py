"""The Scores tab: the run's scores, with their subjects and comments."""

from hoptrace_analysis.dialects.shim import score_comment
from hoptrace_analysis.findings.scores import Score
from hoptrace_analysis.formatting.humanize import truncate
from hoptrace_analysis.model import Step
from hoptrace_analysis.reports.periods import to_datetime
from hoptrace_dashboards.components import labels, sorting
from hoptrace_dashboards.components.layout import Column, Row, placeholder, table
from hoptrace_dashboards.markup import Content, el
from hoptrace_dashboards.state.page_context import PageContext
from hoptrace_dashboards.state.run_cache import RunDetails


def scores_tab(context: PageContext, run: RunDetails, _: Step) -> Content:
    if not run.scores:
        return placeholder("No scores yet. Add one above, or with hoptrace.score().")

    def subject(row: Row) -> Content:
        score: Score = row["score"]
        step = score.scored_step
        if score.agent is None and step is None:
            return "The whole run"
        link = None
        if step is not None:
            url = run.step_url(context.address, step.span.span_id)
            link = el("a.link", labels.truncate_name(step.span.name), href=url)
        return [score.agent and labels.agent(context, score.agent, False), " ", link]

    columns = [
        Column("Score", lambda r: labels.score(r["step"].label, r["step"].value), "text"),
        Column("Applies to", subject, "name"),
        Column("Comment", lambda r: truncate(score_comment(r["step"]) or "", 1000), "prose words"),
        Column(
            "Scored at",
            lambda r: labels.timestamp(to_datetime(r["step"].start), context.time.zone),
            "tight",
        ),
    ]
    page, pager = sorting.page_slice(context.address, len(run.scores))
    rows: list[Row] = [{"score": score, "step": score.step} for score in run.scores[page]]
    return [table(columns, rows), pager]
