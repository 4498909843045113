"""Running the command, scripts and collectors as real processes."""

import json
import os
import re
import shutil
import subprocess
import sys
import textwrap
import urllib.error
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).parents[2]
RECORDINGS = REPOSITORY / "tests" / "recordings"
RELEASED = REPOSITORY / "tests" / "compatibility" / "fixtures"
HOPTRACE = [sys.executable, "-m", "hoptrace_cli"]


def run(command, cwd=None, check=True, input=None, **environment):
    done = subprocess.run(
        [str(part) for part in command],
        cwd=cwd,
        env=os.environ | {name: str(value) for name, value in environment.items()},
        input=input,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert not check or done.returncode == 0, done.stderr
    return done


def hoptrace(*arguments, **options):
    return run([*HOPTRACE, *arguments], **options)


def report(*arguments, **options):
    return json.loads(hoptrace(*arguments, "--format", "json", **options).stdout)


def script(folder, source, **options):
    (folder / "app.py").write_text(textwrap.dedent(source))
    return run([sys.executable, "app.py"], cwd=folder, **options)


@contextmanager
def collector(store, *arguments, stderr=None, ui=False, **environment):
    """Yields the process, with its `url` and `grpc` address."""
    command = [*HOPTRACE, "serve", "--store", store, "--port", "0", "--grpc-port", "0"]
    command += ["--ui-port", "0"] if ui else ["--no-ui"]
    command = [str(part) for part in (*command, *arguments)]
    options = {"stdout": subprocess.PIPE, "stderr": stderr, "env": os.environ | environment}
    with subprocess.Popen(command, text=True, **options) as process:
        try:
            banner = ""
            while "Ctrl-C" not in banner:
                line = process.stdout.readline()
                assert line, "the collector did not start"
                banner += line
            process.url = re.search(r"(http://\S+)/v1/traces", banner)[1]
            process.grpc = re.search(r"gRPC +(\S+)", banner)[1]
            process.store, process.traces = store, f"{process.url}/v1/traces"
            yield process
        finally:
            process.terminate()


def needed(program):
    """Its path. Without it the test is skipped, but never in CI."""
    path = shutil.which(program)
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")
    return path


def post(url, body, content_type="application/json", **headers):
    """The status, the reply's content type and its body."""
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    request = urllib.request.Request(url, body, {"Content-Type": content_type} | headers)
    try:
        reply = urllib.request.urlopen(request, timeout=60)
    except urllib.error.HTTPError as error:
        reply = error
    with reply:
        return reply.status, reply.headers["Content-Type"], reply.read()


def new_environment(folder, *requirements):
    """A virtual environment with these installed. Returns the folder of its programs."""
    uv = [sys.executable, "-m", "uv", "--quiet"]
    subprocess.run([*uv, "venv", "--clear", "--python", sys.executable, folder], check=True)
    install = ["pip", "install", "--python", folder / "bin" / "python", *requirements]
    subprocess.run([*uv, *install], check=True)
    return folder / "bin"
