"""No acknowledged span is lost when a process is killed or the disk is full."""

import resource
import subprocess

import pytest

import soak
import workload
from hoptrace._protocol import spool
from hoptrace_collector import connect
from support.otlp import PROTOBUF, one_run
from support.processes import collector, post


@pytest.mark.parametrize(
    "moments",
    [("load", "load", "attribution"), ("import", "reprice", "rebuild", "prune")],
    ids="-".join,
)
@pytest.mark.slow
def test_kills_at_random_moments(tmp_path, moments):
    assert soak.soak(tmp_path, moments, seed=3).acknowledged


@pytest.mark.parametrize("tail_bytes", [1, 5, 200])
def test_a_truncated_spool_file_gives_the_spans_before_the_damage(store, tail_bytes):
    bodies = [one_run(seed)[0].SerializeToString() for seed in range(3)]
    file = spool.Writer(store, spool.LOCAL, 2**30).replace("killed", bodies)
    file.write_bytes(file.read_bytes()[: -len(bodies[2]) - 8 + tail_bytes])
    for _ in range(2):
        assert connect(store).runs()["spans"].to_list() == [16, 16]
    assert [path.suffix for path in (store / "spool").iterdir()] == [".damaged"]


# The lower limit stops a write to the log, and the higher a checkpoint, which is fatal to DuckDB.
@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
@pytest.mark.parametrize("megabytes", [2, 35])
@pytest.mark.slow
def test_a_full_disk_is_a_503_until_there_is_space(store, megabytes):
    acknowledged = 0
    with collector(store, stderr=subprocess.PIPE) as server:
        _, unlimited = resource.prlimit(server.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(server.pid, resource.RLIMIT_FSIZE, (megabytes * 2**20, unlimited))
        for request in workload.Workload().requests(16_000):
            status, _, reply = post(server.traces, request.SerializeToString(), PROTOBUF)
            if status != 200:
                break
            acknowledged += 32
        assert (status, b"the disk is full" in reply) == (503, True)
        assert post(f"{server.url}/healthz", None)[0] == 503
        resource.prlimit(server.pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
        replies = (post(server.traces, request.SerializeToString(), PROTOBUF) for _ in range(3))
        assert any(status == 200 for status, _, _ in replies)
        assert connect(store).runs()["spans"].to_list() == [16] * (acknowledged + 32)
        assert "the disk is full" in connect(store).doctor()["examples"][0][0]
        server.terminate()
        log = server.stderr.read()
    assert ("the disk is full; free some space" in log, "Traceback" in log) == (True, False)
    assert connect(store).sql("from spans").height == 16 * (acknowledged + 32)
