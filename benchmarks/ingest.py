"""The collector's speed, size and memory on the reference workload, beside MLflow's.

The clock runs from the first POST until the agents' report equals the workload's truth.
"""

import argparse
import json
import math
import os
import platform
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
# After the last run of the largest store, as new spans would be.
START = "2027-01-01"
START_NS = 1_798_761_600 * 10**9


@dataclass
class Load:
    requests: list
    truth: workload.Truth

    @classmethod
    def of(cls, runs, runs_per_request=32):
        workload.START_NS, workload.RUNS_PER_REQUEST = START_NS, runs_per_request
        made = workload.Workload(seed=7)
        return cls(list(made.requests(runs)), made.truth)

    @property
    def spans(self):
        return len(self.truth.trace_ids) * workload.SPANS_PER_RUN

    def bodies(self):
        return [request.SerializeToString() for request in self.requests]


def over_http(load, senders=1):
    bodies = load.bodies()
    return lambda server: servers.send(server.url, bodies, senders)


def over_json(load):
    bodies = [json.dumps(workload.to_json(request)).encode() for request in load.requests]
    return lambda server: servers.send(server.url, bodies, 1, {"Content-Type": "application/json"})


def over_grpc(load):
    bodies = load.bodies()

    def send(server):
        with grpc.insecure_channel(server.grpc) as channel:
            export = channel.unary_unary(EXPORT)
            return max(seconds(export, body) for body in bodies)

    return send


def seconds(function, *arguments, **options):
    began = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - began


def measure(load, send, base=None):
    with tempfile.TemporaryDirectory() as folder:
        store = Path(folder, "store")
        if base:
            shutil.copytree(base, store)
            os.sync()
        before = servers.bytes_in(store)
        with servers.collector(store, "--no-ui") as server, servers.peak_memory(server) as peak:
            db = connect(server.url)
            time.sleep(2)  # MLflow too has loaded all that it needs when its clock starts.
            began = time.perf_counter()
            longest_s = send(server)
            costs = dict(db.agents(since=START).select("agent", "cost_usd").rows())
            elapsed = time.perf_counter() - began
            for agent, true in load.truth.agents.items():
                assert math.isclose(costs[agent], true["cost_usd"], rel_tol=1e-9), agent
            ids = db.sql("select run_id from runs using sample 21")["run_id"]
            postmortem_s = statistics.median(seconds(db.postmortem, each[:12]) for each in ids)
            db.agents(), db.handoffs()  # Over all time, for the sake of the memory's peak.
        return {
            "rate": load.spans / elapsed,
            "longest_s": longest_s,
            "disk": (servers.bytes_in(store) - before) / sum(map(len, load.bodies())),
            "postmortem_s": postmortem_s,
            "memory": peak[0],
        }


def measure_mlflow(load, environment):
    warm_up, *bodies = load.bodies()
    headers = {"x-mlflow-experiment-id": "0"}
    with tempfile.TemporaryDirectory() as folder, servers.mlflow(environment, folder) as url:
        servers.send(url, [warm_up], 1, headers)
        began = time.perf_counter()
        longest_s = servers.send(url, bodies, 1, headers)
        elapsed = time.perf_counter() - began
        return {
            "rate": load.spans * len(bodies) / len(load.requests) / elapsed,
            "longest_s": longest_s,
            "disk": servers.bytes_in(folder) / sum(map(len, load.bodies())),
        }


def start_up():
    def ready_s():
        with tempfile.TemporaryDirectory() as folder, servers.collector(folder) as server:
            return server.ready_s

    ask = [*servers.HOPTRACE, "--help"]
    help_s = statistics.median(seconds(subprocess.run, ask, capture_output=True) for _ in range(9))
    ready = statistics.median(ready_s() for _ in range(3))
    return (
        f"`hoptrace serve` is ready in {ready:.1f} s, and `hoptrace --help` takes {help_s:.2f} s."
    )


def typical(rows):
    """The medians, but the worst of the waits and of the memory."""
    pick = {"longest_s": max, "memory": max}
    return {key: pick.get(key, statistics.median)(row[key] for row in rows) for key in rows[0]}


def show(rows):
    peer = rows.get("MLflow")
    cells = {
        "spans/s": lambda row: f"{row['rate']:,.0f}",
        "x MLflow": lambda row: f"{row['rate'] / peer['rate']:.1f}" if peer else "",
        "longest ack": lambda row: f"{row['longest_s']:.2f} s",
        "disk/OTLP": lambda row: f"{row['disk']:.0%}",
        "post-mortem": lambda row: (
            f"{row['postmortem_s'] * 1000:.0f} ms" if row is not peer else ""
        ),
        "memory": lambda row: f"{row['memory'] / 1e6:,.0f} MB" if row is not peer else "",
    }
    table = Table("", *cells, box=None)
    for column in table.columns[1:]:
        column.justify = "right"
    for name, row in rows.items():
        table.add_row(name, *(cell(row) for cell in cells.values()))
    Console(width=120).print(table)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=8192)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--millions", type=int, nargs="*", default=[1, 10], help="spans stored")
    parser.add_argument("--cache", type=Path, default=Path(".bench"), help="for stores and MLflow")
    parser.add_argument("--only", help="measure only the rows whose names match this pattern")
    options = parser.parse_args()

    def large(millions):
        base = options.cache / f"store-{millions}m-{large_store.layout()}"
        if not base.exists():
            shutil.rmtree(draft := base.with_suffix(".draft"), ignore_errors=True)
            large_store.build(draft, millions * 10**6)
            draft.rename(base)
        return measure(load, over_http(load), base)

    load, small = Load.of(options.runs), Load.of(options.runs // 2, runs_per_request=1)
    short = Load.of(options.runs // 4)
    cases = {
        "MLflow": lambda: measure_mlflow(Load.of(640), options.cache.absolute() / "mlflow"),
        "hoptrace, empty store": lambda: measure(load, over_http(load)),
        **{f"  {m} million stored": lambda m=m: large(m) for m in options.millions},
        "  gRPC": lambda: measure(load, over_grpc(load)),
        "  JSON": lambda: measure(short, over_json(short)),
        "  16-span requests, 16 senders": lambda: measure(small, over_http(small, 16)),
    }
    tries = {name: [] for name in cases if not options.only or re.search(options.only, name)}
    for _ in range(
        options.repeats
    ):  # In turns, so that a slow spell of the machine hits all alike.
        for name, rows in tries.items():
            rows.append(cases[name]())
            print(f"{name.strip()}: {rows[-1]['rate']:,.0f} spans/s", file=sys.stderr)
    rows = {name: typical(each) for name, each in tries.items()}
    show(rows)
    if options.only is None:
        print(start_up())
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")


if __name__ == "__main__":
    main()
