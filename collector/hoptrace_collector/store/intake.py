"""Takes in what the shim has left in the spool."""

import logging
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from hoptrace import _spool
from hoptrace_analysis import garbage
from hoptrace_analysis.spans import Span
from hoptrace_collector.otlp import protobuf
from hoptrace_collector.otlp.decoded import NotOtlpError

_log = logging.getLogger("hoptrace")
_BATCH = 8192


class Intake:
    def __init__(self, folder: Path, add: Callable[[list[Span]], None]) -> None:
        self._folder = folder
        self._add = add
        self._too_new: set[Path] = set()

    @garbage.left_alone()
    def take(self) -> None:
        """A file is removed only once its spans are committed."""
        spans: list[Span] = []
        fates: dict[Path, str | None] = {}
        for waiting in sorted(self._folder.glob("*")):
            if waiting.suffix not in (_spool.OPEN, _spool.CLAIMED) or waiting in self._too_new:
                continue
            if path := _spool.claim(waiting):
                self._read(path, spans, fates)
            if len(spans) >= _BATCH:
                self._commit(spans, fates)
                spans, fates = [], {}
        self._commit(spans, fates)

    def _read(self, path: Path, spans: list[Span], fates: dict[Path, str | None]) -> None:
        """A file's fate is the suffix that it is kept under, or None if it is to go."""
        try:
            for body in _spool.read(path):
                spans += protobuf.salvage(body).spans
            fates[path] = None if path.name.startswith(_spool.LOCAL) else _spool.OWED
        except FileNotFoundError:
            pass  # Its shim has delivered it meanwhile.
        except _spool.NewerFormatError:
            self._too_new.add(path)
            _log.warning("%s was written by a later hoptrace and is left as it is; upgrade", path)
        except (_spool.DamagedError, NotOtlpError) as error:
            fates[path] = ".damaged"
            kept = path.with_suffix(".damaged")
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
