"""Reads the lake's prices.toml, and copies it to and from a store."""

import logging
from pathlib import Path
from typing import NamedTuple

from hoptrace._pricing import price_file
from hoptrace._pricing.custom_prices import FILE, CustomPrices
from hoptrace._pricing.price_file import decode_text
from hoptrace_collector.lake.storage import Lake

_log = logging.getLogger("hoptrace")


class PricesFile(NamedTuple):
    """The content of a prices.toml. A missing file is treated as an empty one."""

    content: bytes
    location: str

    def text(self) -> str:
        return decode_text(self.content, self.location)

    def version(self) -> str:
        return price_file.version(self.text(), self.location)

    def parse(self) -> CustomPrices:
        return price_file.read(self.text(), self.location)


def read_from_lake(lake: Lake) -> PricesFile:
    return PricesFile(lake.read(FILE) or b"", f"{lake.address}/{FILE}")


def _read_from_store(folder: Path) -> PricesFile:
    path = folder / FILE
    try:
        return PricesFile(path.read_bytes(), str(path))
    except FileNotFoundError:
        return PricesFile(b"", str(path))
    except OSError as error:
        raise price_file.PricesError(f"cannot read {path} ({error.strerror}); check it") from None


def export_to_lake(folder: Path, lake: Lake, common_version: str) -> str:
    """Copy changed prices from the store to the lake, unless the lake's were also changed.

    `common_version` is the version that the two last had in common, and the new one is returned. A
    conflict raises `PricesError`.
    """
    in_store, in_lake = _read_from_store(folder), read_from_lake(lake)
    if in_store.version() in (common_version, in_lake.version()):
        return in_store.version()
    if in_lake.version() not in (common_version, ""):
        raise price_file.PricesError(
            f"{in_lake.location} differs from {in_store.location}, and was not overwritten; "
            "make them the same, or the lake's costs will differ from the store's"
        )
    in_store.parse()  # Validate first: an invalid file would stop every job.
    lake.put(FILE, in_store.content)
    return in_store.version()


def restore_to_store(lake: Lake, target: str | Path) -> None:
    """Copy the lake's prices to a store that has none. Warn if the store's may be different."""
    in_lake = read_from_lake(lake)
    if not in_lake.content:
        return
    if isinstance(target, Path) and not (target / FILE).exists():
        (target / FILE).write_bytes(in_lake.content)
    elif isinstance(target, str) or _read_from_store(target).content != in_lake.content:
        _log.warning("the store keeps its own prices; copy %s to use the lake's", in_lake.location)
