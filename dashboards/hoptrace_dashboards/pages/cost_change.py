"""The Compare page's cards on cost: who moved the total and the mean run, and through what."""

from collections.abc import Callable

import polars as pl

from hoptrace_analysis.formatting.humanize import count, plural, signed_money
from hoptrace_analysis.reports.compare import bill_text, change_text
from hoptrace_analysis.reports.compare.comparison import Comparison
from hoptrace_analysis.reports.compare.cost_split import BILL_PARTS, PARTS
from hoptrace_dashboards.components import labels
from hoptrace_dashboards.components.controls import form, select
from hoptrace_dashboards.components.layout import Column, Row, card, placeholder, table
from hoptrace_dashboards.markup import Content, Node, css_percent, el
from hoptrace_dashboards.state.page_context import PageContext

_MAX_CHARTED = 8
_MAX_OPTIONS = 100
_MAX_MODELS = 4
# These parts are shown only if they are not zero.
_RARE_PARTS = ("tools_usd", "other_usd", "unpriced_usd")
VERDICT_CLASSES = {"worse": "is-bad", "better": "is-good"}
_INCONCLUSIVE_TIPS = {
    "unclear": "The change could be due to chance",
    "too few runs": "Too few runs to tell a change from chance",
    "unpriced": "Unknown, because some calls are unpriced",
}


def bill_cards(context: PageContext, comparison: Comparison) -> Node:
    bill = comparison.bill
    return el(".columns.even", _movers_card(context, bill), _bill_card(context, bill))


def per_run_cards(context: PageContext, comparison: Comparison) -> Node:
    agents = comparison.changes.filter(level="agent")
    return el(
        ".columns.even", _cost_change_card(context, agents), _cost_split_card(context, comparison)
    )


def tooltip(row: Row) -> Content:
    """The tooltip of a row of `Comparison.changes`."""
    pairs = {
        "Change": change_text.format_change(row["metric"], row["change"]),
        "Interval": change_text.format_interval(dict(row)),
        "Runs": f"{count(row['runs_before'])} → {count(row['runs_after'])}",
    }
    verdict = _INCONCLUSIVE_TIPS.get(row["verdict"], f"Clearly {row['verdict']}")
    return [
        el(".title", verdict),
        (el(".pair", el("span", a), el("b", b)) for a, b in pairs.items()),
    ]


def _scale(*values: float | None) -> Callable[[float], float]:
    """Return a function that maps the range of the values, and zero, onto 0 to 1."""
    known = [0, *(value for value in values if value is not None)]
    low, high = min(known), max(known)
    return lambda value: (value - low) / (high - low) if high > low else 0.5


def _range_bar(
    name: str, x: Callable[[float], float], a: float, b: float, kind: str | None
) -> Node:
    left, right = sorted((x(a), x(b)))
    return el(name, style=f"left:{css_percent(left)};width:{css_percent(right - left)}", kind=kind)


def _cost_change_card(context: PageContext, agents: pl.DataFrame) -> Node:
    costs = agents.filter(pl.col("change").is_not_null(), metric="cost_usd")
    costs = costs.sort(pl.col("change").abs(), descending=True).head(_MAX_CHARTED)
    x = _scale(*costs["change"], *costs["low"], *costs["high"])

    def plot(row: Row) -> Node:
        has_interval = row["low"] is not None and row["high"] is not None
        return el(
            "span.range-plot",
            _range_bar("i.zero", x, 0, 0, None),
            _range_bar("i.interval", x, row["low"], row["high"], None) if has_interval else None,
            _range_bar("i.estimate", x, row["change"], row["change"], None),
            style=labels.agent_style(context, row["agent"]),
            tip=tooltip(row),
        )

    def figure(row: Row) -> Node:
        text = change_text.format_change("cost_usd", row["change"])
        return el("span", text, kind=VERDICT_CLASSES.get(row["verdict"], "faint"))

    columns = [
        Column("", lambda r: labels.agent(context, r["agent"]), "name"),
        Column("", plot, "bar"),
        Column("", figure),
    ]
    body = table(columns, costs.iter_rows(named=True)) if costs.height else placeholder("Unknown.")
    return card(
        "Cost change by agent",
        body,
        note="per run that it is in, with its interval",
        kind="bars no-header",
    )


def _amounts(rows: list[tuple[Content, float]]) -> Node:
    """A table of labels and changes in dollars, with a bar for each."""
    x = _scale(*(usd for _, usd in rows))

    def plot(row: Row) -> Node:
        bar = _range_bar("i.amount", x, 0, row["usd"], "up" if row["usd"] > 0 else "down")
        return el("span.range-plot", _range_bar("i.zero", x, 0, 0, None), bar)

    columns = [
        Column("", lambda r: r["label"], "label"),
        Column("", plot, "bar"),
        Column("", lambda r: change_text.format_change("cost_usd", r["usd"])),
    ]
    return table(columns, ({"label": label, "usd": usd} for label, usd in rows))


def _movers_card(context: PageContext, bill: pl.DataFrame) -> Node:
    total, *agents = bill.to_dicts()
    causes = {mover["agent"]: bill_text.causes(mover) for mover in bill_text.movers(bill)}

    def label(row: Row) -> Content:
        if row["unpriced_before"] or row["unpriced_after"]:
            notes = [causes.get(row["agent"]), "some calls are unpriced"]
        else:
            notes = [causes.get(row["agent"])]
        return [labels.agent(context, row["agent"]), el("small", "; ".join(filter(None, notes)))]

    rows = [(label(row), row["change_usd"]) for row in agents[:_MAX_CHARTED]]
    if others := agents[_MAX_CHARTED:]:
        rows.append((plural(len(others), "other"), sum(row["change_usd"] for row in others)))
    note = f"total cost, {bill_text.total(total, 'before')} → {bill_text.total(total, 'after')}"
    body = _amounts(rows) if rows else placeholder("No agent spent anything.")
    return card("Who moved the bill", body, note=note, kind="bars no-header")


def _selected(context: PageContext, split: pl.DataFrame) -> tuple[Row, Node]:
    """The row of the agent that the URL names, or else of all agents, and a form to choose it."""
    requested = split.filter(agent=context.address.get("split") or "")
    row = (requested if requested.height else split).row(0, named=True)
    names = split["agent"].drop_nulls()[:_MAX_OPTIONS]
    options = {"": "All agents"} | {name: name for name in names}
    return row, form(context.address, ["split"], select("split", options, row["agent"]), live=True)


def _bill_card(context: PageContext, bill: pl.DataFrame) -> Node:
    row, agent_form = _selected(context, bill)
    rows: list[tuple[Content, float]] = []
    for part, name in BILL_PARTS.items():
        if part == "model_usd":
            moves = [
                el("small", labels.truncate_name(f"{each['before']} → {each['after']}"))
                for each in row["models"][:_MAX_MODELS]
            ]
            rows.append(([name.capitalize(), moves], row[part]))
        elif row[part] or part not in _RARE_PARTS:
            rows.append((bill_text.part_name(row, part).capitalize(), row[part]))
    note = f"the parts add up to {signed_money(row['change_usd'])}"
    note += ", in priced calls" * bool(row["unpriced_before"] or row["unpriced_after"])
    return card(
        "Why the bill moved", _amounts(rows), note=note, tools=agent_form, kind="bars no-header"
    )


def _cost_split_card(context: PageContext, comparison: Comparison) -> Node:
    row, agent_form = _selected(context, comparison.cost_split)
    if row["change_usd"] is None:
        body = placeholder("This agent is in the runs of only one side.")
        return card("Why it changed", body, tools=agent_form)
    names = PARTS | ({} if row["agent"] else {"calls_usd": "number of calls, or mix of agents"})
    rows: list[tuple[Content, float]] = [
        (name.capitalize(), row[part])
        for part, name in names.items()
        if row[part] or part not in _RARE_PARTS
    ]
    note = f"the parts add up to {signed_money(row['change_usd'])} per run"
    note += ", in priced calls" * ("unpriced" in comparison.changes["verdict"])
    return card(
        "Why it changed", _amounts(rows), note=note, tools=agent_form, kind="bars no-header"
    )
