"""Times `hoptrace import` on a made-up folder of Claude Code's transcripts, and then again."""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time
import uuid
from datetime import UTC, datetime
from pathlib import Path

import psutil

from hoptrace_collector import connect

_WORDS = [
    f"{a}{b}{c}" for a in "bcdfglmnprst" for b in ("a", "ea", "i", "o", "u") for c in "dlnrst"
]
_TOOLS = ("Read", "Read", "Grep", "Bash", "Edit")


class Writer:
    """Like real ones, its lines repeat each result, and have bookkeeping between them."""

    def __init__(self, seed):
        self.calls = 0
        self._rng = rng = random.Random(seed)
        self._now = 1_796_083_200.0
        self._corpus = "\n".join(
            f"{n:>5}\t{' '.join(rng.choices(_WORDS, k=8))} = {rng.randrange(9999)}"
            for n in range(50_000)
        )

    def session(self, folder):
        session = self._id()
        with (folder / f"{session}.jsonl").open("w") as file:
            for _ in range(self._rng.randint(2, 20)):
                file.writelines(self._turn(folder, session))

    def _turn(self, folder, session, agent=None):
        def line(kind, **fields):
            self._now += self._rng.random() * 3
            timestamp = datetime.fromtimestamp(self._now, UTC).isoformat(timespec="milliseconds")
            common = {"type": kind, "uuid": self._id(), "timestamp": timestamp, "agentId": agent}
            common |= {"sessionId": session, "cwd": "/home/user/shop", "version": "2.1.358"}
            return json.dumps(common | fields) + "\n"

        yield line("user", message={"role": "user", "content": self._text(200)})
        steps = self._rng.randint(1, 30)
        for step in range(steps + 1):
            self.calls += 1
            usage = {"input_tokens": 9, "cache_read_input_tokens": 20_000 + 900 * step}
            usage |= {"cache_creation_input_tokens": 900, "output_tokens": 200}
            message = {"id": f"msg_{self._id()}", "model": "claude-sonnet-4-5", "usage": usage}
            yield line("api-request", params={"model": message["model"]}, tail=self._text(600))
            said = [{"type": "text", "text": self._text(200)}]
            yield line("assistant", message=message | {"content": said})
            if step == steps:
                break
            is_spawn = agent is None and self._rng.random() < 0.01
            tool = {"type": "tool_use", "id": f"toolu_{self._id()}"}
            tool["name"] = "Agent" if is_spawn else self._rng.choice(_TOOLS)
            tool["input"] = {"prompt" if is_spawn else "argument": self._text(150)}
            yield line("assistant", message=message | {"content": [tool]})
            if is_spawn:
                self._subagent(folder, session, tool["id"])
            text = self._text(2500)
            result = {"type": "tool_result", "tool_use_id": tool["id"], "content": text}
            yield line("user", message={"content": [result]}, toolUseResult={"content": text})
            yield line("attachment", attachment={"type": "reminder", "text": self._text(1000)})

    def _subagent(self, folder, session, tool_id):
        path = folder / session / "subagents" / f"agent-{self._id()[:8]}.jsonl"
        path.parent.mkdir(parents=True, exist_ok=True)
        meta = {"agentType": "Explore", "toolUseId": tool_id}
        path.with_suffix(".meta.json").write_text(json.dumps(meta))
        path.write_text("".join(self._turn(folder, session, path.stem)))

    def _text(self, mean):
        size = min(int(self._rng.expovariate(1 / mean)) + 10, 50_000)
        start = self._rng.randrange(len(self._corpus) - size)
        return self._corpus[start : start + size]

    def _id(self):
        return str(uuid.UUID(int=self._rng.getrandbits(128)))


def size_of(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def timed(*arguments):
    """The seconds that a command took, and the peak memory of it and its workers in MB."""
    started, peak = time.monotonic(), 0
    command = [sys.executable, "-m", "hoptrace_cli", *map(str, arguments)]
    process = psutil.Popen(command, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        try:
            family = (process, *process.children(recursive=True))
            peak = max(peak, sum(each.memory_info().rss for each in family))
        except psutil.NoSuchProcess:
            continue
        time.sleep(0.05)
    assert process.returncode == 0
    return f"{time.monotonic() - started:.1f} s, {peak / 1e6:,.0f} MB"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, nargs="+", default=[100, 1000])
    for megabytes in parser.parse_args().megabytes:
        with tempfile.TemporaryDirectory() as scratch:
            folder, store = Path(scratch, "projects", "shop"), Path(scratch, "store")
            folder.mkdir(parents=True)
            writer = Writer(megabytes)
            while size_of(folder) < megabytes * 1e6:
                for _ in range(5):
                    writer.session(folder)
            print(f"{size_of(folder) / 1e6:,.0f} MB, {writer.calls:,} model calls")
            print("  first import:", timed("import", folder, "--store", store))
            print("  second import:", timed("import", folder, "--store", store))
            print(f"  store: {size_of(store) / 1e6:,.0f} MB")
            assert connect(store).agents()["model_calls"].sum() == writer.calls


if __name__ == "__main__":
    main()
