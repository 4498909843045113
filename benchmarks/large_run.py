"""Times `hoptrace postmortem` on one run of 35,000 spans, from start to exit."""

import queue
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress

import hoptrace

JOBS = 7000  # Each job has five spans.
ROUNDS = 3
tasks = hoptrace.Queue(queue.Queue(), name="tasks")
board = hoptrace.State({}, name="board")


@hoptrace.agent
def planner():
    for job in range(JOBS):
        tasks.put({"job": job, "topic": "{topic}" if job == JOBS - 1 else f"market {job}"})


@hoptrace.agent
def researcher():
    task = tasks.get()
    with hoptrace.llm("gpt-4o-mini", prompt=f"Research job {task['job']}") as call:
        call.usage(input_tokens=900, output_tokens=40)
    board[task["job"]] = f"Notes for job {task['job']}."


@hoptrace.agent
def writer():
    raise ValueError(f"cannot use: {board[JOBS - 1]}")


def time_command(*arguments):
    started = time.perf_counter()
    subprocess.run(
        [sys.executable, "-m", "hoptrace_cli", *arguments], check=True, capture_output=True
    )
    return time.perf_counter() - started


def main():
    with tempfile.TemporaryDirectory() as store:
        hoptrace.init(store=store)
        with suppress(ValueError), hoptrace.run("large"):
            planner()
            for _ in range(JOBS):
                researcher()
            writer()
        hoptrace.flush()
        print(f"{'ingesting the spool, once':28}{time_command('runs', '--store', store):5.1f} s")
        for output in ("table", "json", "html"):
            times = [
                time_command("postmortem", "--format", output, "--store", store)
                for _ in range(ROUNDS)
            ]
            print(f"{f'postmortem, {output}':28}{statistics.median(times):5.1f} s")


if __name__ == "__main__":
    main()
