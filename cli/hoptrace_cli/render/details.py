"""One step, a conversation, a state's history, and two runs side by side."""

from collections.abc import Callable

import polars as pl

from hoptrace_analysis.formatting.humanize import duration, money, plural, truncate
from hoptrace_cli.render.pages import Page
from hoptrace_cli.render.tables import Column, Row
from hoptrace_collector import Difference, Inspection

_MAX_LINES = 12
_MAX_CHANGES = 15
_MAX_DEPTH = 6
_STATUS_STYLES = {"pending": "yellow", "delivered": "yellow", "failed": "red"}


def inspection(page: Page, step: Inspection, is_full: bool) -> None:
    page.line(f"{step.name}, in {step.agent}", "bold")
    page.line(
        f"span {step.span_id} · run {step.run_id[:12]} · "
        f"at {duration(step.start_s)} · took {duration(step.seconds)}",
        "dim",
    )
    if step.error:
        page.line(step.error, "red")
    for title, frame in (("Saw", step.saw), ("Produced", step.produced)):
        page.heading(title if frame.height else f"{title} nothing that was recorded")
        for row in frame.iter_rows(named=True):
            what = f"{row['kind']} ({row['name']})" if row["name"] else row["kind"]
            source = f" from {row['agent']}" if title == "Saw" else ""
            page.line(
                what + source + (f" [{row['span_id'][:8]}]" if row["span_id"] else ""), "cyan"
            )
            if row["text"] is not None:
                page.quote(row["text"], None if is_full else _MAX_LINES)
    page.heading("Used by" if step.used_by.height else "Nobody is recorded as using its output")
    for row in step.used_by.iter_rows(named=True):
        elsewhere = "" if row["run_id"] == step.run_id else f", in run {row['run_id'][:8]}"
        page.line(
            f"{row['agent']} ({row['channel']}{elsewhere}) [{(row['span_id'] or '')[:8]}]", indent=1
        )


def conversation(page: Page, messages: pl.DataFrame) -> None:
    run_id = None
    for m in messages.iter_rows(named=True):
        if m["run_id"] != run_id and not m["depth"]:
            run_id = m["run_id"]
            page.heading(f"Run {run_id[:12]}, {m['sent_at']:%Y-%m-%d} (UTC)")
        to = ", ".join(m["receivers"]) or m["addressee"] or m["topic"] or "?"
        waited = f" after {duration(m['wait_s'])}" if m["wait_s"] and m["status"] == "read" else ""
        notes = [m["status"] + waited, m["type"], m["task_id"] and f"task {m['task_id']}"]
        lead = f"{'↳ ' * bool(m['depth'])}{m['sent_at']:%H:%M:%S} {m['sender']} → {to}"
        indent = 1 + min(m["depth"], _MAX_DEPTH)
        line = f"{lead} · {' · '.join(filter(None, notes))} [{m['span_id'][:8]}]"
        page.line(line, _STATUS_STYLES.get(m["status"], "cyan"), indent)
        if m["preview"] is not None:
            page.line(" ".join(m["preview"].split()) or "(empty)", indent=indent + 1)


def history(page: Page, writes: pl.DataFrame, is_full: bool) -> None:
    for (state, key), versions in writes.group_by("state", "key", maintain_order=True):
        page.heading(f"{state}[{key}]")
        for w in versions.iter_rows(named=True):
            version = "rejected" if w["rejected"] else f"v{w['version']}"
            when = f"at {duration(w['at_s'])}" if w["at_s"] >= 0 else "in an earlier run"
            notes = [f"{version} {w['operation']} by {w['writer']} {when}"]
            if w["overwrote_unread"]:
                notes.append("over a version that it had not read")
            if not w["rejected"] and w["operation"] != "update":
                notes.append(f"read by {', '.join(w['readers']) or 'nobody'}")
            style = "red" if w["overwrote_unread"] or w["rejected"] else "cyan"
            page.line(f"{' · '.join(notes)} [{w['span_id'][:8]}]", style)
            if w["diff"]:
                page.quote(w["diff"], None if is_full else _MAX_LINES)


def _text_column(name: str) -> Column:
    return Column(name, lambda row: truncate(row[name], 50), is_text=True)


def _change(a: float | None, b: float | None, written: Callable[[float | None], str]) -> str:
    if a is None or b is None:
        return "?"
    return "" if abs(b - a) < 1e-12 else ("+" if b > a else "-") + written(abs(b - a))


def difference(page: Page, found: Difference, is_full: bool) -> None:
    for side, run in (("a", found.a), ("b", found.b)):
        cost = money(run["cost_usd"], run["unpriced_calls"])
        page.line(
            f"{side}: {run['run_id'][:12]} · {run['name']} · {run['status']} · "
            f"{duration(run['duration_s'])} · {cost}"
        )
    if (first := found.first_difference) is None:
        page.heading("They took the same steps, with the same content")
    else:
        page.heading(f"They first part at {first['agent']}'s {first['step']}: {first['change']}")
        for side in "ab":
            if first[f"span_id_{side}"]:
                page.line(
                    f"{side} [{first[f'span_id_{side}'][:8]}]: {first[side] or '(nothing)'}",
                    indent=1,
                )
    changed = found.steps.filter(pl.col("change") != "same")
    if changed.height > 1:
        page.heading(f"{plural(changed.height, 'step')} of {found.steps.height:,} differ")
        columns = [_text_column(name) for name in ("agent", "step", "change")]
        page.table(
            columns, changed.head(changed.height if is_full else _MAX_CHANGES).iter_rows(named=True)
        )

    def figure(title: str, name: str, written: Callable[[float | None], str]) -> list[Column]:
        return [
            Column(f"{title} a", lambda r: written(r[f"{name}_a"])),
            Column(f"{title} b", lambda r: written(r[f"{name}_b"])),
            Column("change", lambda r: _change(r[f"{name}_a"], r[f"{name}_b"], written)),
        ]

    page.heading("Cost, and time on the critical path")
    total: Row = {"agent": "whole run"}
    for side, run in (("a", found.a), ("b", found.b)):
        total |= {f"cost_usd_{side}": run["cost_usd"], f"critical_s_{side}": run["duration_s"]}
    figures = [*figure("cost", "cost_usd", money), *figure("time", "critical_s", duration)]
    page.table(
        [_text_column("agent"), *figures],
        found.agents.iter_rows(named=True),
        total,
    )
