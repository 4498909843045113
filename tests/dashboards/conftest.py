from contextlib import ExitStack

import pytest

from hoptrace_collector.server.access import Access
from hoptrace_dashboards.server.launch import run_dashboards
from support.pages import partly_priced_run
from support.processes import hoptrace
from support.stores import fill


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The demo's store. Tests share it, so they must not write to it."""
    store = tmp_path_factory.mktemp("demo") / "store"
    hoptrace("demo", "--no-ui", "--store", store)
    return store


@pytest.fixture(scope="session")
def partly_priced(tmp_path_factory):
    """A store with unpriced calls. Tests share it, so they must not write to it."""
    store = tmp_path_factory.mktemp("partly_priced") / "store"
    fill(store, partly_priced_run(0, 1000) + partly_priced_run(20, None))
    return store


@pytest.fixture
def serve():
    with ExitStack() as stack:

        def start(store, **access):
            port = stack.enter_context(run_dashboards(store, Access(**access), 0))
            return f"http://127.0.0.1:{port}"

        yield start
