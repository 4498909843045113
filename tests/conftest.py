import logging
import os
import socket
import subprocess

import pytest
from hypothesis import Phase, settings
from opentelemetry import context

import hoptrace
from hoptrace import _guard
from hoptrace._tracing import returned_values
from hoptrace_collector import connect

pytest.register_assert_rewrite("support")
from support.processes import needed  # noqa: E402

# Shrinking a generated run takes minutes, so only the thorough profile does it.
settings.register_profile("default", deadline=None, derandomize=True, phases=[Phase.generate])
settings.register_profile("thorough", deadline=None, max_examples=2000, phases=list(Phase))
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "default"))


@pytest.fixture(autouse=True, scope="session")
def _clean_environment():
    for name in list(os.environ):
        if name.startswith(("HOPTRACE_", "OTEL_")):
            del os.environ[name]
    # With it, each of the hundreds of commands that the tests run would compile the source anew.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"


@pytest.fixture
def traced(store, caplog, request):
    """Turns the shim on. Calling it gives the store, with all that was traced so far.

    The shim turns its own faults into warnings, so a warning fails the test unless it is expected.
    """
    defaults = {"store": store, "capture_content": True, "redact": ()}
    hoptrace.init(**defaults)
    _guard._warned.clear()
    returned_values._entries.clear()
    token = context.attach(context.Context())

    def read():
        assert hoptrace.flush()
        return connect(store)

    yield read
    context.detach(token)
    hoptrace.init(**defaults)
    if not request.node.get_closest_marker("warns"):
        records = caplog.get_records("call")
        assert [r.getMessage() for r in records if r.levelno >= logging.WARNING] == []


@pytest.fixture
def redis_url(tmp_path):
    program = needed("redis-server")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [program, "--bind", "127.0.0.1", "--port", str(port), "--save", "", "--dir", tmp_path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert any("Ready to accept connections" in line for line in server.stdout)
            yield f"redis://127.0.0.1:{port}"
        finally:
            server.terminate()
