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


class ListSink(list):
    add = list.append


def count_spans(store):
    return connect(store).sql("select count(*) from spans").item()


def test_a_folder_is_searched_and_a_second_import_changes_nothing(tmp_path, store):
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
    result = hoptrace("import", folder, "--store", store)
    assert result.stdout.splitlines()[-1] == "imported 32 spans from 2 files; skipped 2 other files"
    [line] = result.stderr.splitlines()
    assert "package.json: skipped" in line
    before = connect(store).agents()
    hoptrace("import", folder, "--store", store)
    assert (count_spans(store), connect(store).agents().equals(before)) == (32, True)


def test_a_folder_fails_if_it_has_no_traces_or_damaged_ones(tmp_path):
    [report] = import_files(ListSink(), [tmp_path])
    assert "holds no trace files" in report.problems[0]
    (tmp_path / "truncated").write_text(FIRST[:100])
    [report] = import_files(ListSink(), [tmp_path])
    assert "cut off" in report.problems[0]


def test_files_that_share_a_made_up_trace_id_are_reported(tmp_path):
    trace = {"spans": [{"traceID": "T", "spanID": "S", "startTime": 1, "duration": 1}]}
    for name in "ab":
        (tmp_path / name).write_text(json.dumps(trace))
    assert [report.shared_ids for report in import_files(ListSink(), [tmp_path])] == [set(), {"T"}]


@pytest.mark.parametrize("arguments", [["-"], []])
def test_standard_input_is_imported(store, arguments):
    text = FIRST + "oops\n" + SECOND
    result = hoptrace("import", *arguments, "--store", store, input=text, check=False)
    assert (result.returncode, result.stdout) == (1, "standard input: imported 32 spans\n")
    assert result.stderr.startswith("hoptrace: standard input: line 2: not valid JSON")
    assert count_spans(store) == 32


def test_an_open_pipe_does_not_lock_the_store(store):
    command = [*HOPTRACE, "import", "--store", str(store)]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as process:
        # This is more than a pipe buffers, so the command is reading when the write returns.
        process.stdin.write(FIRST.encode() * 20)
        assert count_spans(store) == 0
    assert (process.returncode, count_spans(store)) == (0, 16)


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_terminal_gets_a_progress_bar_and_is_not_read_as_input(tmp_path, store):
    (tmp_path / "a.jsonl").write_text(FIRST)
    controller, terminal = os.openpty()
    command = [*HOPTRACE, "import", "--store", str(store)]
    options = {"stdin": terminal, "stdout": subprocess.PIPE, "text": True, "timeout": 60}
    rejected = subprocess.run(command, stderr=subprocess.PIPE, **options)
    assert (rejected.returncode, "nothing to import" in rejected.stderr) == (1, True)
    environment = os.environ | {"TERM": "xterm"}
    result = subprocess.run(
        [*command, tmp_path / "a.jsonl"], stderr=terminal, env=environment, **options
    )
    assert result.stdout.endswith("a.jsonl: imported 16 spans\n")
    assert b"kB" in os.read(controller, 4096)
    os.close(controller)
    os.close(terminal)
