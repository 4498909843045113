"""Ingests the files that the shim has left in the store's spool folder."""

import logging
import re
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

from hoptrace._protocol import spool
from hoptrace_analysis import gc_pause
from hoptrace_analysis.model.span import Span
from hoptrace_collector.otlp import protobuf
from hoptrace_collector.otlp.decoded import NotOtlpError
from hoptrace_collector.progress import progress_bar

_log = logging.getLogger("hoptrace")
_COMMIT_SPANS = 8192
_COMMIT_BYTES = 16 * 2**20
_LONG_BYTES = 64 * 2**20
_DAMAGED_SUFFIX = ".damaged"
_TRACE_ID = re.compile(rb"(?=\x0a\x10(.{16}))", re.DOTALL)  # Protobuf field 1, 16 bytes long.


class SpoolReader:
    def __init__(self, folder: Path, add: Callable[[list[Span]], None]) -> None:
        self._folder = folder
        self._add = add
        self._too_new: set[Path] = set()

    @gc_pause.gc_paused()
    def ingest(self) -> None:
        """Ingest every waiting file. A file is removed only after its spans are committed."""
        spans: list[Span] = []
        new_suffixes: dict[Path, str | None] = {}
        sizes = self._waiting_files()
        total, done, committed = sum(sizes.values()), 0, 0
        with progress_bar("reading the spool", total, total > _LONG_BYTES) as show:
            for candidate, size in sizes.items():
                if path := spool.claim(candidate):
                    self._read(path, spans, new_suffixes)
                show(done := done + size)
                if len(spans) >= _COMMIT_SPANS or done - committed >= _COMMIT_BYTES:
                    self._commit(spans, new_suffixes)
                    spans, new_suffixes, committed = [], {}, done
            self._commit(spans, new_suffixes)

    def _waiting_files(self) -> dict[Path, int]:
        sizes = {}
        for path in sorted(self._folder.glob("*")):
            if path.suffix in (spool.OPEN, spool.CLAIMED) and path not in self._too_new:
                with suppress(FileNotFoundError):
                    sizes[path] = path.stat().st_size
        return sizes

    def _read(self, path: Path, spans: list[Span], new_suffixes: dict[Path, str | None]) -> None:
        """Append a file's spans to `spans`, and record what to do with the file afterwards.

        `new_suffixes` gets the suffix to rename the file to, or None if it should be deleted.
        """
        try:
            for body in spool.read(path):
                spans += protobuf.decode_damaged(body).spans
            new_suffixes[path] = None if path.name.startswith(spool.LOCAL) else spool.OWED
        except FileNotFoundError:
            pass  # The shim delivered it in the meantime.
        except spool.NewerFormatError:
            self._too_new.add(path)
            _log.warning(
                "%s was written by a newer hoptrace and is skipped; upgrade hoptrace", path
            )
        except (spool.DamagedError, NotOtlpError) as error:
            new_suffixes[path] = _DAMAGED_SUFFIX
            damaged_path = path.with_suffix(_DAMAGED_SUFFIX)
            _log.warning(
                "a spool file is damaged (%s); the spans before the damage are stored, "
                "and the file is kept as %s",
                error,
                damaged_path,
            )

    def _commit(self, spans: list[Span], new_suffixes: dict[Path, str | None]) -> None:
        self._add(spans)
        for path, suffix in new_suffixes.items():
            with suppress(FileNotFoundError):
                if suffix is None:
                    path.unlink()
                else:
                    path.rename(path.with_suffix(suffix))


def discard_damaged(store: Path, before_ns: int = 0, trace_ids: Collection[str] = ()) -> None:
    """Delete the damaged spool files that are older than `before_ns` or contain these traces."""
    for path in (store / "spool").glob(f"*{_DAMAGED_SUFFIX}"):
        with suppress(FileNotFoundError):
            found_ids = set(_TRACE_ID.findall(path.read_bytes())) if trace_ids else ()
            has_trace = any(trace_id.hex() in trace_ids for trace_id in found_ids)
            if path.stat().st_mtime_ns < before_ns or has_trace:
                path.unlink()
