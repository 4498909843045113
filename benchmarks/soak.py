"""Kills hoptrace at random moments, and checks that nothing is lost or counted twice.

One store goes through a round of kills. After each kill it must open, contain every acknowledged
span exactly once, and have exactly the facts that follow from its spans.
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

import duckdb

import servers
import workload
from conversations import Conversations
from hoptrace_collector import connect

SENDERS = 3
RUN_TOTALS_SQL = """
select run_id, spans, model_calls, round(cost_usd, 9), input_tokens, status,
    (select count(*) from spans where spans.run_id = runs.run_id),
    (select count(*) from turns where turns.run_id = runs.run_id)
from runs
"""
# What hoptrace is doing at each kill of a round. A collector under load is also attributing.
PHASES = (
    *["load"] * 4,
    *("import", *["load"] * 3, "reprice", "rebuild", "attribution"),
    *(*["load"] * 3, "prune"),
)
LOOP_STEPS = 6
# Every call of a loop has its whole conversation: a system prompt, a task, and two messages a step.
MESSAGES_SQL = """
select sum(json_array_length((attributes ->> 'gen_ai.input.messages')::json)) from spans
where scope = 'conversations' and attributes ->> 'gen_ai.input.messages' is not null
group by trace_id
"""


class Soak:
    def __init__(self, folder, seed):
        self.folder, self.store = Path(folder), Path(folder, "store")
        self.random = random.Random(seed)
        self.workload = workload.Workload(seed)
        self.conversations = Conversations(seed + 10**6)  # The same seed would repeat trace ids.
        self.loop_tokens = {}  # The true input tokens of every generated agent loop, by id.
        self.discount = 0
        self.costs = {}  # The true cost of every generated run, by id.
        self.acknowledged = set()
        self.unanswered = []
        self.kills = Counter()

    def make_requests(self, count, runs):
        """Return `count` requests of `runs` runs and one agent loop each, with their run ids."""
        requests = []
        for _ in range(count):
            request = workload.ExportTraceServiceRequest()
            for _ in range(runs):
                before = self.total_cost()
                request.MergeFrom(next(self.workload.requests(1)))
                self.costs[self.workload.truth.trace_ids[-1]] = self.total_cost() - before
            before, loops = self.total_loop_tokens(), self.conversations
            for part in loops.requests(1, LOOP_STEPS):
                request.MergeFrom(part)
            self.loop_tokens[loop_id := loops.truth.trace_ids[-1]] = (
                self.total_loop_tokens() - before
            )
            requests.append((request, [loop_id, *self.workload.truth.trace_ids[-runs:]]))
        return requests

    def total_loop_tokens(self):
        return sum(agent["input_tokens"] for agent in self.conversations.truth.agents.values())

    def total_cost(self):
        return sum(agent["cost_usd"] for agent in self.workload.truth.agents.values())

    def load(self, is_killed_at_once=True):
        """Kill a collector under load. Like an exporter, first resend the unanswered requests."""
        pending = self.unanswered + self.make_requests(max(24 - len(self.unanswered), 0), 16)
        answered = []
        kill_after = self.random.randrange(1, len(pending)) if is_killed_at_once else len(pending)
        time_to_kill = threading.Event()

        def send(index):
            with suppress(OSError, http.client.HTTPException):
                servers.send(server.url, [pending[index][0].SerializeToString()])
                answered.append(index)
                if len(answered) >= kill_after:
                    time_to_kill.set()

        with (
            servers.collector(self.store, "--no-ui") as server,
            ThreadPoolExecutor(SENDERS) as pool,
        ):
            sent = [pool.submit(send, index) for index in range(len(pending))]
            assert time_to_kill.wait(120), "the collector stopped answering"
            time.sleep(self.random.uniform(0, 0.02 if is_killed_at_once else 0.6))
            server.kill()
        assert not any(future.exception() for future in sent)
        self.acknowledged.update(run for index in answered for run in pending[index][1])
        self.unanswered = [
            request for index, request in enumerate(pending) if index not in answered
        ]

    def attribution(self):
        """Kill a collector after it has answered every request, while it is still attributing."""
        self.load(is_killed_at_once=False)

    def import_(self):
        requests = self.make_requests(20, 32)
        file = self.folder / "runs.jsonl"
        file.write_text(
            "".join(json.dumps(workload.to_json(request)) + "\n" for request, _ in requests)
        )
        self.kill_while_it_writes("import", file)
        self.check()
        self.start_command("import", file).wait()
        self.acknowledged.update(run for _, runs in requests for run in runs)

    def reprice(self):
        """Kill a command that applies new prices."""
        self.discount += 10
        (self.store / "prices.toml").write_text(f'discounts."*" = "{self.discount}%"')
        self.kill_while_it_writes("agents")

    def rebuild(self):
        """Kill the rebuild of the facts that follows an upgrade."""
        with duckdb.connect(self.store / "hoptrace.duckdb") as db:
            db.execute("update internal.progress set derived_by = 'an older ' || derived_by")
        self.kill_while_it_writes("agents")

    def prune(self):
        """Kill a prune, which deletes content and rewrites the file. No figure may change."""
        self.kill_while_it_writes("prune", "--content-older-than", "2100-01-01")

    def start_command(self, *arguments):
        command = [*servers.HOPTRACE, *map(str, arguments), "--store", str(self.store)]
        return subprocess.Popen(command, stdout=subprocess.DEVNULL)

    def kill_while_it_writes(self, *arguments):
        write_ahead_log = self.store / "hoptrace.duckdb.wal"
        with self.start_command(*arguments) as process:
            while process.poll() is None and not write_ahead_log.exists():
                time.sleep(0.005)
            time.sleep(self.random.uniform(0, 1.0))
            self.kills["too late"] += process.poll() is not None
            process.kill()

    def check(self):
        rows = connect(self.store).sql(RUN_TOTALS_SQL).rows()
        assert len(rows) == len({row[0] for row in rows}), "a run counts twice"
        assert self.acknowledged <= {row[0] for row in rows}, "an acknowledged run is missing"
        for run_id, spans, calls, cost, tokens, status, stored, turns in rows:
            assert (stored, status) == (spans, "ok"), run_id
            if run_id in self.loop_tokens:
                expected = 2 * LOOP_STEPS + 1, LOOP_STEPS, self.loop_tokens[run_id]
                assert (spans, calls, tokens) == expected, run_id
            else:
                assert (spans, calls, turns) == (16, 5, 4), run_id
                assert abs(cost - self.costs[run_id] * (1 - self.discount / 100)) < 1e-8, run_id
        messages = connect(self.store).sql(MESSAGES_SQL).to_series()
        assert set(messages) <= {LOOP_STEPS * (LOOP_STEPS + 1)}, "a prompt is not whole"
        assert self.kills["prune"] or len(messages) == sum(r[0] in self.loop_tokens for r in rows)


def soak(folder, phases, seed):
    state = Soak(folder, seed)
    for phase in phases:
        getattr(state, phase.replace("import", "import_"))()
        state.kills[phase] += 1
        state.check()
    return state


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--kills", type=int, default=50, help="kills under load; other kinds come between them"
    )
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    kills, runs = Counter(), 0
    seeds = itertools.count(options.seed)
    while kills["load"] < options.kills:
        with tempfile.TemporaryDirectory() as folder:
            state = soak(folder, PHASES, next(seeds))
        kills, runs = kills + state.kills, runs + len(state.acknowledged)
        print(", ".join(f"{count} {phase}" for phase, count in kills.items()), flush=True)
    print(f"{runs:,} acknowledged runs: no span missing, none duplicated, every total correct")
