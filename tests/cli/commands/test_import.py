import gzip
import json
import os
import subprocess
import sys

import pytest

import workload
from hoptrace_collector import connect
from hoptrace_collector.importers.import_files import import_files
from support.processes import HOPTRACE, hoptrace

REQUESTS = [next(workload.Workload(seed).requests(1)) for seed in (1, 2)]
FIRST, SECOND = (json.dumps(workload.to_json(request)) + "\n" for request in REQUESTS)


class Batches(list):
    add = list.append


def count(store):
    return connect(store).sql("select count(*) from spans").item()


def test_a_folder_is_searched_and_twice_changes_nothing(tmp_path, store):
    folder = tmp_path / "traces"
    for name, content in {
        "a.jsonl": FIRST.encode(),
        "deep/er/no-suffix": gzip.compress(REQUESTS[1].SerializeToString()),
        "package.json": b'{"name": "app"}',
        "LICENSE": b"Free to use.",
        "README.md": b"Like so: " + FIRST.encode(),
        ".git/old.json": FIRST.encode(),
    }.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    done = hoptrace("import", folder, "--store", store)
    assert done.stdout.splitlines()[-1] == "imported 32 spans from 2 files; skipped 2 other files"
    [line] = done.stderr.splitlines()
    assert "package.json: skipped" in line
    before = connect(store).agents()
    hoptrace("import", folder, "--store", store)
    assert (count(store), connect(store).agents().equals(before)) == (32, True)


def test_a_folder_fails_if_it_has_no_traces_or_damaged_ones(tmp_path):
    [report] = import_files(Batches(), [tmp_path])
    assert "holds no trace files" in report.problems[0]
    (tmp_path / "cut").write_text(FIRST[:100])
    [report] = import_files(Batches(), [tmp_path])
    assert "cut off" in report.problems[0]


def test_files_that_share_a_made_up_trace_id_are_pointed_out(tmp_path):
    trace = {"spans": [{"traceID": "T", "spanID": "S", "startTime": 1, "duration": 1}]}
    for name in "ab":
        (tmp_path / name).write_text(json.dumps(trace))
    assert [r.shared_ids for r in import_files(Batches(), [tmp_path])] == [set(), {"T"}]


@pytest.mark.parametrize("arguments", [["-"], []])
def test_standard_input(store, arguments):
    text = FIRST + "oops\n" + SECOND
    done = hoptrace("import", *arguments, "--store", store, input=text, check=False)
    assert (done.returncode, done.stdout) == (1, "standard input: imported 32 spans\n")
    assert done.stderr.startswith("hoptrace: standard input: line 2: not valid JSON")
    assert count(store) == 32


def test_an_open_pipe_does_not_lock_the_store(store):
    command = [*HOPTRACE, "import", "--store", str(store)]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as process:
        process.stdin.write(FIRST.encode() * 20)  # More than a pipe holds, so it is being read.
        assert count(store) == 0
    assert (process.returncode, count(store)) == (0, 16)


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_terminal_gets_a_progress_bar_and_is_not_read(tmp_path, store):
    (tmp_path / "a.jsonl").write_text(FIRST)
    ours, theirs = os.openpty()
    command = [*HOPTRACE, "import", "--store", str(store)]
    options = {"stdin": theirs, "stdout": subprocess.PIPE, "text": True, "timeout": 60}
    refused = subprocess.run(command, stderr=subprocess.PIPE, **options)
    assert (refused.returncode, "nothing to import" in refused.stderr) == (1, True)
    environment = os.environ | {"TERM": "xterm"}
    done = subprocess.run(
        [*command, tmp_path / "a.jsonl"], stderr=theirs, env=environment, **options
    )
    assert done.stdout.endswith("a.jsonl: imported 16 spans\n")
    assert b"kB" in os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)
