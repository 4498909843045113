"""The facts: the tables that are derived from spans, and the SQL views over them.

Costs are in US dollars and times in nanoseconds. A cost is the known part, and is null if all of
its calls are unpriced. Every row has its run's id and start time, which are used to filter and
replace it.
"""

import pyarrow as pa

from hoptrace_analysis.facts import cost_and_time, events, incidents, keys
from hoptrace_analysis.facts.tables import TABLES
from hoptrace_analysis.model import Role, Run

# Importing these modules declares their tables.
__all__ = ["TABLES", "cost_and_time", "events", "incidents", "keys", "tabulate"]

_NOT_A_RUN = (Role.SETUP, Role.SCORE, Role.STATE_READ, Role.STATE_WRITE)


def tabulate(runs: list[Run]) -> dict[str, pa.Table]:
    listed = [run for run in runs if is_listed(run)]
    return {
        table.name: table.to_arrow(runs if table.includes_unlisted else listed) for table in TABLES
    }


def is_listed(run: Run) -> bool:
    """Whether it counts as a run. A trace with only set-up, state access or a score does not."""
    if run.analysis_error:
        return False
    roots = (step for trace in run.traces for step in trace.roots)
    return bool(run.turns or run.calls) or any(step.role not in _NOT_A_RUN for step in roots)
