"""One run, in full."""

import json
from dataclasses import dataclass, fields
from datetime import datetime
from typing import Any

import polars as pl

from hoptrace_analysis.reports import Query, books
from hoptrace_analysis.reports.scope import find_run, scope
from hoptrace_analysis.views import VIEWS


@dataclass(frozen=True, slots=True)
class Postmortem:
    """A run's own columns, as in `runs`, and frames about it."""

    run_id: str
    name: str
    started_at: datetime
    duration_s: float
    status: str
    cost_usd: float | None
    unpriced_calls: int
    model_calls: int
    input_tokens: int | None
    output_tokens: int | None
    cache_read_tokens: int | None
    cache_write_tokens: int | None
    agent_count: int
    spans: int
    errors: int
    service: str | None
    session: str | None
    user: str | None
    tags: dict[str, str]
    repairs: list[str]
    agents: pl.DataFrame
    handoffs: pl.DataFrame
    critical_path: pl.DataFrame
    findings: pl.DataFrame
    suspects: pl.DataFrame

    def to_dict(self) -> dict[str, Any]:
        """The same, with each frame as a list of rows."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {k: v.to_dicts() if isinstance(v, pl.DataFrame) else v for k, v in values.items()}


def postmortem(query: Query, run: str | None) -> Postmortem:
    one = scope(query, run if run is not None else find_run(query, None)[0])

    def rows(view: str, order: str) -> pl.DataFrame:
        select = f"{VIEWS[view]} where {one.where} order by {order}"
        return query(select, one.parameters).drop("run_id")

    row = books.runs(query, one).row(0, named=True)
    findings = rows("findings", "rank").drop("rank")
    suspects = findings.filter("fails_run").select(
        "agent", span_id="cause_span_id", reason="the failure began here: " + pl.col("summary")
    )
    return Postmortem(
        **row | {"tags": json.loads(row["tags"])},
        agents=books.agents(query, one),
        handoffs=books.handoffs(query, one),
        critical_path=rows("critical_path", "offset_ns"),
        findings=findings,
        suspects=suspects.unique("agent", keep="first", maintain_order=True),
    )
