"""The table of incidents: data that was rejected or truncated, and quarantined runs."""

from collections.abc import Iterator

from hoptrace._protocol import semconv
from hoptrace_analysis.facts.tables import INT, TEXT, Row, table
from hoptrace_analysis.model import Run
from hoptrace_analysis.model.attributes import count, text
from hoptrace_analysis.model.span import INCIDENT, LOG_SCOPE


@table("incidents", True, kind=TEXT, cases=INT, cause=TEXT)
def _incidents(run: Run) -> Iterator[Row]:
    span = run.steps[0].span
    if run.analysis_error:
        yield "set_aside", len(run.steps), run.analysis_error
    elif span.name == INCIDENT and span.scope == LOG_SCOPE:
        attributes = span.attributes
        yield text(attributes, "kind"), count(attributes, "count"), text(attributes, "cause")
    elif problem := text(span.attributes, semconv.DELIVERY_PROBLEM):
        yield (
            f"delivery_{problem}",
            count(span.attributes, semconv.DELIVERY_COUNT),
            run.steps[0].label,
        )
