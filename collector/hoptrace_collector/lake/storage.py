"""A lake's files, in a folder or on S3 alike. Names are relative to the lake, with slashes."""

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

from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.pricing import custom_prices
from hoptrace_collector.lake.address import MARKER, S3, address_of

FORMAT = 1
# Where a file is written before it is given its name.
INCOMING = "_incoming"
_S3_SETTINGS = {
    "endpoint_override": ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"),
    "region": ("AWS_REGION", "AWS_DEFAULT_REGION"),
    "access_key": ("AWS_ACCESS_KEY_ID",),
    "secret_key": ("AWS_SECRET_ACCESS_KEY",),
    "session_token": ("AWS_SESSION_TOKEN",),
}


class UnreachableError(HoptraceError):
    """The lake cannot be read or written just now."""


class File(NamedTuple):
    size: int
    written_s: float


class Lake:
    """It can be pickled, with the S3 settings of the environment that it was made in."""

    def __init__(self, lake: str | os.PathLike[str]) -> None:
        self.address = address_of(lake)
        self._is_local = not self.address.startswith(S3)
        self._root = self.address.removeprefix(S3)
        self.filesystem = fs.LocalFileSystem() if self._is_local else _s3()

    def check(self) -> "Lake":
        marker = self.read(MARKER)
        if marker is None:
            raise HoptraceError(
                f"there is no lake at {self.address}; check the name, "
                "or make one with `hoptrace export`"
            )
        try:
            is_later = (version := json.loads(marker)["format"]) > FORMAT
        except (ValueError, LookupError, TypeError):
            raise HoptraceError(
                f"{self.address}/{MARKER} is damaged; it should hold the lake's format, "
                f'such as {{"format": {FORMAT}}}'
            ) from None
        if is_later:
            raise HoptraceError(
                f"{self.address} is in format {version}, and this hoptrace reads up to {FORMAT}; "
                "upgrade hoptrace"
            )
        return self

    def create(self) -> "Lake":
        """Make the lake unless it is there. Any number of programs may do so at once."""
        if self._is_local and os.path.isfile(self._root):  # noqa: PTH113 (never raises)
            raise HoptraceError(f"{self.address} is a file, and a lake is a folder; name a folder")
        with self.reaching("list"):
            found = self.filesystem.get_file_info(fs.FileSelector(self._root, allow_not_found=True))
        names = {each.base_name for each in found if not each.base_name.startswith((".", "_"))}
        if MARKER not in names and self.read(MARKER) is None:
            if names - {custom_prices.FILE, "lost+found"}:
                raise HoptraceError(
                    f"{self.address} holds other files, and is no lake; name a new or empty place"
                )
            self.put(MARKER, json.dumps({"format": FORMAT}).encode() + b"\n")
        return self.check()

    def path(self, name: str) -> str:
        return f"{self._root}/{name}"

    def files(self, folder: str) -> dict[str, File]:
        """All beneath it, in order."""
        selector = fs.FileSelector(self.path(folder), allow_not_found=True, recursive=True)
        with self.reaching("list"):
            found = self.filesystem.get_file_info(selector)
        return {
            each.path[len(self._root) + 1 :]: File(each.size, each.mtime_ns / 1e9)
            for each in sorted(found, key=lambda each: each.path)
            if each.is_file
        }

    def read(self, name: str) -> bytes | None:
        with self.reaching("read"):
            try:
                with self.filesystem.open_input_stream(self.path(name)) as file:
                    return bytes(file.read())
            except FileNotFoundError:
                return None

    def put(self, name: str, content: bytes | pa.Buffer) -> None:
        """The file appears whole or not at all."""
        draft = f"{INCOMING}/{secrets.token_hex(16)}"
        with self.writing(draft) as file:
            file.write(content)
        with self.reaching("write to"):
            self._make_room(name)
            self.filesystem.move(self.path(draft), self.path(name))
            self._sync(Path(self.path(name)).parent)

    @contextmanager
    def writing(self, name: str) -> Iterator[pa.NativeFile]:
        """A failure may leave part of the file, so nobody is to be told its name until the end."""
        with self.reaching("write to"):
            self._make_room(name)
            with self.filesystem.open_output_stream(self.path(name)) as file:
                yield file
            self._sync(Path(self.path(name)))

    def delete(self, names: Iterable[str]) -> None:
        with self.reaching("delete from"):
            for name in names:
                with suppress(FileNotFoundError):
                    self.filesystem.delete_file(self.path(name))

    def delete_folder(self, name: str) -> None:
        with self.reaching("delete from"), suppress(FileNotFoundError):
            self.filesystem.delete_dir(self.path(name))

    @contextmanager
    def reaching(self, doing: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            remedy = (
                "check the path and its disk"
                if self._is_local
                else "check the bucket, the keys, AWS_REGION and AWS_ENDPOINT_URL"
            )
            cause = " ".join(str(error).split())
            raise UnreachableError(f"cannot {doing} {self.address} ({cause}); {remedy}") from None

    def _make_room(self, name: str) -> None:
        if self._is_local:
            folders = Path(self.path(name)).parents
            missing = list(itertools.takewhile(lambda folder: not folder.exists(), folders))
            folders[0].mkdir(parents=True, exist_ok=True)
            for folder in missing:
                self._sync(folder.parent)

    def _sync(self, path: Path) -> None:
        """A store may drop what it has exported, so that must outlast a power cut."""
        if self._is_local and os.name == "posix":
            descriptor = os.open(path, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


def _s3() -> fs.FileSystem:
    settings = {
        setting: value
        for setting, names in _S3_SETTINGS.items()
        if (value := next(filter(None, map(os.environ.get, names)), None))
    }
    try:
        return fs.S3FileSystem(connect_timeout=10, request_timeout=60, **settings)
    except (ValueError, OSError) as error:
        raise HoptraceError(f"cannot use S3 ({error}); check the AWS_ variables") from None
