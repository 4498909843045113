"""Loads budgets from a TOML file, or from a dict with the same structure."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hoptrace._pricing.toml_file import decode_text
from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.reports.budgets import budget_file


def load_budgets(source: str | os.PathLike[str] | Mapping[str, Any]) -> budget_file.Budgets:
    if isinstance(source, Mapping):
        return budget_file.read(source, "the budgets")
    try:
        data = Path(source).read_bytes()
    except OSError as error:
        raise HoptraceError(
            f"cannot read {source} ({error.strerror}); "
            "give a TOML file of budgets, with lines such as run_cost_usd = 0.50"
        ) from None
    return budget_file.parse(decode_text(data, str(source)), str(source))
