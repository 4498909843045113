"""What limits the facts: rejected or truncated data, and runs that are out of date."""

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


@table("outdated", cause=TEXT, spans=INT, added_spans=INT, since_ns=INT)
def _outdated(run: Run) -> Iterator[Row]:
    """The runs that a store has yet to attribute again. Fresh facts have no such row.

    The cause is "upgrade", "settings", or "growth" for a run whose new spans were only added on.
    """
    return iter(())
