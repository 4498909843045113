"""Reads a lake's prices.toml or findings.toml, and copies it to and from a store."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from hoptrace._pricing.toml_file import SettingsError, decode_text
from hoptrace_analysis.attribution.settings import SettingsFile
from hoptrace_collector.lake.storage import Lake
from hoptrace_collector.store.settings_files import read_bytes

T = TypeVar("T")

_log = logging.getLogger("hoptrace")


@dataclass(frozen=True, slots=True)
class FileContent(Generic[T]):
    """A missing file is treated as an empty one."""

    kind: SettingsFile[T]
    content: bytes
    location: str

    def text(self) -> str:
        return decode_text(self.content, self.location)

    def version(self) -> str:
        return self.kind.version(self.text(), self.location)

    def parse(self) -> T:
        return self.kind.read(self.text(), self.location)


def read_from_lake(kind: SettingsFile[T], lake: Lake) -> FileContent[T]:
    return FileContent(kind, lake.read(kind.name) or b"", f"{lake.address}/{kind.name}")


def _read_from_store(kind: SettingsFile[T], folder: Path) -> FileContent[T]:
    return FileContent(kind, read_bytes(folder / kind.name), str(folder / kind.name))


def export_to_lake(kind: SettingsFile[T], folder: Path, lake: Lake, common_version: str) -> str:
    """Copy a changed file from the store to the lake, unless the lake's was also changed.

    `common_version` is the version that the two last had in common, and the new one is returned. A
    conflict raises `SettingsError`.
    """
    in_store, in_lake = _read_from_store(kind, folder), read_from_lake(kind, lake)
    if in_store.version() in (common_version, in_lake.version()):
        return in_store.version()
    if in_lake.version() not in (common_version, ""):
        raise SettingsError(
            f"{in_lake.location} differs from {in_store.location}, and was not overwritten; "
            f"make them the same, or the lake's {kind.affects} will differ from the store's"
        )
    in_store.parse()  # Validate first: an invalid file would stop every job.
    lake.put(kind.name, in_store.content)
    return in_store.version()


def restore_to_store(kind: SettingsFile[T], lake: Lake, target: str | Path) -> None:
    """Copy the lake's file to a store that has none. Warn if the store's may be different."""
    in_lake = read_from_lake(kind, lake)
    if not in_lake.content:
        return
    if isinstance(target, Path) and not (target / kind.name).exists():
        (target / kind.name).write_bytes(in_lake.content)
    elif isinstance(target, str) or _read_from_store(kind, target).content != in_lake.content:
        _log.warning(
            "the store keeps its own %s; copy %s to use the lake's", kind.name, in_lake.location
        )
