"""Reaches a store: through its collector if one is running, else by opening the file briefly."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, Protocol

import pyarrow as pa

from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.model.span import Span
from hoptrace_collector.client.remote import Remote
from hoptrace_collector.client.store_lock import own
from hoptrace_collector.lake.address import is_lake


class Session(Protocol):
    def add(self, spans: list[Span]) -> None: ...
    def catch_up(self) -> None: ...
    def query(self, sql: str, parameters: Mapping[str, Any]) -> pa.Table: ...


@contextmanager
def session(target: str | Path, create: bool = False) -> Iterator[Session]:
    """`target` is a collector's URL, a store's folder or a lake. Reading does not make one."""
    if is_lake(target):
        from hoptrace_collector.lake.session import LakeSession, refusal
        from hoptrace_collector.lake.storage import Lake

        if create:
            raise refusal(target)
        with closing(LakeSession(Lake(target))) as lake:
            yield lake
        return
    if isinstance(target, str):
        yield Remote(target)
        return
    if target.exists() and not target.is_dir():
        raise HoptraceError(f"{target} is a file, and a store is a folder; give --store a folder")
    # Imported here, so that going through a collector does not pay for DuckDB.
    from hoptrace_collector.store.database import Store

    if not create and not has_store(target):
        with closing(Store(None)) as empty:
            yield empty
        return
    with own(target) as collector:
        if collector is not None:
            yield collector
        else:
            with closing(Store(target)) as store:
                yield store


def has_store(folder: Path) -> bool:
    from hoptrace_collector.store.database import FILE

    return (folder / "spool").is_dir() or (folder / FILE).exists()
