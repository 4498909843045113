"""Measures time and memory on agent loops, whose every call carries the whole conversation.

Each case runs at one size and at ten times that size. A figure for memory is the peak of a process
and its children.
"""

import argparse
import copy
import hashlib
import logging
import math
import os
import re
import shutil
import subprocess
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from pathlib import Path

import large_store
import servers
import workload
from conversations import Conversations
from hoptrace._protocol import spool
from hoptrace_collector import connect
from hoptrace_collector.client.remote import RemoteSession
from hoptrace_collector.otlp import protobuf
from hoptrace_collector.store.retention.removal import RemovalRequest

MB = 1e6
THREE_FIELDS = """
select attributes ->> 'gen_ai.request.model', attributes ->> 'gen_ai.usage.input_tokens',
    {third} from spans
"""


def traffic(runs, steps, concurrency=25, batch=4, form="genai"):
    """Return the truth, which is complete after the last request, and the requests' bodies."""
    generator = Conversations(form=form)
    requests = generator.requests(runs, steps, concurrency, batch)
    return generator.truth, (request.SerializeToString() for request in requests)


def assert_right(db, truth):
    found = dict(db.agents().select("agent", "input_tokens").rows())
    assert Counter(found) == Counter({a: c["input_tokens"] for a, c in truth.agents.items()})


@contextmanager
def collector():
    with tempfile.TemporaryDirectory() as store, servers.collector(store, "--no-ui") as server:
        time.sleep(3)  # Let it finish loading, as MLflow does before it is timed.
        yield server


@contextmanager
def spooled(bodies):
    """Yield a store whose spool holds these requests."""
    with tempfile.TemporaryDirectory() as folder:
        writer = spool.Writer(Path(folder), spool.LOCAL, 2**40)
        for body in bodies:
            writer.append([body])
        yield Path(folder)


def command(store, *arguments):
    started = time.perf_counter()
    line = [*servers.HOPTRACE, *arguments, "--store", str(store)]
    with (
        subprocess.Popen(line, stdout=subprocess.DEVNULL) as process,
        servers.peak_memory(process) as peak,
    ):
        assert process.wait() == 0, line
    return f"{time.perf_counter() - started:.1f} s, {peak[0] / MB:,.0f} MB"


def ingest(runs, senders, form="genai"):
    truth, bodies = traffic(runs, 40, form=form)
    bodies = list(bodies)
    with collector() as server, servers.peak_memory(server) as peak:
        started = time.perf_counter()
        servers.send(server.url, bodies, senders)
        assert_right(connect(server.url), truth)
        rate = sum(map(len, bodies)) / MB / (time.perf_counter() - started)
    return f"{rate:.1f} MB/s, {peak[0] / MB:,.0f} MB"


def mlflow(runs, environment):
    warm_up, *bodies = traffic(runs, 40)[1]
    headers = {"x-mlflow-experiment-id": "0"}
    with (
        tempfile.TemporaryDirectory() as folder,
        servers.mlflow(environment, folder) as server,
        servers.peak_memory(server) as peak,
    ):
        servers.send(server.url, [warm_up], 1, headers)
        started = time.perf_counter()
        servers.send(server.url, bodies, 1, headers)
        rate = sum(map(len, bodies)) / MB / (time.perf_counter() - started)
    return f"{rate:.1f} MB/s, {peak[0] / MB:,.0f} MB"


def limit(runs):
    """Only parse each request, hash it, and write it to disk."""
    bodies = list(traffic(runs, 40)[1])
    with tempfile.TemporaryFile(buffering=0) as file:
        started = time.perf_counter()
        for body in bodies:
            protobuf.decode(body), hashlib.sha256(body).digest()
            file.write(body)
            os.fsync(file.fileno())
        return f"{sum(map(len, bodies)) / MB / (time.perf_counter() - started):.0f} MB/s"


def live_loops(loops):
    """Bring the loops to step 90 of 100, then ask for reports as spans come at the real pace."""
    _, bodies = traffic(loops, 100, loops)
    spans_per_s = loops * 2 / 5.5  # A step has two spans, and takes 5.5 s on average.
    with collector() as server, servers.peak_memory(server) as peak:
        servers.send(server.url, (next(bodies) for _ in range(loops * 180 // 4)))
        db, waits = connect(server.url), []
        db.agents()
        for _ in range(8):
            started = time.perf_counter()
            servers.send(server.url, [next(bodies) for _ in range(round(spans_per_s * 2 / 4))])
            asked = time.perf_counter()
            db.agents()
            waits.append(time.perf_counter() - asked)
            time.sleep(max(started + 2 - time.perf_counter(), 0))
    return f"slowest report {max(waits):.1f} s, {peak[0] / MB:,.0f} MB"


def long_run(steps):
    truth, bodies = traffic(1, steps)
    with tempfile.TemporaryDirectory() as store:
        with servers.collector(store, "--no-ui") as server:
            servers.send(server.url, bodies)
            last = connect(server.url).sql("select arg_max(span_id, started_at) from calls").item()
        disk = servers.folder_bytes(store) / truth.distinct_bytes
        timings = command(store, "postmortem"), command(store, "show", last)
        return f"postmortem {timings[0]}; show {timings[1]}; disk {disk:.1f} times its text"


def full_spool(runs):
    truth, bodies = traffic(runs, 40)
    with spooled(bodies) as store:
        size = servers.folder_bytes(store)
        result = command(store, "agents")
        assert_right(connect(store), truth)
        return f"{size / MB:,.0f} MB of spool: {result}"


def on_store(runs, *arguments):
    with spooled(traffic(runs, 40)[1]) as store:
        size = servers.folder_bytes(store)
        connect(store).runs()
        (store / "prices.toml").write_text("tools.tool_1 = 0.01" if arguments == ("cost",) else "")
        return f"{size / MB:,.0f} MB of OTLP: {command(store, *arguments)}"


def endless_trace(spans):
    """Make the reference workload's runs one trace, and add its last run span by span."""
    requests = list(workload.Workload().requests(spans // workload.SPANS_PER_RUN))
    for request in requests:
        for span in (added := request.resource_spans[0].scope_spans[0].spans):
            for each in (span, *span.links):
                each.trace_id = b"1" * 16
    last = sorted(copy.deepcopy(added[-workload.SPANS_PER_RUN :]), key=end_time)
    del added[-workload.SPANS_PER_RUN :]
    other = next(workload.Workload(2).requests(1)).SerializeToString()
    with tempfile.TemporaryDirectory() as store:
        with servers.collector(store, "--no-ui") as server:
            servers.send(server.url, [other, *(each.SerializeToString() for each in requests)])
        connect(store).runs()
        with servers.collector(store, "--no-ui") as server, servers.peak_memory(server) as peak:
            db, waits = connect(server.url), []
            before = db.sql("select sum(spans) from runs").item()
            time.sleep(5)
            cpu_s = servers.cpu_seconds(server)
            for span in last:
                request = workload.ExportTraceServiceRequest()
                request.resource_spans.add().scope_spans.add(spans=[span])
                servers.send(server.url, [request.SerializeToString()])
                started = time.perf_counter()
                after = db.sql("select sum(spans) from runs").item()
                waits.append(time.perf_counter() - started)
            cpu_s = (servers.cpu_seconds(server) - cpu_s) / len(last)
            assert after == before + len(last)
    return f"{cpu_s:.2f} s of CPU a span; slowest report {max(waits):.1f} s, {peak[0] / MB:,.0f} MB"


def end_time(span):
    return span.end_time_unix_nano


@contextmanager
def copy_of(base):
    with tempfile.TemporaryDirectory() as folder:
        store = shutil.copytree(base, Path(folder, "store"))
        os.sync()
        yield store


def reprice(base):
    """Change the price of every call."""
    with copy_of(base) as store:
        total = "select sum(cost_usd) from runs"
        before = connect(store).sql(total).item()
        (store / "prices.toml").write_text('discounts."*" = "50%"')
        result = command(store, "sql", total)
        assert math.isclose(connect(store).sql(total).item(), before / 2)
        return result


def delete(base):
    """Delete one run through a collector, while new spans arrive and reports are read."""
    bodies = (request.SerializeToString() for request in workload.Workload(3).requests(10**6))
    with (
        copy_of(base) as store,
        servers.collector(store, "--no-ui") as server,
        servers.peak_memory(server) as peak,
        ThreadPoolExecutor() as pool,
    ):
        db, waits, gone_s = connect(server.url), [], None
        run_id = db.sql("select run_id from runs using sample 1").item()
        for _ in range(2):
            servers.send(server.url, [next(bodies)]), db.runs(run_id)
        started = time.perf_counter()
        job = pool.submit(RemoteSession(server.url).remove, RemovalRequest(run=run_id))
        while not wait([job], 1 if gone_s else 0.05).done:
            if gone_s:
                servers.send(server.url, [next(bodies)])
            asked = time.perf_counter()
            if db.sql("from runs where run_id = $id", {"id": run_id}).is_empty():
                gone_s = gone_s or time.perf_counter() - started
            waits.append(time.perf_counter() - asked)
        assert job.result().runs == 1
        return (
            f"gone in {gone_s:.1f} s, wiped in {time.perf_counter() - started:.0f} s, "
            f"slowest report {max(waits):.1f} s, {peak[0] / MB:,.0f} MB"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="measure only the cases that match this pattern")
    parser.add_argument("--small", action="store_true", help="leave out the tenfold sizes")
    parser.add_argument(
        "--cache", type=Path, default=Path(".bench"), help="folder for MLflow and the large stores"
    )
    options = parser.parse_args()
    logging.getLogger("hoptrace").setLevel(logging.ERROR)  # Reports warn of runs that are growing.
    prompts = THREE_FIELDS.format(third="length(attributes ->> 'gen_ai.input.messages')")
    ids = THREE_FIELDS.format(third="attributes ->> 'gen_ai.response.id'")
    cases = {
        "MLflow, runs": (10, lambda runs: mlflow(runs, options.cache.absolute() / "mlflow")),
        "the limit, runs": (10, limit),
        "one sender, runs": (100, lambda runs: ingest(runs, 1)),
        "eight senders, runs": (100, lambda runs: ingest(runs, 8)),
        "OpenInference's form, runs": (10, lambda runs: ingest(runs, 1, "openinference")),
        "live loops": (50, live_loops),
        "one run, steps": (500, long_run),
        "first command on a spool, runs": (36, full_spool),
        "an edit of prices.toml, runs": (36, lambda runs: on_store(runs, "cost")),
        "an edit of prices.toml, million spans": (
            1,
            lambda n: reprice(large_store.cached(options.cache, n)),
        ),
        "delete one run, million spans": (
            1,
            lambda n: delete(large_store.cached(options.cache, n)),
        ),
        "one more span, of a trace of": (20_000, endless_trace),
        "prune content, runs": (
            22,
            lambda runs: on_store(runs, "prune", "--content-older-than", "1s"),
        ),
        "SQL on three fields, runs": (36, lambda runs: on_store(runs, "sql", ids)),
        "SQL on the prompts, runs": (36, lambda runs: on_store(runs, "sql", prompts)),
    }
    for name, (size, measure) in cases.items():
        for scaled in (size, 10 * size)[: 1 if options.small else 2]:
            if re.search(options.only, label := f"{name}: {scaled:,}"):
                print(f"{label:44} {measure(scaled)}", flush=True)


if __name__ == "__main__":
    main()
