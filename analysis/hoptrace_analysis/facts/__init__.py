"""The facts: the tables that are derived from spans, and the SQL views over them.

Costs are in US dollars and times in nanoseconds. A cost is the known part, and is null if all of
its calls are unpriced. Every row has its run's id and start time, which are used to filter and
replace it.
"""

import pyarrow as pa

from hoptrace_analysis.facts import cost_and_time, events, incidents, keys, runs
from hoptrace_analysis.facts.tables import TABLES
from hoptrace_analysis.model import Run

# Importing these modules declares their tables.
__all__ = ["TABLES", "cost_and_time", "events", "incidents", "keys", "runs", "tabulate"]


def tabulate(attributed: list[Run]) -> dict[str, pa.Table]:
    every = {run: (run.id, run.start) for run in attributed}
    listed = {run: keys for run, keys in every.items() if run.is_listed}
    return {
        table.name: table.to_arrow(every if table.includes_unlisted else listed) for table in TABLES
    }
