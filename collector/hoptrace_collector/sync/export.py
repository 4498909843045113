"""Copies a store's new spans to a lake. The watermark moves only once they are safely there."""

import logging
import secrets
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from hoptrace._pricing.toml_file import SettingsError
from hoptrace_analysis.attribution.settings import FINDINGS, PRICES, SettingsFile
from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.facts.views import WHOLE_ATTRIBUTES
from hoptrace_collector.client.sessions import has_store, open_session
from hoptrace_collector.lake import settings_files, span_files
from hoptrace_collector.lake.batches import concat_in_batches
from hoptrace_collector.lake.storage import Lake, LakeUnreachableError
from hoptrace_collector.store import watermarks
from hoptrace_collector.store.watermarks import Watermark

Query = Callable[[str, Mapping[str, Any]], pa.Table]

_log = logging.getLogger("hoptrace")
_RECEIPTS_FOLDER = "stores"
_PAGE_SPANS = 8192
_PAGE_BYTES = 16 * 2**20
_FILE_BYTES = 96 * 2**20
_FILE_SPANS = 500_000
_MAX_SAMPLES = 32
# Several spans are sampled from each file, since any one may later be superseded or deleted.
_SAMPLES_PER_FILE = 4
_POLL_S = 1.0
_MAX_INTERVAL_S = 300.0
_EARLY_EXPORT_SPANS = 65_536  # With this many spans waiting, export before it is due.

_TEXT_COLUMNS = [field.name for field in span_files.SCHEMA if field.type == pa.string()]
_SEQ_RANGE = "from internal.spans where seq > $after and seq <= $through"
_SIZE = " + ".join(f"coalesce(strlen({column}), 0)" for column in _TEXT_COLUMNS)
_SIZES = f"select seq, {_SIZE} + coalesce(prompt.bytes, 0) {_SEQ_RANGE}"
_PAGE = f"""
select * exclude (prompt) replace ({WHOLE_ATTRIBUTES} as attributes) from (
    select seq, prompt, is_expired, {", ".join(span_files.SCHEMA.names)} {_SEQ_RANGE}
)
"""
_PENDING = "select min(seq), max(seq), count(*) from internal.spans where seq > $after"


@dataclass(slots=True)
class ExportResult:
    spans: int = 0
    files: int = 0
    # Why the store's settings were not copied to the lake, if they were not.
    caveat: str | None = None


def export_store(folder: Path, lake: str) -> ExportResult:
    """Export the store in a folder, through its collector if one is running."""
    if not has_store(folder):
        raise HoptraceError(f"there is no store at {folder}; give --store the folder to export")
    with open_session(folder) as store:
        store.catch_up()
        return export(folder, store.query, Lake(lake).create())


def export(folder: Path, query: Query, lake: Lake) -> ExportResult:
    """Export every span that the store has now and the lake has not yet received."""
    recorded = _ensure_receipt(_load_watermark(folder, query, lake), lake)
    watermark = recorded.verified(_as_select(query))  # Exporting a span twice is harmless.
    watermark, caveat = _export_settings(folder, lake, watermark)
    result = ExportResult(caveat=caveat)
    watermarks.save(folder, lake.address, watermark)
    pages = _read_pages(query, watermark.through_seq)
    for spans in concat_in_batches(pages, _FILE_BYTES, _FILE_SPANS):
        # These spans were exported before their content expired. Sending them again would replace
        # the lake's complete copies.
        is_already_exported = pc.and_(
            spans["is_expired"], pc.less_equal(spans["seq"], recorded.through_seq)
        )
        to_write = (
            spans.filter(pc.invert(is_already_exported))
            if pc.any(is_already_exported).as_py()
            else spans
        )
        result.files += span_files.write(lake, to_write)
        result.spans += len(to_write)
        if not _has_receipt(watermark, lake):
            raise LakeUnreachableError(
                f"{lake.address} disappeared during the export; check its disk"
            )
        # Sample evenly spaced spans, ending with the last.
        step = len(spans) // _SAMPLES_PER_FILE + 1
        sampled = pa.concat_tables(spans[n : n + 1] for n in range(len(spans))[::-step][::-1])
        sample_ids = [*watermark.sample_ids.items(), *_ids_by_seq(sampled).items()]
        through = spans["seq"][-1].as_py()
        watermark = replace(
            watermark, through_seq=through, sample_ids=dict(sample_ids[-_MAX_SAMPLES:])
        )
        watermarks.save(folder, lake.address, watermark)
    return result


def _export_settings(
    folder: Path, lake: Lake, watermark: Watermark
) -> tuple[Watermark, str | None]:
    """Copy each file that can be copied, and say why any other was not."""
    problems = []

    def copy(file: SettingsFile[Any], common_version: str) -> str:
        try:
            return settings_files.export_to_lake(file, folder, lake, common_version)
        except SettingsError as error:
            problems.append(str(error))
            return common_version

    watermark = replace(
        watermark,
        prices_version=copy(PRICES, watermark.prices_version),
        findings_version=copy(FINDINGS, watermark.findings_version),
    )
    return watermark, ". ".join(problems) or None


def record_restore(folder: Path, query: Query, lake: Lake) -> None:
    """Record that every span in the store came from this lake, so none needs to be sent back."""
    newest_sql = "select seq, trace_id, span_id from internal.spans where seq > $after order by seq"
    [(_, last, _)] = _to_tuples(query(_PENDING, {"after": 0}))
    receipt = min(lake.files(_RECEIPTS_FOLDER), default=None)
    if last and receipt:
        sample_ids = _ids_by_seq(query(newest_sql, {"after": last - _MAX_SAMPLES}))
        existing = watermarks.read(folder).get(lake.address, Watermark(is_exporting=False))
        name = receipt.removeprefix(f"{_RECEIPTS_FOLDER}/")
        watermarks.save(
            folder,
            lake.address,
            replace(existing, receipt=name, through_seq=last, sample_ids=sample_ids),
        )


def _load_watermark(folder: Path, query: Query, lake: Lake) -> Watermark:
    """Return the lake's watermark, moved back if the store's file has been replaced."""
    watermark = replace(watermarks.read(folder).get(lake.address, Watermark()), is_exporting=True)
    select = _as_select(query)
    return watermark.verified(select) if watermark.is_contradicted(select) else watermark


def _ensure_receipt(watermark: Watermark, lake: Lake) -> Watermark:
    """Return the watermark if the lake has its receipt, or else start a new one with a receipt."""
    if _has_receipt(watermark, lake):
        return watermark
    if watermark.through_seq:
        _log.warning(
            "%s is not the lake that was there before, so all stored spans are exported again",
            lake.address,
        )
    watermark = Watermark(secrets.token_hex(16))
    lake.put(f"{_RECEIPTS_FOLDER}/{watermark.receipt}", b"A store exports to this lake.\n")
    return watermark


def _has_receipt(watermark: Watermark, lake: Lake) -> bool:
    return (
        watermark.receipt is not None
        and lake.read(f"{_RECEIPTS_FOLDER}/{watermark.receipt}") is not None
    )


def _as_select(query: Query) -> watermarks.Select:
    return lambda sql: _to_tuples(query(sql, {}))


def _ids_by_seq(spans: pa.Table) -> dict[str, str]:
    rows = spans.select(["seq", "trace_id", "span_id"]).to_pylist()
    return {str(row["seq"]): f"{row['trace_id']}-{row['span_id']}" for row in rows}


def _to_tuples(table: pa.Table) -> list[tuple[Any, ...]]:
    return list(zip(*(column.to_pylist() for column in table.columns), strict=True))


def _read_pages(query: Query, after: int) -> Iterator[pa.Table]:
    """Yield the spans after a seq, in order, in tables of limited rows and bytes."""
    [(_, last, _)] = _to_tuples(query(_PENDING, {"after": after}))
    while last is not None and after < last:
        seq_range = {"after": after, "through": min(after + _PAGE_SPANS, last)}
        sizes = sorted(_to_tuples(query(_SIZES, seq_range)))
        if not sizes:  # Retention has left a gap in the seqs.
            [(first, _, _)] = _to_tuples(query(_PENDING, {"after": seq_range["through"]}))
            after = first - 1 if first else last
        page_bytes = 0
        for seq, size in sizes:
            page_bytes += size
            if page_bytes >= _PAGE_BYTES or seq == sizes[-1][0]:
                yield query(_PAGE, {"after": after, "through": seq}).sort_by("seq")
                after, page_bytes = seq, 0


@contextmanager
def export_continuously(folder: Path, query: Query, lake: str) -> Iterator[None]:
    """Export in a background thread for the length of the block, and once more at its end.

    An address that cannot be a lake raises an error at once. A lake that is unreachable is logged
    and retried.
    """
    exporter = _Exporter(folder, query, Lake(lake))
    stopping = threading.Event()

    def poll() -> None:
        while not stopping.wait(_POLL_S):
            exporter.attempt(only_if_due=True)

    thread = threading.Thread(target=poll, name="export")
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join()
        exporter.attempt(only_if_due=False)


class _Exporter:
    """Exports at intervals that double up to a limit.

    A new set-up therefore shows results quickly, and a quiet day creates few files.
    """

    def __init__(self, folder: Path, query: Query, lake: Lake) -> None:
        self._folder, self._query, self._lake = folder, query, lake
        self._interval_s, self._due_at = _POLL_S, time.monotonic()
        self._is_created = self._has_failed = False
        self._reported_caveat: str | None = None
        watermark = _load_watermark(folder, query, lake)
        try:
            self._open_lake()
            watermark = _ensure_receipt(watermark, lake)
        except LakeUnreachableError as error:
            self._report_failure(error)
        # Save it now, before retention can act on a missing or wrong watermark.
        watermarks.save(folder, lake.address, watermark)

    def attempt(self, only_if_due: bool) -> None:
        try:
            if only_if_due and not self._is_due():
                return
            self._open_lake()
            result = export(self._folder, self._query, self._lake)
        except Exception as error:
            self._report_failure(error)
        else:
            if self._has_failed:
                _log.warning("exporting to %s works again", self._lake.address)
            if result.caveat not in (None, self._reported_caveat):
                _log.warning("%s", result.caveat)
            self._has_failed, self._reported_caveat = False, result.caveat
        self._interval_s = min(2 * self._interval_s, _MAX_INTERVAL_S)
        self._due_at = time.monotonic() + self._interval_s

    def _open_lake(self) -> None:
        # Create it only once. If its disk were unmounted later, a second lake would be created
        # under the mount point, and hidden when the disk came back.
        if self._is_created:
            self._lake.check()
        else:
            self._lake.create()
        self._is_created = True

    def _is_due(self) -> bool:
        overdue_s = time.monotonic() - self._due_at
        is_overdue = overdue_s >= 0
        # Even with no new spans, the settings or the lake may have changed.
        if self._has_failed or self._interval_s + overdue_s >= _MAX_INTERVAL_S:
            return is_overdue
        watermark = watermarks.read(self._folder).get(self._lake.address, Watermark())
        [(_, _, pending_spans)] = _to_tuples(
            self._query(_PENDING, {"after": watermark.through_seq})
        )
        return bool(pending_spans >= (1 if is_overdue else _EARLY_EXPORT_SPANS))

    def _report_failure(self, error: Exception) -> None:
        if not self._has_failed:
            _log.error(
                "exporting failed and will be retried; the spans stay in the store: %s",
                error,
                exc_info=not isinstance(error, HoptraceError),
            )
        self._has_failed = True
