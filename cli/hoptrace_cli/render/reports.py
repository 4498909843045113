"""The tables of runs, agents and handoffs."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import orjson
import polars as pl

from hoptrace_analysis.formatting.escape import to_json_value
from hoptrace_analysis.formatting.humanize import (
    count,
    duration,
    money,
    plural,
    share,
    size,
    truncate,
)
from hoptrace_cli.render.tables import Column, Row, bar, say, table

STATUS_STYLES = {"ok": "green", "error": "red", "paused": "cyan", "incomplete": "yellow"}
_MAX_CELL = 120
LayOut = Callable[[Sequence[Column], Iterable[Row], Row | None], None]


def _cost(row: Row) -> str:
    return money(row["cost_usd"], row["unpriced_calls"])


def _cached(row: Row) -> str:
    cached = row["cache_read_tokens"]
    return count(None) if cached is None else share(cached, row["input_tokens"])


def _nonzero(name: str) -> Callable[[Row], str]:
    return lambda row: count(row[name]) if row[name] else ""


def _cost_columns(totals: Row) -> list[Column]:
    whole = totals["cost_usd"]
    return [
        Column("cost", _cost),
        Column("share", lambda r: share(r["cost_usd"], whole)),
        Column("", lambda r: "" if "total" in r else bar(r["cost_usd"], whole), True, "cyan", 5),
    ]


def _critical_columns(totals: Row) -> list[Column]:
    return [
        Column("critical", lambda r: duration(r["critical_s"])),
        Column("share", lambda r: share(r["critical_s"], totals["duration_s"])),
    ]


def _with_total(
    columns: list[Column],
    frame: pl.DataFrame,
    totals: Row,
    label: str,
    limit: int | None,
    lay_out: LayOut,
) -> None:
    sums = {c.name: c.sum() if c.count() else None for c in frame if c.dtype.is_numeric()}
    known = {name: totals[name] for name in ("cost_usd", "unpriced_calls")}
    shown = frame.head(limit or frame.height)
    name = "total" if shown.height == frame.height else f"total of {frame.height:,}"
    total = dict.fromkeys(frame.columns, "") | sums | known | {label: name, "total": True}
    lay_out(columns, shown.iter_rows(named=True), total if frame.height > 1 else None)


def runs(frame: pl.DataFrame, totals: Row) -> None:
    ids = frame["run_id"]
    digits = next(n for n in (8, 12, 16, 32) if ids.str.head(n).n_unique() == ids.len())
    columns = [
        Column("run", lambda r: r["run_id"][:digits], is_text=True),
        Column("name", lambda r: truncate(r["name"], 60), is_text=True),
        Column(
            "started (UTC)", lambda r: f"{r['started_at']:%Y-%m-%d %H:%M:%S}", True, expendable=1
        ),
        Column("status", lambda r: r["status"], True, lambda r: STATUS_STYLES[r["status"]]),
        Column("duration", lambda r: duration(r["duration_s"])),
        Column("cost", _cost),
        Column("agents", lambda r: count(r["agent_count"]), expendable=3),
        Column("calls", lambda r: count(r["model_calls"]), expendable=2),
        Column("repaired", lambda r: "yes" if r["repairs"] else "", True, "yellow", 1),
    ]
    table(columns, frame.iter_rows(named=True))
    if frame.height < totals["runs"]:
        say(f"… and {totals['runs'] - frame.height:,} earlier; --limit shows more", "dim")
    summary(totals)


def agents(frame: pl.DataFrame, totals: Row) -> None:
    agent_table(frame, totals)
    summary(totals, "critical: time on the runs' critical paths; the rest of it is in handoffs.")
    if frame.filter(pl.col("cache_read_tokens").is_null(), pl.col("cost_usd") > 0).height:
        say(
            "Where cache counts are unknown, input is priced as uncached, and may be too high.",
            "yellow",
        )


def agent_table(
    frame: pl.DataFrame, totals: Row, limit: int | None = None, lay_out: LayOut = table
) -> None:
    columns = [
        Column("agent", lambda r: r["agent"], is_text=True),
        *_cost_columns(totals),
        *_critical_columns(totals),
        Column("self", lambda r: duration(r["self_s"]), expendable=2),
        Column("turns", lambda r: count(r["turns"]), expendable=3),
        Column("calls", lambda r: count(r["model_calls"]), expendable=1),
        Column("input", lambda r: count(r["input_tokens"]), expendable=6),
        Column("cached", _cached, expendable=8),
        Column("output", lambda r: count(r["output_tokens"]), expendable=7),
        Column("errors", _nonzero("errors"), style="red", expendable=1),
    ]
    _with_total(columns, frame, totals, "agent", limit, lay_out)


def handoffs(frame: pl.DataFrame, totals: Row) -> None:
    handoff_table(frame, totals)
    legend = "cost: what the receiver spent on it. downstream: all that it led to, so rows overlap."
    if "order" in frame["channel"]:
        legend += "\norder?: inferred from who ran after whom, not recorded."
    summary(totals, legend)


def handoff_table(
    frame: pl.DataFrame, totals: Row, limit: int | None = None, lay_out: LayOut = table
) -> None:
    def each(cell: Callable[[Row], str]) -> Callable[[Row], str]:
        return lambda row: "" if "total" in row else cell(row)

    def carry(row: Row) -> str:
        return f"~{money(row['carry_cost_usd'])}" if row["carry_cost_usd"] else ""

    columns = [
        Column("handoff", lambda r: " → ".join(filter(None, (r["sender"], r["receiver"]))), True),
        Column("channel", lambda r: channel(r["channel"]), is_text=True),
        *_cost_columns(totals),
        Column("wait", lambda r: duration(r["wait_s"]), expendable=1),
        *_critical_columns(totals),
        Column("count", lambda r: count(r["count"]), expendable=2),
        Column("downstream", each(lambda r: money(r["downstream_cost_usd"])), expendable=6),
        Column(
            "payload",
            each(lambda r: size(r["payload_bytes"]) if r["payload_bytes"] else ""),
            expendable=7,
        ),
        Column("carry (est.)", each(carry), expendable=8),
        Column("errors", _nonzero("errors"), style="red", expendable=1),
        Column("pending", _nonzero("pending"), style="yellow", expendable=1),
    ]
    _with_total(columns, frame, totals, "sender", limit, lay_out)


def channel(name: str) -> str:
    return "order?" if name == "order" else name


def summary(totals: Row, legend: str | None = None, has_cost: bool = True) -> None:
    runs = plural(totals["runs"], "run")
    if totals["failed_runs"]:
        runs += f" ({totals['failed_runs']:,} failed)"
    if totals["simulated_runs"]:
        runs += f", {totals['simulated_runs']:,} simulated"
    if has_cost:
        say(f"\n{runs} · {_cost(totals)} · {duration(totals['duration_s'])} in all")
        warn_of_unpriced(totals["unpriced_calls"])
    else:
        say(f"\n{runs}")
    if legend:
        say(legend, "dim")


def warn_of_unpriced(unpriced: int) -> None:
    if unpriced:
        say(
            f"Unpriced, for want of usage or a known model: {plural(unpriced, 'call')}. "
            "A cost marked + lacks some, and ? lacks all.",
            "yellow",
        )


def rows(frame: pl.DataFrame) -> None:
    """Any query's result."""

    def column(series: pl.Series) -> Column:
        return Column(series.name, lambda r: _cell(r[series.name]), not series.dtype.is_numeric())

    if frame.height:
        table([column(series) for series in frame], frame.iter_rows(named=True))


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.10g}"
    if isinstance(value, list | dict):
        value = orjson.dumps(value, to_json_value, orjson.OPT_NON_STR_KEYS).decode()
    return "NULL" if value is None else truncate(str(value), _MAX_CELL)
