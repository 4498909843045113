"""Measures a lake's job and `delete` without Spark: after small exports, and on conversations.

It reports CPU time and peak memory, which depend less on the machine's load than elapsed time does.
"""

import argparse
import subprocess
import sys
import tempfile
from itertools import islice
from pathlib import Path

import servers
from conversations import Conversations
from hoptrace_collector import connect
from hoptrace_collector.lake import span_files
from hoptrace_collector.lake.batches import concat_in_batches
from hoptrace_collector.lake.storage import Lake
from hoptrace_collector.otlp import protobuf
from hoptrace_collector.store import rows
from large_store import SAMPLE_SPANS
from scale import build_lake, generate_sample
from workload import SPANS_PER_RUN, Workload

EXPORTS, EXPORT_SPANS = 8, 1000
EXPORT_BYTES = 96 * 2**20
# A child inherits its parent's peak memory, so a small process stands between the two.
MEASURED = """
import resource, subprocess, sys
subprocess.check_call(sys.argv[1:], stdout=subprocess.DEVNULL)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024)
"""


def run(*arguments):
    """Run a command, and return its seconds of CPU and its peak bytes."""
    line = [sys.executable, "-c", MEASURED, *servers.HOPTRACE, *map(str, arguments)]
    return tuple(map(float, subprocess.check_output(line).split()))


def show(label, seconds, peak):
    print(f"  {label:28} {seconds:6.1f} s {peak / 1e6:6,.0f} MB", flush=True)


def decode(request):
    return protobuf.decode(request.SerializeToString()).spans


def count_spans(lake):
    return connect(lake).sql("select sum(spans) from runs").item()


def small_exports(lake, spans):
    print(f"{spans:,} spans, then {EXPORTS} exports of {EXPORT_SPANS:,}")
    copies = max(spans // SAMPLE_SPANS, 1)
    build_lake(lake, generate_sample()[0], copies)
    show("first job", *run("attribute", lake))
    measure_exports(lake, copies)


def measure_exports(lake, copies):
    requests = Workload(7).requests(EXPORTS * EXPORT_SPANS // SPANS_PER_RUN)
    new = (span for request in requests for span in decode(request))
    jobs = []
    while exported := list(islice(new, EXPORT_SPANS)):
        span_files.write(Lake(lake), rows.to_table(exported))
        jobs.append(run("attribute", lake))
        trace_id = exported[0].trace_id
    seconds, peaks = zip(*jobs, strict=True)
    show("a later job, on average", sum(seconds) / EXPORTS, sum(peaks) / EXPORTS)
    show("a later job, at most", max(seconds), max(peaks))
    assert count_spans(lake) == copies * SAMPLE_SPANS + EXPORTS * EXPORT_SPANS
    print(f"  span files added: {len(span_files.list_files(Lake(lake))) - copies}")
    show("delete --run", *run("delete", "--run", trace_id, "--store", lake))


def conversations(lake, runs, steps):
    print(f"{runs:,} conversations of {steps:,} steps")
    storage, generator, text_bytes = Lake(lake).create(), Conversations(), 0

    def tables():
        for request in generator.requests(runs, steps, concurrency=25, batch=8):
            spans = decode(request)
            for span in spans:
                if span.parent_span_id is None and span.trace_id == generator.truth.trace_ids[0]:
                    span.attributes["user.id"] = "u1"
            yield rows.to_table(spans)

    for table in concat_in_batches(tables(), EXPORT_BYTES, sys.maxsize):
        span_files.write(storage, table)
        text_bytes += table.nbytes
    print(
        f"  {text_bytes / 1e6:,.0f} MB of text, {servers.folder_bytes(lake) / 1e6:,.0f} MB on disk"
    )
    show("first job", *run("attribute", lake))
    assert count_spans(lake) == generator.truth.spans
    show("delete --user", *run("delete", "--user", "u1", "--store", lake))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--spans", type=int, nargs="*", default=[100_000, 1_000_000])
    parser.add_argument("--runs", type=int, nargs="*", default=[500], help="of 40 steps")
    parser.add_argument("--steps", type=int, nargs="*", default=[1000], help="of one run")
    options = parser.parse_args()
    cases = [(small_exports, spans) for spans in options.spans]
    cases += [(conversations, runs, 40) for runs in options.runs]
    cases += [(conversations, 1, steps) for steps in options.steps]
    for case, *size in cases:
        with tempfile.TemporaryDirectory() as folder:
            case(Path(folder), *size)


if __name__ == "__main__":
    main()
