"""A read-only session on a lake: DuckDB, with the store's tables as views of the lake's files."""

import functools
import logging
import re
import secrets
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from tempfile import gettempdir
from typing import Any, TypeVar

import duckdb
import pyarrow as pa
from pyarrow import dataset

from hoptrace._pricing.toml_file import SettingsError
from hoptrace_analysis import facts
from hoptrace_analysis.attribution.settings import FINDINGS, PRICES, SettingsFile
from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.facts import views
from hoptrace_analysis.formatting.humanize import plural
from hoptrace_analysis.model.span import Span
from hoptrace_collector import limits
from hoptrace_collector.lake import settings_files, snapshots, span_files
from hoptrace_collector.lake.snapshots import TABLES, Snapshot, Versions
from hoptrace_collector.lake.storage import Lake
from hoptrace_collector.store import queries
from hoptrace_collector.store.retention import selection
from hoptrace_collector.store.retention.removal import RemovalResult
from hoptrace_collector.store.rows import id_table, registered

T = TypeVar("T")

_log = logging.getLogger("hoptrace")
_CREATE_SPANS_VIEW = f"""
create view internal.spans as
select start_ns as seq, null::struct(first_seq bigint) as prompt, * from (
    from lake_spans anti join lake_repeats using (trace_id, span_id)
    union all select {", ".join(span_files.SCHEMA.names)} from lake_repeats
);
-- A lake's spans have their prompts in them.
create view internal.chunks as
select 0 as seq, '' as trace_id, ''::blob as id, '' as text, ''::blob as children where false;
create macro internal.whole_attributes(attributes, trace_id, seq, prompt) as attributes
"""
_TRACES_OF_RUNS = """
select list(trace_id), min(first_seq), max(last_seq) from internal.traces
where run_id in (from wanted)
"""
_COUNT_RUNS_AND_SPANS = """
select (select count(*) from internal.runs where run_id in (from wanted)), count(*)
from internal.spans where seq between ? and ? and trace_id in (select unnest(?))
"""


class LakeStatus:
    """A lake's latest snapshot, and the span files that the lake has now."""

    def __init__(self, lake: Lake) -> None:
        self.lake = lake.check()
        while True:  # If a job commits meanwhile, the files may not match the snapshot.
            names = snapshots.list_all(lake).keys()
            self.snapshot = _load_snapshot(lake)
            self.span_file_sizes = span_files.list_files(lake)
            self.locations = span_files.locate(lake, self.snapshot.span_files, self.span_file_sizes)
            if snapshots.list_all(lake).keys() <= names:
                break
        self.errors: dict[str, str] = {}  # By the name of the file of settings.
        versions = self.snapshot.versions
        self._current = Versions.current(
            self._valid_version(PRICES, versions.custom_prices),
            self._valid_version(FINDINGS, versions.findings),
        )

    def _valid_version(self, file: SettingsFile[Any], in_snapshot: str) -> str:
        """Return the version of the lake's file or, if that has a mistake, the snapshot's."""
        try:
            found = settings_files.read_from_lake(file, self.lake)
            if (version := found.version()) != in_snapshot:
                found.parse()
        except SettingsError as error:
            self.errors[file.name] = str(error)
            return in_snapshot
        return version

    def caveats(self) -> list[str]:
        """Return a warning for each way in which the snapshot is out of date."""
        lake, snapshot, current = self.lake, self.snapshot, self._current
        causes = []
        if unattributed := [
            name
            for name, size in self.span_file_sizes.items()
            if not snapshot.covers_file(name, size) and name not in snapshot.replaced
        ]:
            day = unattributed[0].split("/")[1].removeprefix("day=")
            files = plural(len(unattributed), "file")
            causes.append(f"leave out {files} of spans not yet attributed, from {day} on")
        if deleted := snapshot.span_files.keys() - self.locations.keys():
            causes.append(f"still count {plural(len(deleted), 'deleted file')} of spans")
        if current.custom_prices != snapshot.versions.custom_prices:
            causes.append("use the prices from before its prices.toml changed")
        if current.findings != snapshot.versions.findings:
            causes.append("have the findings from before its findings.toml changed")
        if current.price_list != snapshot.versions.price_list:
            causes.append(
                f"use the prices of {snapshot.versions.price_list}, not {current.price_list}"
            )
        return [f"the lake's figures {cause}; {_attribute_hint(lake)}" for cause in causes]


class LakeSession:
    """A session whose queries all see the snapshot that was the latest when it was opened."""

    def __init__(self, lake: Lake) -> None:
        self._status = LakeStatus(lake)
        self._lake, self._snapshot = lake, self._status.snapshot
        self._locations = self._status.locations
        self._db = duckdb.connect(
            config={
                "autoinstall_known_extensions": False,
                "python_enable_replacements": False,
                "memory_limit": f"{limits.memory_mb()}MiB",
                # DuckDB creates this folder if a query spills, and removes it afterwards.
                "temp_directory": str(Path(gettempdir(), f"hoptrace-{secrets.token_hex(8)}")),
            }
        )
        try:
            self._create_views()
        except BaseException:
            self._db.close()
            raise

    def close(self) -> None:
        self._db.close()

    def add(self, spans: list[Span]) -> None:
        raise read_only_error(self._lake.address)

    def catch_up(self) -> None:
        """Warn if the facts are out of date. Only `hoptrace attribute` can update them."""
        for caveat in self._status.caveats():
            _warn_once(caveat)

    def query(self, sql: str, parameters: Mapping[str, Any]) -> pa.Table:
        return self._read(lambda: queries.run(self._db, sql, parameters))

    def find_traces(self, run: str | None, user: str | None) -> tuple[list[str], RemovalResult]:
        """Return the traces that deleting a run or a user removes, and what they amount to."""

        def find() -> tuple[list[str], RemovalResult]:
            db = self._db
            # A user is looked for in every span. A dataset would read too many prompts ahead.
            chunks = (
                each for name in self._locations for each in span_files.read(self._lake, name)
            )
            batches = (batch for chunk in chunks for batch in chunk.to_batches())
            db.register("lake_spans", pa.RecordBatchReader.from_batches(span_files.SCHEMA, batches))
            try:
                run_ids = selection.find_by_run_or_user(db, run, user)
            finally:
                self._register_spans()
            with registered(db, "wanted", id_table(run_ids)):
                [(trace_ids, first, last)] = db.execute(_TRACES_OF_RUNS).fetchall()
                if not trace_ids:
                    return [], RemovalResult()
                [counts] = db.execute(_COUNT_RUNS_AND_SPANS, [first, last, trace_ids]).fetchall()
            return trace_ids, RemovalResult(*counts)

        return self._read(find)

    def _read(self, read: Callable[[], T]) -> T:
        """Call `read`, and call it again if a job moved span files while it was running."""
        while True:
            try:
                return read()
            except (HoptraceError, duckdb.Error) as error:
                match = re.search(r"stream registered as '(lake_\w+).*?failed: (.*)", str(error))
                if match is None:
                    raise
            lake = self._lake
            locations = span_files.locate(lake, self._locations, span_files.list_files(lake))
            if locations == self._locations or len(locations) < len(self._locations):
                raise self._unreadable_error(match[1], match[2])
            self._locations = locations
            self._register_spans()

    def _unreadable_error(self, view: str, cause: str) -> HoptraceError:
        lake = self._lake
        if snapshots.next_number(snapshots.list_all(lake)) > self._snapshot.number + 1:
            return HoptraceError(f"{lake.address} changed while it was being read; try again")
        # Facts can be derived again, but spans cannot.
        folder = f"{lake.address}/{snapshots.FACTS_FOLDER}"
        rebuild_fix = f"if its facts are damaged, delete {folder} and {_attribute_hint(lake)}"
        fix = span_files.DAMAGE_FIX if view == "lake_spans" else rebuild_fix
        return HoptraceError(f"cannot read the lake ({cause}); {fix}")

    def _register_spans(self) -> None:
        files = [
            (self._locations[name], file.first_ns, file.last_ns)
            for name, file in self._snapshot.span_files.items()
            if name in self._locations
        ]
        self._db.register("lake_spans", self._build_dataset(span_files.SCHEMA, "start_ns", files))

    def _create_views(self) -> None:
        db, snapshot = self._db, self._snapshot
        db.execute("create schema internal")
        self._register_spans()
        db.register("lake_repeats", self._facts_dataset("lake_repeats"))
        db.execute(_CREATE_SPANS_VIEW)
        for table in facts.TABLES:
            db.register(f"lake_{table.name}", self._facts_dataset(table.name))
            db.execute(f"create view internal.{table.name} as from lake_{table.name}")
        # A value that is at or beyond every span's seq, and differs for each snapshot.
        last_ns = max((file.last_ns for file in snapshot.span_files.values()), default=0)
        derived_seq = min(last_ns + snapshot.number, 2**63 - 1)
        db.execute(
            "create table internal.progress as select ? as derived_by, ?::bigint as derived_seq",
            [repr(snapshot.versions), derived_seq],
        )
        for file, text in ((PRICES, snapshot.prices_text), (FINDINGS, snapshot.findings_text)):
            db.execute(f"create table {file.text_table} as select ? as text", [text])
            db.execute(
                f"create table {file.error_table} as "
                "from (select ?::varchar as message) where message is not null",
                [self._status.errors.get(file.name)],
            )
        for statement in views.statements():
            db.execute(statement)
        db.execute(
            "set global TimeZone = 'UTC';"
            "set enable_external_access = false; set lock_configuration = true"
        )

    def _facts_dataset(self, table: str) -> dataset.Dataset:
        parts = (part for part in self._snapshot.parts if table in part.tables)
        files = [(part.file(table), part.first_ns, part.last_ns) for part in parts]
        return self._build_dataset(TABLES[table], "run_start_ns", files)

    def _build_dataset(
        self, schema: pa.Schema, time_column: str, files: Iterable[tuple[str, int, int]]
    ) -> dataset.Dataset:
        """Build a dataset from files, each given as (name, first time, last time).

        Arrow reads the files, so DuckDB needs neither file access nor an S3 extension. With each
        file's time range, Arrow opens only the files that a query can match.
        """
        file_format = dataset.ParquetFileFormat(page_checksum_verification=True)
        column = dataset.field(time_column)
        fragments = [
            file_format.make_fragment(
                self._lake.path(name), self._lake.filesystem, (column >= first) & (column <= last)
            )
            for name, first, last in files
        ]
        return dataset.FileSystemDataset(fragments, schema, file_format, self._lake.filesystem)


def read_only_error(address: object) -> HoptraceError:
    return HoptraceError(
        f"{address} is a lake, which is read-only; put spans in a store, and `hoptrace export` it"
    )


def _load_snapshot(lake: Lake) -> Snapshot:
    """Return the latest snapshot, or an empty one if the lake has no spans."""
    snapshot, current = snapshots.read_latest(lake), Versions.current("", "")
    if snapshot is None and not span_files.list_files(lake):
        prices = settings_files.read_from_lake(PRICES, lake)
        findings = settings_files.read_from_lake(FINDINGS, lake)
        versions = Versions.current(prices.version(), findings.version())
        return Snapshot(0, versions, prices.text(), {}, [], findings_text=findings.text())
    if snapshot is None:
        raise HoptraceError(f"the lake has spans, but no figures yet; {_attribute_hint(lake)}")
    if snapshot.versions.analysis != current.analysis:
        raise HoptraceError(
            "another version of hoptrace attributed the lake "
            f"(analysis {snapshot.versions.analysis}, not {current.analysis}); "
            f"use that version, or {_attribute_hint(lake)}"
        )
    return snapshot


def _attribute_hint(lake: Lake) -> str:
    return f"run `hoptrace attribute {lake.address}`"


@functools.lru_cache(maxsize=16)
def _warn_once(caveat: str) -> None:
    _log.warning("%s", caveat)
