"""Takes in what the shim has left in the spool."""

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

_log = logging.getLogger("hoptrace")
_BATCH = 8192
_DAMAGED = ".damaged"
_TRACE_ID = re.compile(rb"(?=\x0a\x10(.{16}))", re.DOTALL)  # Field 1, of 16 bytes.


class Intake:
    def __init__(self, folder: Path, add: Callable[[list[Span]], None]) -> None:
        self._folder = folder
        self._add = add
        self._too_new: set[Path] = set()

    @gc_pause.gc_paused()
    def take(self) -> None:
        """A file is removed only once its spans are committed."""
        spans: list[Span] = []
        fates: dict[Path, str | None] = {}
        for waiting in sorted(self._folder.glob("*")):
            if waiting.suffix not in (spool.OPEN, spool.CLAIMED) or waiting in self._too_new:
                continue
            if path := spool.claim(waiting):
                self._read(path, spans, fates)
            if len(spans) >= _BATCH:
                self._commit(spans, fates)
                spans, fates = [], {}
        self._commit(spans, fates)

    def _read(self, path: Path, spans: list[Span], fates: dict[Path, str | None]) -> None:
        """A file's fate is the suffix that it is kept under, or None if it is to go."""
        try:
            for body in spool.read(path):
                spans += protobuf.salvage(body).spans
            fates[path] = None if path.name.startswith(spool.LOCAL) else spool.OWED
        except FileNotFoundError:
            pass  # Its shim has delivered it meanwhile.
        except spool.NewerFormatError:
            self._too_new.add(path)
            _log.warning("%s was written by a later hoptrace and is left as it is; upgrade", path)
        except (spool.DamagedError, NotOtlpError) as error:
            fates[path] = _DAMAGED
            kept = path.with_suffix(_DAMAGED)
            _log.warning(
                "a spool file is damaged (%s); what came before is stored, and it is kept as %s",
                error,
                kept,
            )

    def _commit(self, spans: list[Span], fates: dict[Path, str | None]) -> None:
        self._add(spans)
        for path, suffix in fates.items():
            with suppress(FileNotFoundError):
                if suffix is None:
                    path.unlink()
                else:
                    path.rename(path.with_suffix(suffix))


def discard_damaged(store: Path, before_ns: int = 0, trace_ids: Collection[str] = ()) -> None:
    """The damaged files that are older, or that hold a span of one of these traces."""
    for path in (store / "spool").glob(f"*{_DAMAGED}"):
        with suppress(FileNotFoundError):
            held = set(_TRACE_ID.findall(path.read_bytes())) if trace_ids else ()
            if path.stat().st_mtime_ns < before_ns or any(e.hex() in trace_ids for e in held):
                path.unlink()
