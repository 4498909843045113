"""`hoptrace ui`, and the process that it starts."""

import csv
import io
import os
import re
import signal
import socket
import subprocess
import urllib.request
from contextlib import contextmanager

import psutil
import pytest

from support.pages import hostile_run
from support.processes import HOPTRACE, hoptrace
from support.stores import fill

pytestmark = pytest.mark.slow


@contextmanager
def ui(*arguments, **environment):
    command = [*HOPTRACE, "ui", "--port", "0", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=os.environ | environment, **pipes) as process:
        try:
            process.url = re.search(r"http://\S+", process.stdout.readline())[0]
            [process.child] = psutil.Process(process.pid).children()
            yield process
        finally:
            process.kill()


def get(address, **headers):
    try:
        reply = urllib.request.urlopen(urllib.request.Request(address, headers=headers), timeout=60)
    except urllib.error.HTTPError as error:
        reply = error
    with reply:
        return reply.status, reply.read().decode()


def test_ui_serves_downloads_on_loopback_and_exits_quietly(store):
    fill(store, hostile_run().spans)
    with ui("--store", store, STREAMLIT_SERVER_BASE_URL_PATH="elsewhere") as process:
        assert get(f"{process.url}/_stcore/health") == (200, "ok")
        sockets = process.child.net_connections()
        assert {item.laddr.ip for item in sockets} == {"127.0.0.1"}
        assert get(process.url, Host="elsewhere.example")[0] == 403
        for name in ("runs", "agents", "handoffs"):
            printed = hoptrace(name, "--format", "csv", "--store", store).stdout
            assert get(f"{process.url}/download/{name}.csv") == (200, printed)
        matched = get(f"{process.url}/download/runs.csv?status=ok")[1]
        assert list(csv.DictReader(io.StringIO(matched))) == []
        status, cause = get(f"{process.url}/download/span.json?span=zz")
        assert (status, cause[:7]) == (400, "no span")
        process.send_signal(signal.SIGINT)
        assert (process.wait(30), process.stderr.read()) == (0, "")
        assert not process.child.is_running()


def test_the_server_hides_the_token_and_exits_when_its_parent_is_killed(store):
    with ui("--store", store, "--token", "open-sesame") as process:
        assert "open-sesame" not in " ".join(process.child.cmdline())
        process.kill()
        assert process.stderr.read() == ""  # The pipe ends only once the child has exited too.


def test_the_command_exits_if_the_server_dies(store):
    with ui("--store", store) as process:
        process.child.kill()
        assert (process.wait(30), "the dashboards exited" in process.stderr.read()) == (1, True)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [(["--port", "{taken}"], "already in use"), (["--host", "0.0.0.0"], "--token")],
)
def test_bad_options_are_rejected_in_one_line(store, arguments, cause):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        filled = [item.format(taken=taken.getsockname()[1]) for item in arguments]
        result = hoptrace("ui", "--store", store, *filled, check=False)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert cause in result.stderr
