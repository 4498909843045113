"""A real collector process, from start-up to shutdown."""

import shutil
import socket
import subprocess
import sys
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import pytest

from hoptrace_collector import HoptraceError, connect
from support.otlp import PROTOBUF, begun, one_run
from support.processes import RECORDINGS, REPOSITORY, collector, hoptrace, post, report, run

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with collector(tmp_path_factory.mktemp("store")) as process:
        yield process


def test_health(server):
    with urllib.request.urlopen(f"{server.url}/healthz") as reply:
        assert reply.status == 200


@pytest.mark.parametrize("is_replaced", [False, True])
def test_spans_are_refused_once_the_store_is_gone(store, is_replaced):
    body = one_run(1)[0].SerializeToString()
    with collector(store, stderr=subprocess.DEVNULL) as server:
        assert post(server.traces, body, PROTOBUF)[0] == 200
        store.rename(moved := store.with_name("moved"))
        if is_replaced:
            shutil.copytree(moved, store)
        status, _, reply = post(server.traces, body, PROTOBUF)
        assert (status, b"has been removed or replaced" in reply) == (503, True)
        assert post(f"{server.url}/healthz", None)[0] == 503


def test_commands_work_through_the_collector(server):
    file = RECORDINGS / "pydantic_ai_native" / "traces.otlp.jsonl"
    hoptrace("import", file, "--store", server.store)
    assert "coordinator" in [row["agent"] for row in report("agents", "--store", server.url)]
    with pytest.raises(HoptraceError, match="read-only"):
        connect(server.url).sql("delete from internal.spans")


def test_a_query_sees_every_span_acknowledged_before_it(server):
    def send_and_query(seed):
        request, trace_id = one_run(seed)
        post(server.traces, request.SerializeToString(), PROTOBUF)
        return connect(server.store).runs(trace_id)["spans"].item()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(send_and_query, range(100, 116))) == [16] * 16


def test_what_was_acknowledged_survives_a_kill_and_a_resend(store):
    body = one_run(3)[0].SerializeToString()
    for _ in range(2):
        with collector(store) as server:
            assert post(f"{server.url}/v1/traces", body, PROTOBUF)[0] == 200
            server.kill()
        assert connect(store).runs().select("spans", "model_calls").rows() == [(16, 5)]


def test_it_finishes_the_request_in_progress_and_stops_cleanly(store):
    request, trace_id = one_run(4)
    body = request.SerializeToString()
    with collector(store) as server, begun(server, len(body), body[:100]) as connection:
        connect(store).runs()  # Once this returns, the start of the request has been read.
        server.terminate()
        with pytest.raises(OSError):
            while True:
                urllib.request.urlopen(f"{server.url}/healthz").close()
        connection.send(body[100:])
        assert connection.getresponse().status == 200
    assert server.returncode == 0
    assert not (store / "hoptrace.address").exists()
    assert connect(store).runs(trace_id)["spans"].item() == 16


def test_the_address_of_a_dead_collector_is_noticed_even_if_another_has_its_port(store, server):
    with collector(store) as killed:
        post(killed.traces, one_run(5)[0].SerializeToString(), PROTOBUF)
        killed.kill()
    address = store / "hoptrace.address"
    address.write_text(address.read_text().replace(killed.url, server.url))
    assert connect(store).runs()["run_id"].to_list() == [one_run(5)[1]]
    assert not address.exists()


@pytest.mark.parametrize("is_served", [False, True])
def test_agents_commands_and_readers_share_a_store(tmp_path, store, is_served):
    quickstart = [sys.executable, REPOSITORY / "examples" / "quickstart.py"]
    with collector(store) if is_served else nullcontext(), ThreadPoolExecutor(6) as pool:
        agents = [pool.submit(run, quickstart, HOPTRACE_STORE=store) for _ in range(3)]
        command = pool.submit(report, "agents", "--store", store)
        while not all(agent.done() for agent in agents):
            connect(store).handoffs()
        assert [agent.result().stderr for agent in agents] == [""] * 3
        assert isinstance(command.result(), list)
        assert connect(store).runs()["model_calls"].to_list() == [2] * 3


def test_a_busy_port_is_a_one_line_error(store):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        result = hoptrace("serve", "--store", store, "--port", busy.getsockname()[1], check=False)
    [line] = result.stderr.splitlines()
    assert (result.returncode, "already in use" in line, "--port" in line) == (1, True, True)


def test_a_second_collector_for_a_store_is_a_one_line_error(server):
    result = hoptrace("serve", "--store", server.store, "--port", 0, "--grpc-port", 0, check=False)
    [line] = result.stderr.splitlines()
    assert (result.returncode, server.url in line) == (1, True)
    assert connect(server.store).sql("select 1").item() == 1
