"""What the tabs share: a table whose rows select steps, and times within the run."""

from hoptrace_analysis.formatting.humanize import duration
from hoptrace_analysis.model import Step
from hoptrace_dashboards.components.layout import Column, Row, table
from hoptrace_dashboards.markup import Node
from hoptrace_dashboards.state.page_context import PageContext
from hoptrace_dashboards.state.run_cache import RunDetails


def step_table(
    context: PageContext,
    run: RunDetails,
    selected: Step,
    columns: list[Column],
    rows: list[Row],
    span_column: str,
) -> Node:
    """A table in which a click on a row selects the step that `span_column` names."""
    return table(
        columns,
        rows,
        lambda r: run.step_url(context.address, r[span_column]) or str(context.address),
        is_selected=lambda r: r[span_column] == selected.span.span_id,
    )


def format_offset(offset_s: float) -> str:
    return duration(offset_s) if offset_s >= 0 else "earlier"
