"""Lays a run out as lanes, one for each agent, in SVG's coordinates."""

import textwrap
from dataclasses import dataclass, field
from typing import Any
from unicodedata import east_asian_width

from hoptrace_analysis.formatting.humanize import duration, money
from hoptrace_collector import Postmortem
from hoptrace_dashboards.components import labels
from hoptrace_dashboards.palette import Palette

WIDTH = 1100
_LEFT, _RIGHT, _TOP = 170, 20, 26
_ROW, _BAR, _LINE = 34, 18, 14
_LETTERS_IN_LINE = 22
_MAX_TURNS = 1500
_MAX_LANES = 40
_MAX_ROWS_IN_LANE = 4
Shape = dict[str, Any]


@dataclass(slots=True)
class Timeline:
    height: int = _TOP
    left_out: int = 0
    ticks: list[Shape] = field(default_factory=list)
    lanes: list[Shape] = field(default_factory=list)
    bars: list[Shape] = field(default_factory=list)
    arrows: list[Shape] = field(default_factory=list)
    path: list[Shape] = field(default_factory=list)


def timeline(report: Postmortem, palette: Palette) -> Timeline:
    def x(seconds: float) -> float:
        return round(
            _LEFT + max(seconds, 0) / (report.duration_s or 1) * (WIDTH - _LEFT - _RIGHT), 1
        )

    drawn = Timeline()
    drawn.ticks = [
        {"x": x(report.duration_s * n / 4), "label": duration(report.duration_s * n / 4)}
        for n in range(5)
    ]
    turns = report.story.top_k(_MAX_TURNS, by="seconds").sort("start_s").to_dicts()
    middles = _lay_lanes(drawn, turns, palette)
    turns = [turn for turn in turns if "y" in turn]
    drawn.left_out = report.story.height - len(turns)
    suspect = report.suspects["agent"].first()
    on_chain = {(hop["span_id"], hop["receiver"]) for hop in report.chain.iter_rows(named=True)}
    for turn in turns:
        start, end = x(turn["start_s"]), x(turn["start_s"] + turn["seconds"])
        figures = f"{duration(turn['seconds'])}, {money(turn['cost_usd'], turn['unpriced_calls'])}"
        title = f"{turn['agent']}: {figures} {turn['error'] or ''}"
        mark = "failed" if turn["error"] else "suspect" if turn["agent"] == suspect else ""
        drawn.bars.append(
            turn
            | {
                "x": start,
                "width": max(round(end - start, 1), 2),
                "height": _BAR,
                "title": title,
                "mark": mark,
            }
        )
        for got in turn["received"]:
            if got["sender"] in middles:
                drawn.arrows.append(
                    {
                        "from": (x(got["sent_s"]), middles[got["sender"]]),
                        "to": (x(got["sent_s"] + got["wait_s"]), turn["y"] + _BAR / 2),
                        "channel": got["channel"],
                        "is_fault": (got["span_id"], got["receiver"]) in on_chain,
                        "title": f"{got['sender']} → {got['receiver']} ({got['channel']}), "
                        f"waited {duration(got['wait_s'])}",
                    }
                )
    for part in report.critical_path.top_k(_MAX_TURNS, by="seconds").iter_rows(named=True):
        if part["agent"] in middles:
            span = {"x1": x(part["start_s"]), "x2": x(part["start_s"] + part["seconds"])}
            drawn.path.append(
                span | {"y": middles[part["agent"]] + _BAR / 2 + 4, "kind": part["kind"]}
            )
    return drawn


def _lay_lanes(drawn: Timeline, turns: list[Shape], palette: Palette) -> dict[str, float]:
    """Gives each turn its `y` and `colour`. An agent's turns that overlap get rows of their own."""
    by_agent: dict[str, list[Shape]] = {}
    for turn in turns:
        by_agent.setdefault(turn["agent"], []).append(turn)
    middles = {}
    for agent, own in list(by_agent.items())[:_MAX_LANES]:
        top, ends = drawn.height, [0.0]
        for turn in own:
            if min(ends) > turn["start_s"] and len(ends) < _MAX_ROWS_IN_LANE:
                ends.append(0.0)
            row = next((i for i, end in enumerate(ends) if end <= turn["start_s"]), len(ends) - 1)
            ends[row] = turn["start_s"] + turn["seconds"]
            turn.update(y=top + row * _ROW + 6, colour=palette[agent])
        middles[agent] = top + 6 + _BAR / 2
        lines = [(middles[agent] + 4 + n * _LINE, text) for n, text in enumerate(_wrapped(agent))]
        drawn.height += max(len(ends) * _ROW, _ROW + (len(lines) - 1) * _LINE)
        drawn.lanes.append({"name": agent, "lines": lines, "top": top})
    return middles


def _wrapped(name: str) -> list[str]:
    is_wide = name.isupper() or any(east_asian_width(letter) in "WF" for letter in name)
    return textwrap.wrap(labels.truncate_name(name), 13 if is_wide else _LETTERS_IN_LINE)
