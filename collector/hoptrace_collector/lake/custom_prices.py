"""The lake's prices.toml, and how it travels to and from a store's."""

import logging
from pathlib import Path
from typing import NamedTuple

from hoptrace_analysis.pricing import price_file
from hoptrace_analysis.pricing.custom_prices import FILE, CustomPrices
from hoptrace_collector.lake.storage import Lake
from hoptrace_collector.store.custom_prices import decoded

_log = logging.getLogger("hoptrace")


class Prices(NamedTuple):
    """No file is the same as an empty one."""

    content: bytes
    location: str

    def text(self) -> str:
        return decoded(self.content, self.location)

    def version(self) -> str:
        return price_file.version(self.text(), self.location)

    def book(self) -> CustomPrices:
        return price_file.read(self.text(), self.location)


def of_lake(lake: Lake) -> Prices:
    return Prices(lake.read(FILE) or b"", f"{lake.address}/{FILE}")


def _of_store(folder: Path) -> Prices:
    path = folder / FILE
    try:
        return Prices(path.read_bytes(), str(path))
    except FileNotFoundError:
        return Prices(b"", str(path))
    except OSError as error:
        raise price_file.PricesError(f"cannot read {path} ({error.strerror}); check it") from None


def send(folder: Path, lake: Lake, in_common: str) -> str:
    """Pass on a change to the store's prices, unless someone else has changed the lake's.

    Takes and returns the version that the two last had in common.
    """
    ours, theirs = _of_store(folder), of_lake(lake)
    if ours.version() in (in_common, theirs.version()):
        return ours.version()
    if theirs.version() not in (in_common, ""):
        raise price_file.PricesError(
            f"{theirs.location} differs from {ours.location}, and is left as it is; "
            "make them the same, or the lake's costs will differ from the store's"
        )
    ours.book()  # A mistake would stop every job.
    lake.put(FILE, ours.content)
    return ours.version()


def restore(lake: Lake, target: str | Path) -> None:
    theirs = of_lake(lake)
    if not theirs.content:
        return
    if isinstance(target, Path) and not (target / FILE).exists():
        (target / FILE).write_bytes(theirs.content)
    elif isinstance(target, str) or _of_store(target).content != theirs.content:
        _log.warning("the store keeps its own prices; copy %s to use the lake's", theirs.location)
