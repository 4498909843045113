"""A file's or a pipe's bytes: unzipped, counted, and with the first of them on show."""

import gzip
import io
import zlib
from collections.abc import Callable
from typing import IO, Any

from hoptrace_collector.importers.parts import Problem

_HEAD_BYTES = 4096


class _Previewed(io.RawIOBase):
    """`peek` will not do for a pipe, where it may give a single byte."""

    def __init__(self, read: Callable[[int], bytes]) -> None:
        self._read = read
        self.head = b""
        while len(self.head) < _HEAD_BYTES and (more := read(_HEAD_BYTES - len(self.head))):
            self.head += more
        self._unread = self.head

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data, self._unread = self._unread[: len(buffer)], self._unread[len(buffer) :]
        data = data or self._read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


class Source(_Previewed):
    """Damaged gzip data ends early and sets `problem`, so that readers keep what came before."""

    def __init__(self, file: IO[bytes], advance: Callable[[int], None]) -> None:
        def counted(size: int) -> bytes:
            data = file.read(size)
            advance(len(data))
            return data

        self.problem: Problem | None = None
        raw = _Previewed(counted)
        self._zipped = gzip.GzipFile(fileobj=io.BufferedReader(raw))
        is_zipped = raw.head.startswith(b"\x1f\x8b")
        super().__init__(self._unzipped if is_zipped else lambda size: raw.read(size) or b"")

    def _unzipped(self, size: int) -> bytes:
        try:
            return b"" if self.problem else self._zipped.read1(size)
        except (EOFError, zlib.error, gzip.BadGzipFile):
            self.problem = Problem("its gzip data is cut off or corrupt; copy the file again")
            return b""
