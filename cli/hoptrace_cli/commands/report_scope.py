"""What every report does before and after its own queries."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from hoptrace_cli.render.hints import note_losses, note_no_runs
from hoptrace_cli.render.text import note

if TYPE_CHECKING:
    from hoptrace_analysis.reports import Query
    from hoptrace_analysis.reports.scope import Scope


@dataclass(frozen=True, slots=True)
class Covered:
    query: "Query"
    scope: "Scope"
    totals: dict[str, Any]

    def note_if_runs(self, text: str) -> None:
        """Why a report is empty. With no runs at all, that has been said."""
        if self.totals["runs"]:
            note(text)


@contextmanager
def covering(
    store: str | None, run: str | None = None, since: str | None = None, until: str | None = None
) -> Iterator[Covered]:
    """Open the store, and afterwards say if it has lost spans, or has no such runs."""
    from hoptrace_analysis.reports import totals as books
    from hoptrace_analysis.reports.scope import scope
    from hoptrace_collector.client.query import locate, open_query

    with open_query(target := locate(store)) as query:
        chosen = scope(query, run, since, until)
        totals = books.totals(query, chosen).row(0, named=True)
        losses = books.losses(query)
        yield Covered(query, chosen, totals)
    note_losses(losses.iter_rows())
    if not totals["runs"]:
        note_no_runs(target, is_narrowed=bool(since or until))
