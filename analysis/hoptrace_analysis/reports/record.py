"""The base class for reports that have several fields or tables."""

from dataclasses import dataclass, fields
from typing import Any

import polars as pl

# The metadata of a field that `to_dict`, and so the JSON output, leaves out.
INTERNAL = {"internal": True}


@dataclass(frozen=True, slots=True)
class Record:
    def to_dict(self) -> dict[str, Any]:
        """Return the report as a dict, with each frame converted to a list of rows."""
        values = {
            field.name: getattr(self, field.name)
            for field in fields(self)
            if field.metadata != INTERNAL
        }
        return {k: v.to_dicts() if isinstance(v, pl.DataFrame) else v for k, v in values.items()}
