"""Times `hoptrace attribute` on Spark as the lake grows, and watches each worker's memory.

A sample of the reference workload is repeated in SQL, with new ids and later times. The cluster is
a standalone master and two workers of one core each, on this machine.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import duckdb
import psutil

from hoptrace_collector import connect
from hoptrace_collector.lake import span_files
from hoptrace_collector.lake.storage import Lake
from hoptrace_collector.otlp import protobuf
from hoptrace_collector.store import rows
from large_store import GAP_MS, MACROS, SAMPLE_RUNS, SAMPLE_SPANS, column_expression
from spark_cluster import cluster
from workload import Workload

COLUMNS = (
    "spans",
    "time",
    "spans a second",
    "Python, per worker",
    "JVM, per worker",
    "driver",
    "spans on disk",
    "facts on disk",
    "`agents`",
    "`postmortem`",
)


def generate_sample():
    """Return a table of spans, and their true total cost."""
    workload = Workload(1000, gap_ms=GAP_MS)
    requests = (request.SerializeToString() for request in workload.requests(SAMPLE_RUNS))
    sample = rows.to_table([span for body in requests for span in protobuf.decode(body).spans])
    return sample, sum(agent["cost_usd"] for agent in workload.truth.agents.values())


def build_lake(lake, sample, copies):
    """Fill the lake with copies of the sample, unless it was already built."""
    storage = Lake(lake).create()
    if not (lake / "_built").exists():
        storage.delete_folder(span_files.FOLDER)
        with duckdb.connect() as db:
            db.execute(MACROS)
            db.register("sample", sample)
            for copy in range(copies):
                columns = ", ".join(
                    f'{column_expression(name, copy)} as "{name}"' for name in rows.COLUMNS
                )
                span_files.write(storage, db.sql(f"select {columns} from sample").to_arrow_table())
        (lake / "_built").touch()


def resident_bytes(process):
    """Return the memory of a process tree's JVMs (key True) and Python processes (key False).

    Pages that forked processes share are counted once in total.
    """
    sizes = defaultdict(int)
    for member in [process, *process.children(recursive=True)]:
        with suppress(psutil.Error):
            is_jvm = member.name() == "java"
            sizes[is_jvm] += member.memory_info().rss if is_jvm else member.memory_full_info().pss
    return sizes


def attribute(lake, spark):
    """Run the job. Return its seconds, and the peak memory of worker Python, JVMs and driver."""
    for output_folder in ("facts", "snapshots"):
        shutil.rmtree(lake / output_folder, ignore_errors=True)
    command = [sys.executable, "-m", "hoptrace_cli", "attribute", lake, "--spark", spark.url]
    python = jvm = driver = 0
    started = time.monotonic()
    with tempfile.TemporaryFile("w+") as log:
        job = psutil.Popen(command, env=os.environ | spark.environment, stdout=log, stderr=log)
        while job.poll() is None:
            for sizes in map(resident_bytes, spark.workers):
                python, jvm = max(python, sizes[False]), max(jvm, sizes[True])
            with suppress(psutil.Error):
                driver = max(driver, sum(resident_bytes(job).values()))
            time.sleep(1)
        if job.returncode:
            log.seek(0)
            raise subprocess.SubprocessError(log.read())
    return time.monotonic() - started, python, jvm, driver


def time_second_call(report):
    report()
    started = time.perf_counter()
    report()
    return f"{time.perf_counter() - started:.2f} s"


def measure(lake, copies, expected_usd, spark):
    """Print a table row. Return the core-seconds, span bytes and fact bytes for each span."""
    seconds, *peaks = attribute(lake, spark)
    db, spans = connect(lake), copies * SAMPLE_SPANS
    [(stored_spans, usd)] = db.sql("select sum(spans), sum(cost_usd) from runs").rows()
    if stored_spans != spans or abs(usd / (copies * expected_usd) - 1) > 1e-9:
        sys.exit(
            f"wrong totals: {stored_spans} spans and ${usd}, "
            f"not {spans} and ${copies * expected_usd}"
        )
    sizes = [
        sum(file.size for file in Lake(lake).files(name).values()) for name in ("spans", "facts")
    ]
    row = (
        f"{spans:,}",
        f"{seconds:.0f} s",
        f"{spans / seconds:,.0f}",
        *(f"{size / 1e6:,.0f} MB" for size in (*peaks, *sizes)),
        time_second_call(db.agents),
        time_second_call(db.postmortem),
    )
    print("| " + " | ".join(row) + " |", flush=True)
    return seconds * len(spark.workers) / spans, *(size / spans for size in sizes)


def extrapolate(core_seconds, span_bytes, fact_bytes):
    """Print the needs of a billion spans a day, given the figures for one span."""
    print(
        f"\nAt the last row's rate, a billion spans a day keep {1e9 * core_seconds / 86_400:.1f} "
        f"cores busy,\nand add {span_bytes:.0f} GB of spans and {fact_bytes:.0f} GB of facts a day."
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--spans", type=int, nargs="+", default=[1_000_000, 10_000_000])
    parser.add_argument("--lakes", type=Path, help="keep the lakes here, and reuse them")
    parser.add_argument("--build-only", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.lakes or Path(scratch)
        lakes = {folder / f"lake-{n}": max(n // SAMPLE_SPANS, 1) for n in options.spans}
        sample, expected_usd = generate_sample()
        for lake, copies in lakes.items():
            build_lake(lake, sample, copies)
        if options.build_only:
            return
        print("| " + " | ".join(COLUMNS) + " |\n|" + "---|" * len(COLUMNS), flush=True)
        with cluster(Path(scratch, "spark")) as spark:
            costs = [measure(lake, n, expected_usd, spark) for lake, n in lakes.items()]
        extrapolate(*costs[-1])


if __name__ == "__main__":
    main()
