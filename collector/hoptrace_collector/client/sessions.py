"""Opens a session on a store or a lake.

A store is reached through its collector if one is running, and otherwise by opening its file for
the length of the session.
"""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, Protocol

import pyarrow as pa

from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.model.span import Span
from hoptrace_collector.client.remote import RemoteSession
from hoptrace_collector.client.store_lock import acquire
from hoptrace_collector.lake.address import is_lake


class Session(Protocol):
    """The operations that a store, a collector and a lake have in common."""

    def add(self, spans: list[Span]) -> None: ...
    def catch_up(self) -> None: ...
    def query(self, sql: str, parameters: Mapping[str, Any]) -> pa.Table: ...


@contextmanager
def open_session(target: str | Path, create: bool = False) -> Iterator[Session]:
    """Open a session on a collector's URL, a store's folder or a lake.

    A store that does not exist is created only if `create` is true. Otherwise it reads as empty.
    """
    if is_lake(target):
        from hoptrace_collector.lake.session import LakeSession, read_only_error
        from hoptrace_collector.lake.storage import Lake

        if create:
            raise read_only_error(target)
        with closing(LakeSession(Lake(target))) as lake:
            yield lake
        return
    if isinstance(target, str):
        yield RemoteSession(target)
        return
    if target.exists() and not target.is_dir():
        raise HoptraceError(f"{target} is a file, and a store is a folder; give --store a folder")
    # Imported here, so that a session through a collector does not have to load DuckDB.
    from hoptrace_collector.store.database import Store

    if not create and not has_store(target):
        with closing(Store(None)) as empty_store:
            yield empty_store
        return
    with acquire(target) as collector:
        if collector is not None:
            yield collector
        else:
            with closing(Store(target)) as store:
                yield store


def has_store(folder: Path) -> bool:
    from hoptrace_collector.store.database import DATABASE_FILE

    return (folder / "spool").is_dir() or (folder / DATABASE_FILE).exists()
