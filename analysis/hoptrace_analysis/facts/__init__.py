"""The tables of facts, and a run's rows in each.

Costs are in US dollars and times in nanoseconds. A cost is the known part, and null if all of its
calls are unpriced. Every row has its run's id and start, by which it is filtered and replaced.
"""

import pyarrow as pa

from hoptrace_analysis.facts import books, events, incidents, keys
from hoptrace_analysis.facts.tables import TABLES, Row
from hoptrace_analysis.model import Role, Run

# Importing these modules declares their tables.
__all__ = ["TABLES", "books", "events", "incidents", "keys", "tabulate"]

_NOT_A_RUN = (Role.SETUP, Role.SCORE, Role.STATE_READ, Role.STATE_WRITE)


def tabulate(runs: list[Run]) -> dict[str, pa.Table]:
    listed = [run for run in runs if is_listed(run)]
    tables = {}
    for table in TABLES:
        ids: list[str] = []
        starts: list[int] = []
        rows: list[Row] = []
        for run in runs if table.covers_all else listed:
            own = list(table.rows(run))
            rows += own
            ids += [run.id] * len(own)
            starts += [run.start] * len(own)
        columns = [ids, starts, *zip(*rows, strict=True)]
        tables[table.name] = (
            pa.table(columns, schema=table.schema) if rows else table.schema.empty_table()
        )
    return tables


def is_listed(run: Run) -> bool:
    """A trace that only sets things up, or only holds a score, is not a run."""
    if run.fault:
        return False
    tops = (step for trace in run.traces for step in trace.tops)
    return bool(run.turns or run.calls) or any(step.role not in _NOT_A_RUN for step in tops)
