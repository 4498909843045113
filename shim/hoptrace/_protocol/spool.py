"""The spool: files of OTLP that wait for a command or a collector to take them in.

A file is the line `hoptrace-spool 1`, then frames: a length and a CRC-32 (four bytes each,
big-endian), then one protobuf `ExportTraceServiceRequest`.

There are no locks. A reader claims a file by renaming it. A writer that finds its file gone after
a write repeats the write in a new file, and the store drops the duplicates.
"""

import hashlib
import os
import struct
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

_MAGIC = b"hoptrace-spool "
_HEADER = _MAGIC + b"1\n"
_FRAME = struct.Struct(">II")
_FILE_BYTES = 8 * 2**20

OPEN = ".otlp"
CLAIMED = ".claimed"
# Taken in by the local store, but still owed to an endpoint.
OWED = ".owed"
LOCAL = "local"


class DamagedError(Exception):
    """The rest of the file cannot be read."""


class FullError(OSError):
    """The spool has reached its limit."""


class NewerFormatError(Exception):
    """A later hoptrace wrote the file."""


def prepare(store: Path) -> Path:
    """Make the store's folders if need be, and return the spool's."""
    folder = store / "spool"
    if not folder.is_dir():
        is_ours = not store.exists() or not any(store.iterdir())
        store.mkdir(parents=True, exist_ok=True, mode=0o700)
        folder.mkdir(exist_ok=True)
        # In a folder that holds other things, ignore only what is ours.
        ignored = "*\n" if is_ours else "/.gitignore\n/spool/\n/hoptrace.*\n"
        if not (store / ".gitignore").exists():
            (store / ".gitignore").write_text(ignored)
    return folder


def addressee(url: str | None) -> str:
    """The prefix of the files meant for `url`, so that spans never go to another endpoint."""
    return f"to{hashlib.sha256(url.encode()).hexdigest()[:12]}" if url else LOCAL


class Writer:
    def __init__(self, store: Path, prefix: str, limit_bytes: int) -> None:
        self._store = store
        self._prefix = prefix
        self._limit_bytes = limit_bytes
        self._path: Path | None = None
        self._room = 0

    def append(self, requests: list[bytes]) -> None:
        data = _frames(requests)
        # Forgotten first: after a failed write, nothing may follow the half-written frame.
        path, self._path = self._path, None
        if path is None or len(data) > self._room or not _extend(path, data):
            # Measured for each new file, since other processes fill the spool too.
            self._room = self._limit_bytes - _size(prepare(self._store))
            if len(data) > self._room:
                raise FullError(f"the spool is at its limit of {self._limit_bytes / 2**20:g} MB")
            path = self.replace(f"{time.time_ns()}-{os.urandom(4).hex()}", requests)
        self._path = path
        self._room -= len(data)

    def replace(self, name: str, requests: list[bytes]) -> Path:
        """Write a whole file at once, whatever the limit."""
        draft = prepare(self._store) / f"{self._prefix}-{name}.draft"
        try:
            draft.write_bytes(_HEADER + _frames(requests))
            return draft.replace(draft.with_suffix(OPEN))
        except OSError:
            draft.unlink(missing_ok=True)
            raise


def _frames(requests: list[bytes]) -> bytes:
    return b"".join(_FRAME.pack(len(body), zlib.crc32(body)) + body for body in requests)


def _size(folder: Path) -> int:
    total = 0
    for file in folder.iterdir():
        with suppress(FileNotFoundError):
            total += file.stat().st_size
    return total


def _extend(path: Path, data: bytes) -> bool:
    try:
        with path.open("r+b") as file:
            if file.seek(0, os.SEEK_END) > _FILE_BYTES:
                return False
            file.write(data)
    except FileNotFoundError:
        return False
    return path.exists()


def claim(path: Path) -> Path | None:
    """Take a file from its writer. None if somebody else was quicker."""
    try:
        return path.replace(path.with_suffix(CLAIMED)) if path.suffix == OPEN else path
    except (FileNotFoundError, PermissionError):
        return None


def read(path: Path) -> Iterator[bytes]:
    """Each request in a claimed file, up to any damage."""
    with path.open("rb") as file:
        header = file.readline(len(_HEADER) + 8)
        if header != _HEADER:
            if header.startswith(_MAGIC) and header.endswith(b"\n"):
                raise NewerFormatError(header.decode(errors="replace").strip())
            raise DamagedError("it does not begin as a spool file does")
        while True:
            offset = file.tell()
            try:
                body = _frame(file.read, path.stat().st_size - offset)
            except DamagedError:
                # The writer may be half-way through the write that our claim interrupted.
                time.sleep(0.05)
                file.seek(offset)
                body = _frame(file.read, path.stat().st_size - offset)
            if body is None:
                return
            yield body


def _frame(read: Callable[[int], bytes], left: int) -> bytes | None:
    if not left:
        return None
    if left >= _FRAME.size:
        size, checksum = _FRAME.unpack(read(_FRAME.size))
        if size <= left and zlib.crc32(body := read(size)) == checksum:
            return body
    raise DamagedError(f"its last {left} bytes are cut off or corrupt")
