"""Opens the store for a report, and prints the hints that every report shares."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, tzinfo
from typing import TYPE_CHECKING, Any

from hoptrace_cli.render.output.stderr import note, note_losses, note_no_runs

if TYPE_CHECKING:
    from hoptrace_analysis.reports import Query
    from hoptrace_analysis.reports.scope import Scope


@dataclass(frozen=True, slots=True)
class ReportScope:
    """An open store's query function, the selected runs, and the totals of those runs.

    `totals["filter"]` is the filter, which the report's footer names.
    """

    query: "Query"
    scope: "Scope"
    totals: dict[str, Any]

    def explain_empty(self, text: str) -> None:
        """Say why the report is empty. If there are no runs at all, `open_report` says so."""
        if self.totals["runs"] and self.scope.filter.agents:
            note(f"the report has no rows where {self.scope.filter}")
        elif self.totals["runs"]:
            note(f"where {self.scope.filter}, {text}" if self.scope.filter else text)


@contextmanager
def open_report(
    store: str | None,
    run: str | None = None,
    since: str | None = None,
    until: str | None = None,
    where: list[str] | None = None,
    zone: tzinfo = UTC,
) -> Iterator[ReportScope]:
    """Open the store and select the runs. On exit, warn of lost spans or of no matching runs."""
    from hoptrace_analysis.reports import totals
    from hoptrace_analysis.reports.scope import scope
    from hoptrace_collector.client.query import open_query, resolve_target

    with open_query(target := resolve_target(store)) as query:
        run_scope = scope(query, run, since, until, where, zone)
        run_totals = totals.totals(query, run_scope).row(0, named=True)
        run_totals["filter"] = run_scope.filter
        losses = totals.losses(query)
        other_traces = 0 if run_totals["runs"] else totals.count_other_traces(query, run_scope)
        yield ReportScope(query, run_scope, run_totals)
    note_losses(losses.iter_rows())
    if not run_totals["runs"]:
        note_no_runs(target, bool(since or until), other_traces, str(run_scope.filter))
