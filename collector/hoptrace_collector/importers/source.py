"""The bytes of a file or pipe as a stream, with gzip removed and the first bytes available."""

import gzip
import io
import zlib
from collections.abc import Callable
from typing import IO, Any

from hoptrace_collector.importers.results import Problem

_HEAD_BYTES = 4096
_GZIP_MAGIC = b"\x1f\x8b"


class _StreamWithHead(io.RawIOBase):
    """A stream whose first bytes can be inspected, as `head`, without being consumed.

    `BufferedReader.peek` is not enough, because on a pipe it may return a single byte.
    """

    def __init__(self, read: Callable[[int], bytes]) -> None:
        self._read = read
        self.head = b""
        while len(self.head) < _HEAD_BYTES and (data := read(_HEAD_BYTES - len(self.head))):
            self.head += data
        self._unread_head = self.head

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size = len(buffer)
        data, self._unread_head = self._unread_head[:size], self._unread_head[size:]
        data = data or self._read(size)
        buffer[: len(data)] = data
        return len(data)


class Source(_StreamWithHead):
    """A file's contents, decompressed if they are gzipped.

    `on_read` receives the size of each read from the file itself. Damaged gzip data ends the stream
    early and sets `problem`, instead of raising, so that readers keep what came before the damage.
    """

    def __init__(self, file: IO[bytes], on_read: Callable[[int], None]) -> None:
        def read_and_report(size: int) -> bytes:
            data = file.read(size)
            on_read(len(data))
            return data

        self.problem: Problem | None = None
        raw = _StreamWithHead(read_and_report)
        self._gzip_file = gzip.GzipFile(fileobj=io.BufferedReader(raw))
        is_gzipped = raw.head.startswith(_GZIP_MAGIC)
        super().__init__(self._decompress if is_gzipped else lambda size: raw.read(size) or b"")

    def _decompress(self, size: int) -> bytes:
        try:
            return b"" if self.problem else self._gzip_file.read1(size)
        except (EOFError, zlib.error, gzip.BadGzipFile):
            self.problem = Problem("its gzip data is cut off or corrupt; copy the file again")
            return b""
