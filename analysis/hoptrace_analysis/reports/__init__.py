"""Reports on the facts, written in SQL and Polars.

A report never opens a store: its caller passes in a `Query` function that runs the SQL. `run/` has
the reports on a single run, `summary/` those that aggregate many runs, `compare/` those that
compare two sets of runs, and `budgets/` the budget check. The modules at this level are shared by
all four.
"""

from collections.abc import Callable, Mapping
from typing import Any

import polars as pl

# Runs one SQL statement with named parameters, and returns its result.
Query = Callable[[str, Mapping[str, Any]], pl.DataFrame]
