"""A lake as a session that only reads: DuckDB, with the store's tables as views of the files."""

import functools
import logging
import re
import secrets
from collections.abc import Iterable, Mapping
from pathlib import Path
from tempfile import gettempdir
from typing import Any

import duckdb
import pyarrow as pa
from pyarrow import dataset

from hoptrace_analysis import facts, views
from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.formatting.humanize import plural
from hoptrace_analysis.model.span import Span
from hoptrace_collector import limits
from hoptrace_collector.lake import custom_prices, snapshots, span_files
from hoptrace_collector.lake.snapshots import TABLES, Snapshot, Versions
from hoptrace_collector.lake.storage import Lake
from hoptrace_collector.store import queries

_log = logging.getLogger("hoptrace")
_SPANS = f"""
create view internal.spans as select start_ns as seq, * from (
    from lake_spans anti join lake_repeats using (trace_id, span_id)
    union all select {", ".join(span_files.SCHEMA.names)} from lake_repeats
)
"""


class Standing:
    """The latest snapshot, and the files of spans as they are now."""

    def __init__(self, lake: Lake) -> None:
        self.lake = lake.check()
        self.snapshot = _snapshot(lake)
        self.sizes = span_files.files(lake)

    def caveats(self) -> list[str]:
        lake, made = self.lake, self.snapshot
        now = Versions.current(custom_prices.of_lake(lake).version())
        causes = []
        if new := [name for name, size in self.sizes.items() if not made.covers(name, size)]:
            day = new[0].split("/")[1].removeprefix("day=")
            files = plural(len(new), "file")
            causes.append(f"leave out {files} of spans not yet attributed, from {day} on")
        if gone := made.spans.keys() - self.sizes.keys():
            causes.append(f"still count {plural(len(gone), 'file')} of spans since deleted")
        if now.own_prices != made.versions.own_prices:
            causes.append("have the prices from before its prices.toml changed")
        if now.price_list != made.versions.price_list:
            causes.append(f"have the prices of {made.versions.price_list}, not {now.price_list}")
        return [f"the lake's figures {cause}; {_remedy(lake)}" for cause in causes]


class LakeSession:
    """Every query sees the one snapshot that was the latest when it was opened."""

    def __init__(self, lake: Lake) -> None:
        self._standing = Standing(lake)
        self._lake, self._snapshot = lake, self._standing.snapshot
        self._db = duckdb.connect(
            config={
                "autoinstall_known_extensions": False,
                "python_enable_replacements": False,
                "memory_limit": f"{limits.memory_mb()}MiB",
                # DuckDB makes it if a query spills, and removes it.
                "temp_directory": str(Path(gettempdir(), f"hoptrace-{secrets.token_hex(8)}")),
            }
        )
        try:
            self._make_views()
        except BaseException:
            self._db.close()
            raise

    def close(self) -> None:
        self._db.close()

    def add(self, spans: list[Span]) -> None:
        raise refusal(self._lake.address)

    def catch_up(self) -> None:
        """It cannot, so it says how far behind it is."""
        for caveat in self._standing.caveats():
            _warn_once(caveat)

    def query(self, sql: str, parameters: Mapping[str, Any]) -> pa.Table:
        try:
            return queries.run(self._db, sql, parameters)
        except HoptraceError as error:
            found = re.search(r"the stream registered as '(lake_\w+).*?failed: (.*)", str(error))
            if found is None:
                raise
            # Facts can be made again. Spans are the only record.
            folder = self._lake.address + "/" + snapshots.FACTS
            remake = f"if its facts are damaged, delete {folder} and {_remedy(self._lake)}"
            remedy = span_files.REMEDY if found[1] == "lake_spans" else remake
            raise HoptraceError(f"cannot read the lake ({found[2]}); {remedy}") from None

    def _make_views(self) -> None:
        db, made = self._db, self._snapshot
        db.execute("create schema internal")
        spans = [
            (name, file.first_ns, file.last_ns)
            for name, file in made.spans.items()
            if name in self._standing.sizes
        ]
        db.register("lake_spans", self._dataset(span_files.SCHEMA, "start_ns", spans))
        db.register("lake_repeats", self._facts("lake_repeats"))
        db.execute(_SPANS)
        for table in facts.TABLES:
            db.register(f"lake_{table.name}", self._facts(table.name))
            db.execute(f"create view internal.{table.name} as from lake_{table.name}")
        # Beyond every span, and different for each snapshot.
        reach = min(max((last for *_, last in spans), default=0) + made.number, 2**63 - 1)
        db.execute(
            "create table internal.progress as select ? as derived_by, ?::bigint as derived_seq",
            [repr(made.versions), reach],
        )
        db.execute("create table internal.own_prices as select ? as text", [made.prices])
        for statement in views.statements():
            db.execute(statement)
        db.execute(
            "set global TimeZone = 'UTC';"
            "set enable_external_access = false; set lock_configuration = true"
        )

    def _facts(self, table: str) -> dataset.Dataset:
        parts = (part for part in self._snapshot.parts if table in part.tables)
        files = [(part.file(table), part.first_ns, part.last_ns) for part in parts]
        return self._dataset(TABLES[table], "run_start_ns", files)

    def _dataset(
        self, schema: pa.Schema, time: str, files: Iterable[tuple[str, int, int]]
    ) -> dataset.Dataset:
        """Arrow reads the files, so DuckDB needs no access to any, nor an extension for S3.

        Knowing each file's times, it opens only those that a query can concern.
        """
        form = dataset.ParquetFileFormat(page_checksum_verification=True)
        column = dataset.field(time)
        fragments = [
            form.make_fragment(
                self._lake.path(name), self._lake.filesystem, (column >= first) & (column <= last)
            )
            for name, first, last in files
        ]
        return dataset.FileSystemDataset(fragments, schema, form, self._lake.filesystem)


def refusal(address: object) -> HoptraceError:
    return HoptraceError(
        f"{address} is a lake, which is read-only; put spans in a store, and `hoptrace export` it"
    )


def _snapshot(lake: Lake) -> Snapshot:
    found, now = snapshots.latest(lake), Versions.current("")
    if found is None and not span_files.files(lake):
        prices = custom_prices.of_lake(lake)
        return Snapshot(0, Versions.current(prices.version()), prices.text(), {}, [])
    if found is None:
        raise HoptraceError(f"the lake has spans, but no figures yet; {_remedy(lake)}")
    if found.versions.analysis != now.analysis:
        raise HoptraceError(
            f"another version of hoptrace attributed the lake (analysis {found.versions.analysis}, "
            f"not {now.analysis}); use that version, or {_remedy(lake)}"
        )
    return found


def _remedy(lake: Lake) -> str:
    return f"run `hoptrace attribute {lake.address}`"


@functools.lru_cache(maxsize=16)
def _warn_once(caveat: str) -> None:
    _log.warning("%s", caveat)
