#!/usr/bin/env python3
"""How often `hoptrace compare` flags two equal versions, and finds one agent that is 20% dearer.

Each agent and each handoff gets a cost, a time and failures in every run. All are drawn apart from
each other, which gives chance the most room.
"""

import argparse
import itertools

import numpy as np

from hoptrace_analysis.reports.compare.changes import SIGNIFICANT, changes
from hoptrace_analysis.reports.compare.confidence_intervals import Sample
from hoptrace_analysis.reports.compare.samples import Measure

SHAPES = {
    "mild": lambda random, size: random.lognormal(0, 0.3, size),
    "heavy tail": lambda random, size: random.lognormal(0, 1.5, size),
    "pareto": lambda random, size: 1 + random.pareto(1.5, size),
    "seldom": lambda random, size: (random.random(size) < 0.1) * 1.0,
    "two values": lambda random, size: 1.0 + (random.random(size) < 0.5),
}
NAMES = {"agent": ("agent",), "handoff": ("sender", "receiver", "channel")}


def false_alarms(shape, agents, runs, comparisons):
    random = np.random.default_rng(1)
    return np.mean([bool(_flagged(random, shape, agents, runs, 1)) for _ in range(comparisons)])


def finds(shape, agents, runs, comparisons):
    random = np.random.default_rng(2)
    found = (_flagged(random, shape, agents, runs, 1.2) for _ in range(comparisons))
    return np.mean([("0", "cost_usd", "worse") in each for each in found])


def _flagged(random, shape, agents, runs, dearer):
    measures = []
    for level, names in NAMES.items():
        before = _figures(random, shape, agents, runs[0], 1)
        after = _figures(random, shape, agents, runs[1], dearer)
        for metric in before:
            sides, is_rate = (before[metric], after[metric]), metric == "error_rate"
            for n, pair in enumerate(zip(*map(_samples, sides), strict=True)):
                subject = dict.fromkeys(names, str(n))
                measures.append(Measure(level, subject, metric, *pair, is_rate=is_rate))
            if level == "agent":
                whole = (_samples((x.max if is_rate else x.sum)(0)[None])[0] for x in sides)
                measures.append(Measure("run", {}, metric, *whole, is_rate=is_rate))
    rows = changes(measures).select("subject", "metric", "verdict").rows()
    return [row for row in rows if row[2] in SIGNIFICANT]


def _figures(random, shape, agents, runs, dearer):
    """For each metric, a row for each agent and a column for each run."""
    size = agents, runs
    costs, times = SHAPES[shape](random, size), SHAPES[shape](random, size)
    costs[0] *= dearer
    return {"cost_usd": costs, "time_s": times, "error_rate": random.random(size) < 0.05}


def _samples(values):
    means, variances = values.mean(1).tolist(), values.var(1, ddof=1).tolist()
    return [Sample(values.shape[1], *pair) for pair in zip(means, variances, strict=True)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--comparisons", type=int, default=500)
    times = parser.parse_args().comparisons
    print("agents", "runs", *(f"flagged, {shape}" for shape in SHAPES), "found, mild", sep=" | ")
    sizes = ((10, 10), (30, 30), (300, 10), (100, 100), (200, 200), (1000, 1000))
    for agents, runs in itertools.product((3, 50), sizes):
        rates = [false_alarms(shape, agents, runs, times) for shape in SHAPES]
        rates.append(finds("mild", agents, runs, times))
        print(agents, "/".join(map(str, runs)), *(f"{r:.1%}" for r in rates), sep=" | ", flush=True)


if __name__ == "__main__":
    main()
