"""Measures the collector's ingest speed, disk use and memory, and compares them with MLflow's.

The input is the reference workload. The clock runs from the first POST until the agents report
equals the workload's ground truth.
"""

import argparse
import copy
import json
import math
import os
import platform
import random
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import grpc
from rich.console import Console
from rich.table import Table

import large_store
import servers
import workload
from hoptrace_collector import connect

EXPORT = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
# The new spans start after the last run of the largest store, as they would in real use.
START = "2027-01-01"
START_NS = 1_798_761_600 * 10**9


@dataclass
class Load:
    requests: list
    truth: workload.Truth

    @classmethod
    def generate(cls, runs, runs_per_request=32):
        workload.START_NS, workload.RUNS_PER_REQUEST = START_NS, runs_per_request
        generator = workload.Workload(seed=7)
        return cls(list(generator.requests(runs)), generator.truth)

    @property
    def spans(self):
        return sum(len(r.resource_spans[0].scope_spans[0].spans) for r in self.requests)

    def regrouped(self, change):
        """Return the same truth, for the spans that `change` makes of a list of all the spans."""
        spans = change([s for r in self.requests for s in r.resource_spans[0].scope_spans[0].spans])
        requests = []
        for first in range(0, len(spans), 512):
            requests.append(request := workload.ExportTraceServiceRequest())
            request.resource_spans.add().scope_spans.add(spans=spans[first : first + 512])
        return Load(requests, self.truth)

    def bodies(self):
        return [request.SerializeToString() for request in self.requests]


def shuffled(spans):
    return random.Random(1).sample(spans, len(spans))


def lone_calls(spans):
    """Make each model call a trace of its own, as a program with only a traced client does."""
    agents = {s.span_id: s.name.split()[-1] for s in spans if s.name.startswith("invoke_agent")}
    calls = [copy.deepcopy(span) for span in spans if span.name.startswith("chat")]
    for call in calls:
        call.attributes.add(key="gen_ai.agent.name").value.string_value = agents[
            call.parent_span_id
        ]
        call.trace_id, call.parent_span_id = call.span_id * 2, b""
    return calls


def http_sender(load, senders=1):
    bodies = load.bodies()
    return lambda server: servers.send(server.url, bodies, senders)


def json_sender(load):
    bodies = [json.dumps(workload.to_json(request)).encode() for request in load.requests]
    return lambda server: servers.send(server.url, bodies, 1, {"Content-Type": "application/json"})


def grpc_sender(load):
    bodies = load.bodies()

    def send(server):
        with grpc.insecure_channel(server.grpc) as channel:
            export = channel.unary_unary(EXPORT)
            return max(time_call(export, body) for body in bodies)

    return send


def time_call(function, *arguments, **options):
    started = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - started


def measure(load, send, base=None):
    with tempfile.TemporaryDirectory() as folder:
        store = Path(folder, "store")
        if base:
            shutil.copytree(base, store)
            os.sync()
        before = servers.folder_bytes(store)
        with servers.collector(store, "--no-ui") as server, servers.peak_memory(server) as peak:
            db = connect(server.url)
            time.sleep(2)  # Let it finish loading, since MLflow is also warmed up before timing.
            started = time.perf_counter()
            longest_s = send(server)
            costs = dict(db.agents(since=START).select("agent", "cost_usd").rows())
            elapsed = time.perf_counter() - started
            for agent, expected in load.truth.agents.items():
                assert math.isclose(costs[agent], expected["cost_usd"], rel_tol=1e-9), agent
            ids = db.sql("select run_id from runs using sample 21")["run_id"]
            postmortem_s = statistics.median(
                time_call(db.postmortem, run_id[:12]) for run_id in ids
            )
            db.agents(), db.handoffs()  # Query all time, so that the memory peak includes it.
        return {
            "rate": load.spans / elapsed,
            "longest_s": longest_s,
            "disk": (servers.folder_bytes(store) - before) / sum(map(len, load.bodies())),
            "postmortem_s": postmortem_s,
            "memory": peak[0],
        }


def measure_mlflow(load, environment):
    warm_up, *bodies = load.bodies()
    headers = {"x-mlflow-experiment-id": "0"}
    with tempfile.TemporaryDirectory() as folder, servers.mlflow(environment, folder) as server:
        servers.send(server.url, [warm_up], 1, headers)
        started = time.perf_counter()
        longest_s = servers.send(server.url, bodies, 1, headers)
        elapsed = time.perf_counter() - started
        return {
            "rate": load.spans * len(bodies) / len(load.requests) / elapsed,
            "longest_s": longest_s,
            "disk": servers.folder_bytes(folder) / sum(map(len, load.bodies())),
        }


def measure_startup():
    def ready_s():
        with tempfile.TemporaryDirectory() as folder, servers.collector(folder) as server:
            return server.ready_s

    help_command = [*servers.HOPTRACE, "--help"]
    help_s = statistics.median(
        time_call(subprocess.run, help_command, capture_output=True) for _ in range(9)
    )
    ready = statistics.median(ready_s() for _ in range(3))
    return (
        f"`hoptrace serve` is ready in {ready:.1f} s, and `hoptrace --help` takes {help_s:.2f} s."
    )


def summarize_repeats(rows):
    """Take the median of each figure, except the maximum for the longest wait and for memory."""
    aggregates = {"longest_s": max, "memory": max}
    return {
        key: aggregates.get(key, statistics.median)(row[key] for row in rows) for key in rows[0]
    }


def print_table(rows):
    mlflow_row = rows.get("MLflow")
    formatters = {
        "spans/s": lambda row: f"{row['rate']:,.0f}",
        "x MLflow": lambda row: f"{row['rate'] / mlflow_row['rate']:.1f}" if mlflow_row else "",
        "longest ack": lambda row: f"{row['longest_s']:.2f} s",
        "disk/OTLP": lambda row: f"{row['disk']:.0%}",
        "post-mortem": lambda row: (
            f"{row['postmortem_s'] * 1000:.0f} ms" if row is not mlflow_row else ""
        ),
        "memory": lambda row: f"{row['memory'] / 1e6:,.0f} MB" if row is not mlflow_row else "",
    }
    table = Table("", *formatters, box=None)
    for column in table.columns[1:]:
        column.justify = "right"
    for name, row in rows.items():
        table.add_row(name, *(formatter(row) for formatter in formatters.values()))
    Console(width=120).print(table)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=8192)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument(
        "--millions", type=int, nargs="*", default=[1, 10], help="store sizes, in millions of spans"
    )
    parser.add_argument(
        "--cache", type=Path, default=Path(".bench"), help="folder for the large stores and MLflow"
    )
    parser.add_argument("--only", help="measure only the rows whose names match this pattern")
    options = parser.parse_args()

    def measure_large_store(millions):
        return measure(load, http_sender(load), large_store.cached(options.cache, millions))

    load, small_requests = (
        Load.generate(options.runs),
        Load.generate(options.runs // 2, runs_per_request=1),
    )
    short_load = Load.generate(options.runs // 4)
    lone, mixed = load.regrouped(lone_calls), load.regrouped(shuffled)
    cases = {
        "MLflow": lambda: measure_mlflow(Load.generate(640), options.cache.absolute() / "mlflow"),
        "hoptrace, empty store": lambda: measure(load, http_sender(load)),
        **{f"  {m} million stored": lambda m=m: measure_large_store(m) for m in options.millions},
        "  lone model calls": lambda: measure(lone, http_sender(lone)),
        "  shuffled": lambda: measure(mixed, http_sender(mixed)),
        "  gRPC": lambda: measure(load, grpc_sender(load)),
        "  JSON": lambda: measure(short_load, json_sender(short_load)),
        "  16-span requests, 16 senders": lambda: measure(
            small_requests, http_sender(small_requests, 16)
        ),
    }
    repeats = {name: [] for name in cases if not options.only or re.search(options.only, name)}
    # The cases are interleaved, so that a slow period on the machine affects them all equally.
    for _ in range(options.repeats):
        for name, rows in repeats.items():
            rows.append(cases[name]())
            print(f"{name.strip()}: {rows[-1]['rate']:,.0f} spans/s", file=sys.stderr)
    rows = {name: summarize_repeats(results) for name, results in repeats.items()}
    print_table(rows)
    if options.only is None:
        print(measure_startup())
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")


if __name__ == "__main__":
    main()
