"""How far a store has been exported to each of its lakes. Retention drops nothing beyond that."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path

from filelock import FileLock

from hoptrace_analysis.errors import HoptraceError

FILE = "exports.json"
_FORMAT = 1


@dataclass(frozen=True, slots=True)
class Mark:
    # Names a file left in the lake. One made anew in the same place lacks it, and the spans too.
    receipt: str | None = None
    through_seq: int = 0
    # The ids of some exported spans, by seq. A store that lacks them is not the one that was
    # exported, but perhaps an older copy of it that has since taken other spans.
    witnesses: dict[str, str] = field(default_factory=dict)
    # The version of the prices.toml that the store and the lake last had in common.
    prices: str = ""
    # False if the store was only restored from the lake, and may never export to it.
    is_exporting: bool = True


def exported_through(folder: Path) -> int | None:
    """The highest seq that every lake of this store has received, or None if it has no lake."""
    return min((m.through_seq for m in read(folder).values() if m.is_exporting), default=None)


def read(folder: Path) -> dict[str, Mark]:
    """The marks, by their lakes' addresses."""
    path = folder / FILE
    try:
        document = json.loads(path.read_bytes())
        if document["format"] > _FORMAT:
            raise HoptraceError(f"{path} was written by a later hoptrace; upgrade hoptrace")
        return {address: Mark(**mark) for address, mark in document["lakes"].items()}
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise HoptraceError(
            f"cannot read {path} ({error}); delete it, and export to each lake again"
        ) from None


def save(folder: Path, address: str, mark: Mark) -> None:
    with _changing(folder) as marks:
        marks[address] = mark


def forget(folder: Path, address: str) -> None:
    if address not in (known := read(folder)):
        lakes = f"its lakes are {', '.join(known)}" if known else "it has no lake"
        raise HoptraceError(f"{folder} does not export to {address}; {lakes}")
    with _changing(folder) as marks:
        marks.pop(address, None)


@contextmanager
def _changing(folder: Path) -> Iterator[dict[str, Mark]]:
    draft = folder / f"{FILE}.draft"
    try:
        with FileLock(folder / f"{FILE}.lock"):
            marks = read(folder)
            yield marks
            lakes = {address: asdict(mark) for address, mark in marks.items()}
            with draft.open("w") as file:
                json.dump({"format": _FORMAT, "lakes": lakes}, file, indent=1)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(folder / FILE)
    except OSError as error:
        raise HoptraceError(
            f"cannot write {folder / FILE} ({error.strerror}); check its disk"
        ) from None
