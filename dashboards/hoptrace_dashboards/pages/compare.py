"""Two versions or two periods, agent by agent and handoff by handoff."""

from collections.abc import Callable

import polars as pl

from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.formatting.humanize import UNKNOWN, count, plural
from hoptrace_analysis.reports.compare import change_text
from hoptrace_analysis.reports.compare.comparison import Comparison, compare
from hoptrace_analysis.reports.compare.cost_split import PARTS
from hoptrace_dashboards.components import labels
from hoptrace_dashboards.components.controls import download, form, select
from hoptrace_dashboards.components.layout import Column, Row, answer, card, nothing, table, tile
from hoptrace_dashboards.markup import Content, Node, el, joined, percent
from hoptrace_dashboards.pages.cohort_picker import chooser
from hoptrace_dashboards.state.page_context import PageContext, View

_CHARTED = 8
_MOST_ROWS = 100
_MOST_SCORES = 3
_VERDICTS = {"worse": "is-bad", "better": "is-good"}
_DOUBTS = {
    "unclear": "It could be chance",
    "too few runs": "Too few runs to tell it from chance",
    "unpriced": "Unknown, for want of prices",
}
_METRICS = {"cost_usd": "Cost", "time_s": "Time", "error_rate": "Error rate", "score": "Scores"}


def comparison(visit: PageContext) -> Comparison:
    before, after, agent = map(visit.address.get, ("before", "after", "agent"))
    return compare(visit.query, before, after, agent=agent)


def view(visit: PageContext) -> View:
    try:
        found = comparison(visit)
    except HoptraceError as error:
        opening = answer("These cannot be compared.", note=el("span", str(error), role="alert"))
        return View("Compare", [opening, chooser(visit, None)])
    first, _, rest = found.summary.partition(". ")
    sides = [
        f"{labels.name(found.before)}, {plural(found.runs_before, 'run')}",
        f"{labels.name(found.after)}, {plural(found.runs_after, 'run')}",
    ]
    agents, handoffs = (found.changes.filter(level=level) for level in ("agent", "handoff"))
    return View(
        "Compare",
        [
            answer(first.removesuffix("."), ".", note=el("span.lead", labels.name(rest))),
            chooser(visit, found, " → ".join(sides), download(visit.address, "compare.csv")),
            _tiles(found.changes.filter(level="run")),
            el(".columns.even", _by_agent(visit, agents), _split(visit, found)),
            _table(
                "Agent by agent", agents, "Self time", lambda r: labels.agent(visit, r["agent"])
            ),
            _table("Handoff by handoff", handoffs, "Wait", lambda r: labels.handoff(visit, r)),
        ],
    )


def _value(row: Row, side: str) -> str:
    return change_text.value(row["metric"], row[side], row[f"unpriced_{side}"] or 0)


def _change(row: Row) -> Node:
    text = change_text.relative(dict(row)) or change_text.change(row["metric"], row["change"])
    if row["verdict"] == "unpriced":
        return el("span.unpriced", "unpriced calls")
    text = {"0": "no change", UNKNOWN: ""}.get(text, text)
    return el("span.change", text, kind=_VERDICTS.get(row["verdict"]))


def _interval(row: Row) -> str | None:
    return change_text.interval(dict(row)) if row["low"] or row["high"] else None


def _tip(row: Row) -> Content:
    pairs = {
        "Change": change_text.change(row["metric"], row["change"]),
        "Interval": change_text.interval(dict(row)),
        "Runs": f"{count(row['runs_before'])} → {count(row['runs_after'])}",
    }
    verdict = _DOUBTS.get(row["verdict"], f"Clearly {row['verdict']}")
    return [
        el(".title", verdict),
        (el(".pair", el("span", a), el("b", b)) for a, b in pairs.items()),
    ]


def _tiles(rows: pl.DataFrame) -> Node:
    def one(row: Row) -> Node:
        name = labels.name(change_text.metric_name(dict(row)))
        label = name[0].upper() + name[1:] + " per run" * (row["metric"] == "cost_usd")
        value: Content = [
            el("span.faint", _value(row, "before"), " →"),
            " ",
            el("span", _value(row, "after")),
        ]
        interval = _interval(row)
        foot = [_change(row), el("span", interval and f"interval {interval}", tip=_tip(row))]
        return tile(label, value, foot)

    return el(".tiles", map(one, rows.head(3 + _MOST_SCORES).iter_rows(named=True)))


def _scale(*values: float | None) -> Callable[[float], float]:
    known = [0, *(value for value in values if value is not None)]
    low, high = min(known), max(known)
    return lambda value: (value - low) / (high - low) if high > low else 0.5


def _stretch(name: str, x: Callable[[float], float], a: float, b: float, kind: str | None) -> Node:
    left, right = sorted((x(a), x(b)))
    return el(name, style=f"left:{percent(left)};width:{percent(right - left)}", kind=kind)


def _by_agent(visit: PageContext, agents: pl.DataFrame) -> Node:
    costs = agents.filter(pl.col("change").is_not_null(), metric="cost_usd")
    costs = costs.sort(pl.col("change").abs(), descending=True).head(_CHARTED)
    x = _scale(*costs["change"], *costs["low"], *costs["high"])

    def plot(row: Row) -> Node:
        has_interval = row["low"] is not None and row["high"] is not None
        return el(
            "span.spread",
            _stretch("i.zero", x, 0, 0, None),
            _stretch("i.reach", x, row["low"], row["high"], None) if has_interval else None,
            _stretch("i.estimate", x, row["change"], row["change"], None),
            style=labels.tinted(visit, row["agent"]),
            tip=_tip(row),
        )

    def figure(row: Row) -> Node:
        text = change_text.change("cost_usd", row["change"])
        return el("span", text, kind=_VERDICTS.get(row["verdict"], "faint"))

    columns = [
        Column("", lambda r: labels.agent(visit, r["agent"]), "name"),
        Column("", plot, "bar"),
        Column("", figure),
    ]
    body = table(columns, costs.iter_rows(named=True)) if costs.height else nothing("Unknown.")
    return card("Whose cost changed", body, note="per run, with its interval", kind="bars bare")


def _split(visit: PageContext, found: Comparison) -> Node:
    split = found.cost_split
    asked = split.filter(agent=visit.address.get("split") or "")
    whose = asked if asked.height else split
    if whose.is_empty() or whose["change_usd"][0] is None:
        return card("Why it changed", nothing("Unknown, for want of prices."))
    row = whose.row(0, named=True)
    main = list(PARTS)[:5]
    parts: list[Row] = [
        {"label": text, "usd": row[name] or 0}
        for name, text in PARTS.items()
        if row[name] or name in main
    ]
    x = _scale(*(part["usd"] for part in parts))

    def plot(part: Row) -> Node:
        bar = _stretch("i.amount", x, 0, part["usd"], "up" if part["usd"] > 0 else "down")
        return el("span.spread", _stretch("i.zero", x, 0, 0, None), bar)

    columns = [
        Column("", lambda r: r["label"].capitalize(), "tight"),
        Column("", plot, "bar"),
        Column("", lambda r: change_text.change("cost_usd", r["usd"])),
    ]
    options = {"": "All agents"} | {name: name for name in split["agent"].drop_nulls()[:_MOST_ROWS]}
    pick = form(visit.address, ["split"], select("split", options, row["agent"]), live=True)
    note = f"the parts add up to {change_text.change('cost_usd', row['change_usd'])} per run"
    note += ", in priced calls" * ("unpriced" in found.changes["verdict"])
    return card("Why it changed", table(columns, parts), note=note, tools=pick, kind="bars bare")


def _table(title: str, changes: pl.DataFrame, time: str, who: Callable[[Row], Content]) -> Node:
    def cell(row: Row) -> Node:
        name = row["score"] and el("span.faint", labels.name(row["score"]), " ")
        if not (row["before"] or row["after"] or row["verdict"] == "unpriced"):
            return el(".faint", name, _value(row, "after"))
        figures = el(
            "div", name, f"{_value(row, 'before')} → {_value(row, 'after')} ", _change(row)
        )
        return el(".compared", figures, el("small", _interval(row)), tip=_tip(row))

    def of(metric: str) -> Callable[[Row], Content]:
        return lambda subject: [cell(row) for row in subject["rows"] if row["metric"] == metric][
            :_MOST_SCORES
        ]

    groups = changes.partition_by("subject", maintain_order=True)
    subjects = [rows[0] | {"rows": rows} for rows in (g.to_dicts() for g in groups[:_MOST_ROWS])]
    titles = _METRICS | {"time_s": time}
    columns = [
        Column(title.split()[0], who, "name"),
        *(
            Column(text, of(name), "text")
            for name, text in titles.items()
            if name in changes["metric"]
        ),
    ]
    notes = [
        "means per run; only coloured changes are beyond chance",
        len(groups) > _MOST_ROWS and f"{_MOST_ROWS} of {len(groups):,}",
    ]
    body = table(columns, subjects) if subjects else nothing("None.")
    return card(title, body, note=joined(note or None for note in notes))
