"""How far a store has been exported to each of its lakes. Retention drops nothing beyond that."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from filelock import FileLock

from hoptrace_analysis.errors import HoptraceError

FILE = "exports.json"
_FORMAT = 1
# Gives the rows of a query on the store.
Select = Callable[[str], list[tuple[Any, ...]]]
_HIGHEST_SEQ = """
select greatest(highest_seq, (select max(seq) from internal.spans)) from internal.progress
"""


@dataclass(frozen=True, slots=True)
class Watermark:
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

    # exports.json is a stored format: its keys must never change, whatever the fields are called.
    def to_json(self) -> dict[str, Any]:
        return {
            "receipt": self.receipt,
            "through_seq": self.through_seq,
            "witnesses": self.witnesses,
            "prices": self.prices,
            "is_exporting": self.is_exporting,
        }

    @staticmethod
    def from_json(stored: dict[str, Any]) -> "Watermark":
        return Watermark(
            receipt=stored["receipt"],
            through_seq=stored["through_seq"],
            witnesses=stored["witnesses"],
            prices=stored["prices"],
            is_exporting=stored["is_exporting"],
        )

    def proven(self, select: Select) -> "Watermark":
        """As far as the last witness that the store still has."""
        found = self._found(select)
        last = max((int(seq) for seq in found if found[seq] == self.witnesses[seq]), default=0)
        witnesses = {seq: ids for seq, ids in self.witnesses.items() if int(seq) <= last}
        return replace(self, through_seq=last, witnesses=witnesses)

    def is_belied(self, select: Select) -> bool:
        """Whether the store is plainly another. A witness that is missing may have been deleted."""
        [(highest,)] = select(_HIGHEST_SEQ)
        return (
            highest < self.through_seq or not self._found(select).items() <= self.witnesses.items()
        )

    def _found(self, select: Select) -> dict[str, str]:
        """The ids of the spans that are now in the witnesses' places."""
        seqs = sorted(map(int, self.witnesses)) or [0]
        found = select(
            "select seq, trace_id || '-' || span_id from internal.spans "
            f"where seq between {seqs[0]} and {seqs[-1]} and seq in ({', '.join(map(str, seqs))})"
        )
        return {str(seq): ids for seq, ids in found}


def exported_through(folder: Path, select: Select | None = None) -> int | None:
    """The highest seq that every lake of this store has received, or None if it has no lake.

    With `select`, the marks are checked against the store, whose file may have been replaced.
    """
    marks = (mark for mark in read(folder).values() if mark.is_exporting)
    checked = (m.proven(select) if select and m.is_belied(select) else m for m in marks)
    return min((mark.through_seq for mark in checked), default=None)


def read(folder: Path) -> dict[str, Watermark]:
    """The marks, by their lakes' addresses."""
    path = folder / FILE
    try:
        document = json.loads(path.read_bytes())
        if document["format"] > _FORMAT:
            raise HoptraceError(f"{path} was written by a later hoptrace; upgrade hoptrace")
        return {address: Watermark.from_json(mark) for address, mark in document["lakes"].items()}
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise HoptraceError(
            f"cannot read {path} ({error}); delete it, and export to each lake again"
        ) from None


def save(folder: Path, address: str, mark: Watermark) -> None:
    with _changing(folder) as marks:
        marks[address] = mark


def forget(folder: Path, address: str) -> None:
    if address not in (known := read(folder)):
        lakes = f"its lakes are {', '.join(known)}" if known else "it has no lake"
        raise HoptraceError(f"{folder} does not export to {address}; {lakes}")
    with _changing(folder) as marks:
        marks.pop(address, None)


@contextmanager
def _changing(folder: Path) -> Iterator[dict[str, Watermark]]:
    draft = folder / f"{FILE}.draft"
    try:
        with FileLock(folder / f"{FILE}.lock"):
            marks = read(folder)
            yield marks
            lakes = {address: mark.to_json() for address, mark in marks.items()}
            with draft.open("w") as file:
                json.dump({"format": _FORMAT, "lakes": lakes}, file, indent=1)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(folder / FILE)
    except OSError as error:
        raise HoptraceError(
            f"cannot write {folder / FILE} ({error.strerror}); check its disk"
        ) from None
