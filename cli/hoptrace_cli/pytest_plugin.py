"""The `hoptrace_db` fixture. pytest loads this module in every session, so it imports little."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from hoptrace_collector import Client


@pytest.fixture
def hoptrace_db(tmp_path_factory: pytest.TempPathFactory) -> Iterator["Client"]:
    """The runs that this test traces, and no others, as `hoptrace_collector.connect()` gives."""
    from hoptrace_cli.testing import isolated

    with isolated(tmp_path_factory.mktemp("hoptrace")) as db:
        yield db
