import signal
import subprocess

from hoptrace_collector import connect
from support.processes import HOPTRACE, hoptrace
from support.transcripts import truth_of, unpack


def test_importing_says_what_it_read_and_what_the_costs_are(tmp_path, store):
    home = unpack("codex", tmp_path / "home")
    first, caveat = hoptrace("import", home, "--store", store).stdout.splitlines()
    assert first == f"{home}: imported 3 runs and 12 model calls from 4 conversations of Codex"
    assert "a subscription is billed differently" in caveat
    again = hoptrace("import", home, "--store", store).stdout
    assert again == f"{home}: nothing new in 4 conversations of Codex\n"


def test_following_imports_new_files_and_leaves_the_store_free(tmp_path, store):
    home = unpack("codex", tmp_path / "home")
    last = max(home.rglob("*.jsonl"))
    waiting = last.rename(tmp_path / "waiting")
    command = [*HOPTRACE, "import", home, "--follow", "--store", store]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert "imported 2 runs" in process.stdout.readline()
            process.stdout.readline()
            waiting.rename(last)
            assert "Codex: 1 run and 1 model call" in process.stdout.readline()
            assert connect(store).runs().height == truth_of("codex")["prompts"]
        finally:
            process.send_signal(signal.SIGINT)
    assert process.returncode == 0
