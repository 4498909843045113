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


def test_it_serves_downloads_on_loopback_and_ends_quietly(store):
    fill(store, hostile_run().spans)
    with ui("--store", store, STREAMLIT_SERVER_BASE_URL_PATH="elsewhere") as process:
        assert get(f"{process.url}/_stcore/health") == (200, "ok")
        sockets = process.child.net_connections()
        assert {each.laddr.ip for each in sockets} == {"127.0.0.1"}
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


def test_the_pages_end_with_a_parent_that_is_killed_and_hide_its_token(store):
    with ui("--store", store, "--token", "open-sesame") as process:
        assert "open-sesame" not in " ".join(process.child.cmdline())
        process.kill()
        assert process.stderr.read() == ""  # It ends only when the child has let go of it too.


def test_the_command_ends_if_the_pages_do(store):
    with ui("--store", store) as process:
        process.child.kill()
        assert (process.wait(30), "the dashboards ended" in process.stderr.read()) == (1, True)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [(["--port", "{taken}"], "already in use"), (["--host", "0.0.0.0"], "--token")],
)
def test_it_refuses_in_one_line(store, arguments, cause):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        given = [each.format(taken=taken.getsockname()[1]) for each in arguments]
        done = hoptrace("ui", "--store", store, *given, check=False)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert cause in done.stderr
