"""Measures how often a post-mortem's first suspect is the agent with the planted fault."""

import argparse
import sys
import tempfile

from fault_suite.results import (
    MAX_FALSE_ALARM_RATE,
    MIN_ACCURACY,
    accuracy,
    false_alarm_rate,
    format_table,
    run_suite,
)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--runs", type=int, default=540, help="faulty runs, and as many healthy")
    parser.add_argument("--store", help="a new folder in which to keep the runs")
    parser.add_argument("--misses", action="store_true", help="list the misdiagnosed runs")
    options = parser.parse_args()
    if options.runs < 1:
        parser.error("--runs must be at least 1")
    with tempfile.TemporaryDirectory() as scratch:
        results = run_suite(options.store or scratch, options.seed, options.runs)
    print(format_table(results))
    for result in results if options.misses else ():
        plan = result.plan
        if result.suspect != plan.culprit:
            planted = f"{plan.fault} in {plan.culprit}" if plan.fault else "healthy"
            print(result.run_id, plan.team, planted, result.suspect, result.verdict, sep=" | ")
    return accuracy(results) < MIN_ACCURACY or false_alarm_rate(results) > MAX_FALSE_ALARM_RATE


if __name__ == "__main__":
    sys.exit(main())
