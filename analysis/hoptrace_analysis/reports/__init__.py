"""Reports: SQL and Polars, run through a query function that they are given."""

from collections.abc import Callable, Mapping
from typing import Any

import polars as pl

Query = Callable[[str, Mapping[str, Any]], pl.DataFrame]
