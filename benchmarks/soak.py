"""Kills hoptrace at random moments, and checks that nothing is lost or counted twice.

A store lives through a round of kills. After each, it must open, hold every acknowledged span once,
and have exactly the facts that its spans give.
"""

import argparse
import http.client
import itertools
import json
import random
import subprocess
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import servers
import workload
from hoptrace_collector import connect

SENDERS = 3
FIGURES = """
select run_id, spans, model_calls, round(cost_usd, 9), status,
    (select count(*) from spans where spans.run_id = runs.run_id),
    (select count(*) from turns where turns.run_id = runs.run_id)
from runs
"""
# What is in hand when the kill comes. A collector under load is attributing too.
ORDER = (*["load"] * 4, "import", *["load"] * 3, "rebuild", "attribution", *["load"] * 3, "prune")


class Soak:
    def __init__(self, folder, seed):
        self.folder, self.store = Path(folder), Path(folder, "store")
        self.random = random.Random(seed)
        self.workload = workload.Workload(seed)
        self.costs = {}  # Of every run that was made.
        self.acknowledged = set()
        self.unanswered = []
        self.kills = Counter()

    def requests(self, count, runs):
        made = []
        for _ in range(count):
            request = workload.ExportTraceServiceRequest()
            for _ in range(runs):
                before = self.spent()
                request.MergeFrom(next(self.workload.requests(1)))
                self.costs[self.workload.truth.trace_ids[-1]] = self.spent() - before
            made.append((request, self.workload.truth.trace_ids[-runs:]))
        return made

    def spent(self):
        return sum(agent["cost_usd"] for agent in self.workload.truth.agents.values())

    def load(self, is_killed_at_once=True):
        """Requests that got no answer last time are sent again, as exporters do."""
        waiting = self.unanswered + self.requests(max(24 - len(self.unanswered), 0), 16)
        answered = []
        kill_after = self.random.randrange(1, len(waiting)) if is_killed_at_once else len(waiting)
        is_time = threading.Event()

        def send(index):
            with suppress(OSError, http.client.HTTPException):
                servers.send(server.url, [waiting[index][0].SerializeToString()])
                answered.append(index)
                if len(answered) >= kill_after:
                    is_time.set()

        with (
            servers.collector(self.store, "--no-ui") as server,
            ThreadPoolExecutor(SENDERS) as pool,
        ):
            sent = [pool.submit(send, index) for index in range(len(waiting))]
            assert is_time.wait(120), "the collector stopped answering"
            time.sleep(self.random.uniform(0, 0.02 if is_killed_at_once else 0.6))
            server.kill()
        assert not any(each.exception() for each in sent)
        self.acknowledged.update(run for index in answered for run in waiting[index][1])
        self.unanswered = [each for index, each in enumerate(waiting) if index not in answered]

    def attribution(self):
        self.load(is_killed_at_once=False)

    def import_(self):
        made = self.requests(20, 32)
        file = self.folder / "runs.jsonl"
        file.write_text("".join(json.dumps(workload.to_json(each)) + "\n" for each, _ in made))
        self.kill_while_it_writes("import", file)
        self.check()
        self.command("import", file).wait()
        self.acknowledged.update(run for _, runs in made for run in runs)

    def rebuild(self):
        """A change of prices, here to no effect, rebuilds every fact."""
        alias = f'[aliases]\n"unused-{self.kills.total()}" = "gpt-4o"\n'
        (self.store / "prices.toml").write_text(alias)
        self.kill_while_it_writes("agents")

    def prune(self):
        """Content goes, and the file is written anew. No figure may change."""
        self.kill_while_it_writes("prune", "--content-older-than", "2100-01-01")

    def command(self, *arguments):
        command = [*servers.HOPTRACE, *map(str, arguments), "--store", str(self.store)]
        return subprocess.Popen(command, stdout=subprocess.DEVNULL)

    def kill_while_it_writes(self, *arguments):
        log = self.store / "hoptrace.duckdb.wal"
        with self.command(*arguments) as process:
            while process.poll() is None and not log.exists():
                time.sleep(0.005)
            time.sleep(self.random.uniform(0, 1.0))
            self.kills["too late"] += process.poll() is not None
            process.kill()

    def check(self):
        rows = connect(self.store).sql(FIGURES).rows()
        assert len(rows) == len({row[0] for row in rows}), "a run counts twice"
        assert self.acknowledged <= {row[0] for row in rows}, "an acknowledged run is missing"
        for run_id, spans, calls, cost, status, stored, turns in rows:
            assert (spans, stored, calls, turns, status) == (16, 16, 5, 4, "ok"), run_id
            assert abs(cost - self.costs[run_id]) < 1e-8, run_id


def soak(folder, moments, seed):
    state = Soak(folder, seed)
    for moment in moments:
        getattr(state, moment.replace("import", "import_"))()
        state.kills[moment] += 1
        state.check()
    return state


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50, help="under load; others come between")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    kills, runs = Counter(), 0
    seeds = itertools.count(options.seed)
    while kills["load"] < options.kills:
        with tempfile.TemporaryDirectory() as folder:
            done = soak(folder, ORDER, next(seeds))
        kills, runs = kills + done.kills, runs + len(done.acknowledged)
        print(", ".join(f"{count} {moment}" for moment, count in kills.items()), flush=True)
    spans = runs * workload.SPANS_PER_RUN
    print(f"{spans:,} acknowledged spans: none missing, none twice, every cost right")
