"""The spool: files of OTLP requests that wait for a command or a collector to ingest them.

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
FILE_HEADER = _MAGIC + b"1\n"
_FRAME_HEADER = struct.Struct(">II")
_MAX_FILE_BYTES = 8 * 2**20

# A file's suffix is its state. Its writer may still append to an open file.
OPEN = ".otlp"
# A reader has taken the file from its writer.
CLAIMED = ".claimed"
# The local store has ingested the file, but it has yet to be forwarded to its endpoint.
OWED = ".owed"
# The name prefix of files that are meant for the local store rather than an endpoint.
LOCAL = "local"
# This follows an endpoint's prefix in the name of a file that the endpoint has refused.
HELD = "held"
# This follows it in the name of a file of requests that have failed, and are to be tried again.
RETRY = "retry"


class DamagedError(Exception):
    """The rest of the file cannot be read."""


class FullError(OSError):
    """The spool has reached its limit."""


class NewerFormatError(Exception):
    """A newer release of hoptrace wrote the file."""


def prepare(store: Path) -> Path:
    """Create the store's folder and its spool folder if needed, and return the spool folder."""
    folder = store / "spool"
    if not folder.is_dir():
        is_dedicated = not store.exists() or not any(store.iterdir())
        store.mkdir(parents=True, exist_ok=True, mode=0o700)
        folder.mkdir(exist_ok=True)
        # In a folder that holds other files, make Git ignore only hoptrace's.
        ignored = "*\n" if is_dedicated else "/.gitignore\n/spool/\n/hoptrace.*\n"
        if not (store / ".gitignore").exists():
            (store / ".gitignore").write_text(ignored)
    return folder


def file_prefix(url: str | None) -> str:
    """Return the name prefix of files meant for `url`, so that no other endpoint is sent them."""
    return f"to{hashlib.sha256(url.encode()).hexdigest()[:12]}" if url else LOCAL


def created_ns(path: Path) -> int:
    """Return when `Writer.append` began the file, or 0 if its name does not say."""
    time_ns = path.stem.split("-")[-2]
    return int(time_ns) if time_ns.isdecimal() else 0


class Writer:
    """Appends requests to spool files, and raises `FullError` at the spool's size limit."""

    def __init__(self, store: Path, prefix: str, limit_bytes: int) -> None:
        self._store = store
        self._prefix = prefix
        self._limit_bytes = limit_bytes
        self._path: Path | None = None
        self._free_bytes = 0

    def append(self, requests: list[bytes]) -> None:
        data = encode_frames(requests)
        # Clear the path first: if the write fails, nothing may follow the half-written frame.
        path, self._path = self._path, None
        if path is None or len(data) > self._free_bytes or not _try_append(path, data):
            # Measured for each new file, since other processes fill the spool too.
            self._free_bytes = self._limit_bytes - _folder_bytes(prepare(self._store))
            if len(data) > self._free_bytes:
                raise FullError(f"the spool is at its limit of {self._limit_bytes / 2**20:g} MB")
            path = self.replace(f"{time.time_ns()}-{os.urandom(4).hex()}", requests)
        self._path = path
        self._free_bytes -= len(data)

    def replace(self, name: str, requests: list[bytes], suffix: str = OPEN) -> Path:
        """Write or replace a complete file atomically, ignoring the spool's size limit."""
        draft = prepare(self._store) / f"{self._prefix}-{name}.draft"
        try:
            draft.write_bytes(FILE_HEADER + encode_frames(requests))
            return draft.replace(draft.with_suffix(suffix))
        except OSError:
            draft.unlink(missing_ok=True)
            raise


def encode_frames(requests: list[bytes]) -> bytes:
    return b"".join(_FRAME_HEADER.pack(len(body), zlib.crc32(body)) + body for body in requests)


def _folder_bytes(folder: Path) -> int:
    total = 0
    for file in folder.iterdir():
        with suppress(FileNotFoundError):
            total += file.stat().st_size
    return total


def _try_append(path: Path, data: bytes) -> bool:
    """Append `data`. Return False if the file is full, or a reader has claimed it meanwhile."""
    try:
        with path.open("r+b") as file:
            if file.seek(0, os.SEEK_END) > _MAX_FILE_BYTES:
                return False
            file.write(data)
    except FileNotFoundError:
        return False
    return path.exists()


def claim(path: Path) -> Path | None:
    """Take a file from its writer by renaming it. Return None if another reader was first."""
    try:
        return path.replace(path.with_suffix(CLAIMED)) if path.suffix == OPEN else path
    except (FileNotFoundError, PermissionError):
        return None


def read(path: Path) -> Iterator[bytes]:
    """Yield each request in a claimed file. Raise `DamagedError` on reaching a damaged frame."""
    with path.open("rb") as file:
        header = file.readline(len(FILE_HEADER) + 8)
        if header != FILE_HEADER:
            if header.startswith(_MAGIC) and header.endswith(b"\n"):
                raise NewerFormatError(header.decode(errors="replace").strip())
            raise DamagedError("it does not start with a spool header")
        while True:
            offset = file.tell()
            try:
                body = _read_frame(file.read, path.stat().st_size - offset)
            except DamagedError:
                # The writer may be half-way through a write that began before the claim.
                time.sleep(0.05)
                file.seek(offset)
                body = _read_frame(file.read, path.stat().st_size - offset)
            if body is None:
                return
            yield body


def _read_frame(read: Callable[[int], bytes], remaining: int) -> bytes | None:
    if not remaining:
        return None
    if remaining >= _FRAME_HEADER.size:
        size, checksum = _FRAME_HEADER.unpack(read(_FRAME_HEADER.size))
        if size <= remaining and zlib.crc32(body := read(size)) == checksum:
            return body
    raise DamagedError(f"its last {remaining} bytes are truncated or corrupt")
