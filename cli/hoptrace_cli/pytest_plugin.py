"""The `hoptrace_db` fixture. pytest loads this module in every session, so it must stay light."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from hoptrace_collector import Client


@pytest.fixture
def hoptrace_db(tmp_path_factory: pytest.TempPathFactory) -> Iterator["Client"]:
    """A `hoptrace_collector.connect()` client that sees only the runs that this test traces."""
    from hoptrace_cli.testing import isolated

    with isolated(tmp_path_factory.mktemp("hoptrace")) as db:
        yield db
