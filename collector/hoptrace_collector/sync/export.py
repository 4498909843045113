"""Copies a store's new spans to a lake. The mark moves only once they are safely there."""

import logging
import secrets
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.pricing.price_file import PricesError
from hoptrace_collector.client.sessions import has_store, session
from hoptrace_collector.lake import custom_prices, span_files
from hoptrace_collector.lake.fact_files import in_lots
from hoptrace_collector.lake.storage import Lake, UnreachableError
from hoptrace_collector.store import watermarks
from hoptrace_collector.store.watermarks import Watermark

Query = Callable[[str, Mapping[str, Any]], pa.Table]

_log = logging.getLogger("hoptrace")
_RECEIPTS = "stores"
_PAGE_SPANS = 8192
_PAGE_BYTES = 16 * 2**20
_FILE_BYTES = 96 * 2**20
_FILE_SPANS = 500_000
_WITNESSES = 32
# Any one may be superseded in the store, or deleted.
_WITNESSES_PER_FILE = 4
_POLL_S = 1.0
_LONGEST_WAIT_S = 300.0
_WORTH_A_FILE = 65_536  # spans

_TEXT = [field.name for field in span_files.SCHEMA if field.type == pa.string()]
_STRETCH = "from internal.spans where seq > $after and seq <= $through"
_SIZES = f"select seq, {' + '.join(f'coalesce(strlen({c}), 0)' for c in _TEXT)} {_STRETCH}"
_PAGE = f"select seq, is_expired, {', '.join(span_files.SCHEMA.names)} {_STRETCH}"
_WAITING = "select min(seq), max(seq), count(*) from internal.spans where seq > $after"


@dataclass(slots=True)
class Exported:
    spans: int = 0
    files: int = 0
    # Why the store's prices were not passed on.
    caveat: str | None = None


def export_store(folder: Path, lake: str) -> Exported:
    """Through the store's collector, if one is running."""
    if not has_store(folder):
        raise HoptraceError(f"there is no store at {folder}; give --store the folder to export")
    with session(folder) as store:
        with suppress(PricesError):  # The spool is taken in first, and only spans are wanted.
            store.catch_up()
        return export(folder, store.query, Lake(lake).create())


def export(folder: Path, query: Query, lake: Lake) -> Exported:
    """Export all that the store holds now and the lake has not received."""
    claimed = _receipted(_credible(folder, query, lake), lake)
    mark = claimed.proven(_select(query))  # To export too much does no harm.
    done = Exported()
    try:
        mark = replace(mark, prices=custom_prices.send(folder, lake, mark.prices))
    except PricesError as error:
        done.caveat = str(error)
    watermarks.save(folder, lake.address, mark)
    for spans in in_lots(_pages(query, mark.through_seq), _FILE_BYTES, _FILE_SPANS):
        # These went before they expired, and would now take the place of their whole records.
        is_sent = pc.and_(spans["is_expired"], pc.less_equal(spans["seq"], claimed.through_seq))
        due = spans.filter(pc.invert(is_sent)) if pc.any(is_sent).as_py() else spans
        done.files += span_files.write(lake, due)
        done.spans += len(due)
        if not _has_receipt(mark, lake):
            raise UnreachableError(f"{lake.address} went away during the export; check its disk")
        step = len(spans) // _WITNESSES_PER_FILE + 1
        chosen = pa.concat_tables(spans[n : n + 1] for n in range(len(spans))[::-step][::-1])
        witnesses = [*mark.witnesses.items(), *_ids(chosen).items()]
        through = spans["seq"][-1].as_py()
        mark = replace(mark, through_seq=through, witnesses=dict(witnesses[-_WITNESSES:]))
        watermarks.save(folder, lake.address, mark)
    return done


def note_restored(folder: Path, query: Query, lake: Lake) -> None:
    """The store holds only spans from this lake, so they need not be sent back."""
    newest = "select seq, trace_id, span_id from internal.spans where seq > $after order by seq"
    [(_, last, _)] = _rows(query(_WAITING, {"after": 0}))
    receipt = min(lake.files(_RECEIPTS), default=None)
    if last and receipt:
        witnesses = _ids(query(newest, {"after": last - _WITNESSES}))
        known = watermarks.read(folder).get(lake.address, Watermark(is_exporting=False))
        name = receipt.removeprefix(f"{_RECEIPTS}/")
        watermarks.save(
            folder,
            lake.address,
            replace(known, receipt=name, through_seq=last, witnesses=witnesses),
        )


def _credible(folder: Path, query: Query, lake: Lake) -> Watermark:
    """The lake's mark, put back if the store's file has been replaced."""
    mark = replace(watermarks.read(folder).get(lake.address, Watermark()), is_exporting=True)
    return mark.proven(_select(query)) if mark.is_belied(_select(query)) else mark


def _receipted(mark: Watermark, lake: Lake) -> Watermark:
    """The same, or a new one if this is not the lake that it was made for."""
    if _has_receipt(mark, lake):
        return mark
    if mark.through_seq:
        _log.warning(
            "%s is not the lake that was there before, and gets all that the store still holds",
            lake.address,
        )
    mark = Watermark(secrets.token_hex(16))
    lake.put(f"{_RECEIPTS}/{mark.receipt}", b"A store exports to this lake.\n")
    return mark


def _has_receipt(mark: Watermark, lake: Lake) -> bool:
    return mark.receipt is not None and lake.read(f"{_RECEIPTS}/{mark.receipt}") is not None


def _select(query: Query) -> watermarks.Select:
    return lambda sql: _rows(query(sql, {}))


def _ids(spans: pa.Table) -> dict[str, str]:
    rows = spans.select(["seq", "trace_id", "span_id"]).to_pylist()
    return {str(row["seq"]): f"{row['trace_id']}-{row['span_id']}" for row in rows}


def _rows(table: pa.Table) -> list[tuple[Any, ...]]:
    return list(zip(*(column.to_pylist() for column in table.columns), strict=True))


def _pages(query: Query, after: int) -> Iterator[pa.Table]:
    [(_, last, _)] = _rows(query(_WAITING, {"after": after}))
    while last is not None and after < last:
        stretch = {"after": after, "through": min(after + _PAGE_SPANS, last)}
        sizes = sorted(_rows(query(_SIZES, stretch)))
        if not sizes:  # Retention has left a gap.
            [(first, _, _)] = _rows(query(_WAITING, {"after": stretch["through"]}))
            after = first - 1 if first else last
        page_bytes = 0
        for seq, size in sizes:
            page_bytes += size
            if page_bytes >= _PAGE_BYTES or seq == sizes[-1][0]:
                yield query(_PAGE, {"after": after, "through": seq}).sort_by("seq")
                after, page_bytes = seq, 0


@contextmanager
def continually(folder: Path, query: Query, lake: str) -> Iterator[None]:
    """Export in a thread, and once more at the end.

    A place that cannot be a lake is an error. One out of reach is logged, and tried again.
    """
    exporter = _Exporter(folder, query, Lake(lake))
    stopping = threading.Event()

    def follow() -> None:
        while not stopping.wait(_POLL_S):
            exporter.attempt(only_if_due=True)

    thread = threading.Thread(target=follow, name="export")
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join()
        exporter.attempt(only_if_due=False)


class _Exporter:
    """The waits double up to a limit: a new set-up soon shows, and a quiet day makes few files."""

    def __init__(self, folder: Path, query: Query, lake: Lake) -> None:
        self._folder, self._query, self._lake = folder, query, lake
        self._wait_s, self._due_at = _POLL_S, time.monotonic()
        self._is_made = self._has_failed = False
        self._reported: str | None = None
        mark = _credible(folder, query, lake)
        try:
            self._open()
            mark = _receipted(mark, lake)
        except UnreachableError as error:
            self._fail(error)
        # Before retention can act on a mark that is missing or untrue.
        watermarks.save(folder, lake.address, mark)

    def attempt(self, only_if_due: bool) -> None:
        try:
            if only_if_due and not self._is_due():
                return
            self._open()
            done = export(self._folder, self._query, self._lake)
        except Exception as error:
            self._fail(error)
        else:
            if self._has_failed:
                _log.warning("exporting to %s works again", self._lake.address)
            if done.caveat not in (None, self._reported):
                _log.warning("%s", done.caveat)
            self._has_failed, self._reported = False, done.caveat
        self._wait_s = min(2 * self._wait_s, _LONGEST_WAIT_S)
        self._due_at = time.monotonic() + self._wait_s

    def _open(self) -> None:
        # Made only once: if its disk were unmounted, a new lake would hide beneath the mount.
        self._lake.check() if self._is_made else self._lake.create()
        self._is_made = True

    def _is_due(self) -> bool:
        overdue_s = time.monotonic() - self._due_at
        is_time = overdue_s >= 0
        # Even with no new spans, the prices or the lake may have changed.
        if self._has_failed or self._wait_s + overdue_s >= _LONGEST_WAIT_S:
            return is_time
        mark = watermarks.read(self._folder).get(self._lake.address, Watermark())
        [(_, _, waiting)] = _rows(self._query(_WAITING, {"after": mark.through_seq}))
        return bool(waiting >= (1 if is_time else _WORTH_A_FILE))

    def _fail(self, error: Exception) -> None:
        if not self._has_failed:
            _log.error(
                "exporting is held up, and the spans wait in the store: %s",
                error,
                exc_info=not isinstance(error, HoptraceError),
            )
        self._has_failed = True
