"""Access to a lake's files, in the same way for a local folder and for S3.

File names are relative to the lake, and use forward slashes.
"""

import itertools
import json
import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
from pyarrow import fs

from hoptrace_analysis.attribution.settings import FILES
from hoptrace_analysis.errors import HoptraceError
from hoptrace_collector.lake.address import MARKER_FILE, S3_SCHEME, canonical_address

FORMAT = 1
# Files are written here first, and then moved to their final names.
INCOMING_FOLDER = "_incoming"
_S3_SETTINGS = {
    "endpoint_override": ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"),
    "region": ("AWS_REGION", "AWS_DEFAULT_REGION"),
    "access_key": ("AWS_ACCESS_KEY_ID",),
    "secret_key": ("AWS_SECRET_ACCESS_KEY",),
    "session_token": ("AWS_SESSION_TOKEN",),
}


class LakeUnreachableError(HoptraceError):
    """The lake cannot be read or written at the moment."""


class FileInfo(NamedTuple):
    size: int
    written_s: float


class Lake:
    """A lake's storage. It can be pickled, with the S3 settings that it was created with."""

    def __init__(self, lake: str | os.PathLike[str]) -> None:
        self.address = canonical_address(lake)
        self._is_local = not self.address.startswith(S3_SCHEME)
        self._root = self.address.removeprefix(S3_SCHEME)
        self.filesystem = fs.LocalFileSystem() if self._is_local else _s3_filesystem()

    def check(self) -> "Lake":
        """Return this lake, or raise an error unless it exists in a format that can be read."""
        marker = self.read(MARKER_FILE)
        if marker is None:
            raise HoptraceError(
                f"there is no lake at {self.address}; check the name, "
                "or make one with `hoptrace export`"
            )
        try:
            is_newer = (version := json.loads(marker)["format"]) > FORMAT
        except (ValueError, LookupError, TypeError):
            raise HoptraceError(
                f"{self.address}/{MARKER_FILE} is damaged; it should hold the lake's format, "
                f'such as {{"format": {FORMAT}}}'
            ) from None
        if is_newer:
            raise HoptraceError(
                f"{self.address} is in format {version}, and this hoptrace reads up to {FORMAT}; "
                "upgrade hoptrace"
            )
        return self

    def create(self) -> "Lake":
        """Create the lake if it does not exist. Any number of processes may do so at once."""
        if self._is_local and os.path.isfile(self._root):  # noqa: PTH113 (never raises)
            raise HoptraceError(f"{self.address} is a file, and a lake is a folder; give a folder")
        with self.translate_errors("list"):
            entries = self.filesystem.get_file_info(
                fs.FileSelector(self._root, allow_not_found=True)
            )
        names = {entry.base_name for entry in entries if not entry.base_name.startswith((".", "_"))}
        if MARKER_FILE not in names and self.read(MARKER_FILE) is None:
            if names - {*(file.name for file in FILES), "lost+found"}:
                raise HoptraceError(
                    f"{self.address} holds other files and is not a lake; "
                    "give a new or empty location"
                )
            self.put(MARKER_FILE, json.dumps({"format": FORMAT}).encode() + b"\n")
        return self.check()

    def path(self, name: str) -> str:
        return f"{self._root}/{name}"

    def files(self, folder: str) -> dict[str, FileInfo]:
        """Return every file under a folder, recursively, sorted by name."""
        selector = fs.FileSelector(self.path(folder), allow_not_found=True, recursive=True)
        with self.translate_errors("list"):
            entries = self.filesystem.get_file_info(selector)
        return {
            entry.path[len(self._root) + 1 :]: FileInfo(entry.size, entry.mtime_ns / 1e9)
            for entry in sorted(entries, key=lambda entry: entry.path)
            if entry.is_file
        }

    def read(self, name: str) -> bytes | None:
        """Return a file's content, or None if it does not exist."""
        with self.translate_errors("read"):
            try:
                with self.filesystem.open_input_stream(self.path(name)) as file:
                    return bytes(file.read())
            except FileNotFoundError:
                return None

    def put(self, name: str, content: bytes | pa.Buffer) -> None:
        """Write a file atomically."""
        temporary = f"{INCOMING_FOLDER}/{secrets.token_hex(16)}"
        with self.open_for_writing(temporary) as file:
            file.write(content)
        self._move(temporary, name)

    def move(self, source: str, target: str) -> None:
        """Move a file, unless another process has already done so."""
        try:
            self._move(source, target)
        except LakeUnreachableError:
            if self.exists(source):
                raise

    def _move(self, source: str, target: str) -> None:
        with self.translate_errors("write to"):
            self._create_parents(target)
            self.filesystem.move(self.path(source), self.path(target))
            self._fsync(Path(self.path(target)).parent)

    def exists(self, name: str) -> bool:
        with self.translate_errors("read"):
            return bool(self.filesystem.get_file_info(self.path(name)).is_file)

    @contextmanager
    def open_for_writing(self, name: str) -> Iterator[pa.NativeFile]:
        """Yield a stream to a new file.

        A failure may leave a partial file, so do not publish its name until the block has ended.
        """
        with self.translate_errors("write to"):
            self._create_parents(name)
            with self.filesystem.open_output_stream(self.path(name)) as file:
                yield file
            self._fsync(Path(self.path(name)))

    def delete(self, names: Iterable[str]) -> None:
        with self.translate_errors("delete from"):
            for name in names:
                with suppress(FileNotFoundError):
                    self.filesystem.delete_file(self.path(name))

    def delete_folder(self, name: str) -> None:
        with self.translate_errors("delete from"), suppress(FileNotFoundError):
            self.filesystem.delete_dir(self.path(name))

    @contextmanager
    def translate_errors(self, action: str) -> Iterator[None]:
        """Turn an `OSError` into a `LakeUnreachableError`, as "cannot {action} ..."."""
        try:
            yield
        except OSError as error:
            fix = (
                "check the path and its disk"
                if self._is_local
                else "check the bucket, the keys, AWS_REGION and AWS_ENDPOINT_URL"
            )
            cause = " ".join(str(error).split())
            raise LakeUnreachableError(f"cannot {action} {self.address} ({cause}); {fix}") from None

    def _create_parents(self, name: str) -> None:
        if self._is_local:
            folders = Path(self.path(name)).parents
            missing = list(itertools.takewhile(lambda folder: not folder.exists(), folders))
            folders[0].mkdir(parents=True, exist_ok=True)
            for folder in missing:
                self._fsync(folder.parent)

    def _fsync(self, path: Path) -> None:
        """Flush to disk. A store may delete what it exported, so that must survive a power cut."""
        if self._is_local and os.name == "posix":
            descriptor = os.open(path, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


def _s3_filesystem() -> fs.FileSystem:
    settings = {
        setting: value
        for setting, names in _S3_SETTINGS.items()
        if (value := next(filter(None, map(os.environ.get, names)), None))
    }
    try:
        return fs.S3FileSystem(connect_timeout=10, request_timeout=60, **settings)
    except (ValueError, OSError) as error:
        raise HoptraceError(f"cannot use S3 ({error}); check the AWS_ variables") from None
