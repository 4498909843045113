#!/usr/bin/env python3
"""Measures the false alarm rate and the detection rate of `hoptrace compare`, by simulation.

A false alarm is any change flagged between two equal versions. The regression to detect is one
agent that is 20% more expensive. Each agent and each handoff gets a cost, a time and failures in
every run. All are drawn independently, which is the worst case for false alarms.
"""

import argparse
import itertools

import numpy as np

from hoptrace_analysis.reports.compare.changes import SIGNIFICANT, changes
from hoptrace_analysis.reports.compare.confidence_intervals import Sample
from hoptrace_analysis.reports.compare.samples import Metric

SHAPES = {
    "mild": lambda random, size: random.lognormal(0, 0.3, size),
    "heavy tail": lambda random, size: random.lognormal(0, 1.5, size),
    "pareto": lambda random, size: 1 + random.pareto(1.5, size),
    "seldom": lambda random, size: (random.random(size) < 0.1) * 1.0,
    "two values": lambda random, size: 1.0 + (random.random(size) < 0.5),
}
SUBJECT_KEYS = {"agent": ("agent",), "handoff": ("sender", "receiver", "channel")}


def false_alarms(shape, agents, runs, comparisons):
    random = np.random.default_rng(1)
    return np.mean(
        [bool(_significant_changes(random, shape, agents, runs, 1)) for _ in range(comparisons)]
    )


def finds(shape, agents, runs, comparisons):
    random = np.random.default_rng(2)
    results = (_significant_changes(random, shape, agents, runs, 1.2) for _ in range(comparisons))
    return np.mean([("0", "cost_usd", "worse") in flagged for flagged in results])


def _significant_changes(random, shape, agents, runs, cost_factor):
    measures = []
    for level, names in SUBJECT_KEYS.items():
        before = _draw_metrics(random, shape, agents, runs[0], 1)
        after = _draw_metrics(random, shape, agents, runs[1], cost_factor)
        for metric in before:
            cohorts, is_rate = (before[metric], after[metric]), metric == "error_rate"
            for n, pair in enumerate(zip(*map(_to_samples, cohorts), strict=True)):
                subject = dict.fromkeys(names, str(n))
                measures.append(Metric(level, subject, metric, *pair, is_rate=is_rate))
            if level == "agent":
                run_totals = (
                    _to_samples((cohort.max if is_rate else cohort.sum)(0)[None])[0]
                    for cohort in cohorts
                )
                measures.append(Metric("run", {}, metric, *run_totals, is_rate=is_rate))
    rows = changes(measures).select("subject", "metric", "verdict").rows()
    return [row for row in rows if row[2] in SIGNIFICANT]


def _draw_metrics(random, shape, agents, runs, cost_factor):
    """Return an array for each metric, with a row for each agent and a column for each run."""
    size = agents, runs
    costs, times = SHAPES[shape](random, size), SHAPES[shape](random, size)
    costs[0] *= cost_factor
    return {"cost_usd": costs, "time_s": times, "error_rate": random.random(size) < 0.05}


def _to_samples(values):
    means, variances = values.mean(1).tolist(), values.var(1, ddof=1).tolist()
    return [Sample(values.shape[1], *pair) for pair in zip(means, variances, strict=True)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--comparisons", type=int, default=500)
    comparisons = parser.parse_args().comparisons
    print(
        "agents",
        "runs",
        *(f"false alarms, {shape}" for shape in SHAPES),
        "detected, mild",
        sep=" | ",
    )
    sizes = ((10, 10), (30, 30), (300, 10), (100, 100), (200, 200), (1000, 1000))
    for agents, runs in itertools.product((3, 50), sizes):
        rates = [false_alarms(shape, agents, runs, comparisons) for shape in SHAPES]
        rates.append(finds("mild", agents, runs, comparisons))
        print(
            agents,
            "/".join(map(str, runs)),
            *(f"{rate:.1%}" for rate in rates),
            sep=" | ",
            flush=True,
        )


if __name__ == "__main__":
    main()
