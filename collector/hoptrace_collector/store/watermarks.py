"""Watermarks record how far a store has been exported to each of its lakes.

Retention by age never deletes or expires a span that is beyond a watermark.
"""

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
# Runs a query on the store and returns its rows.
Select = Callable[[str], list[tuple[Any, ...]]]
_HIGHEST_SEQ = """
select greatest(highest_seq, (select max(seq) from internal.spans)) from internal.progress
"""


@dataclass(frozen=True, slots=True)
class Watermark:
    """The progress of the export from one store to one lake."""

    # The name of a marker file that the store left in the lake. If the file is missing, the lake
    # was recreated and no longer has the exported spans.
    receipt: str | None = None
    through_seq: int = 0
    # The ids of a few exported spans, by seq. A store that does not have them is not the one that
    # was exported: it may be an older copy that has since received other spans.
    sample_ids: dict[str, str] = field(default_factory=dict)
    # The versions of prices.toml and findings.toml that the store and the lake last had in common.
    prices_version: str = ""
    findings_version: str = ""
    # False if the store was only restored from the lake, and might never export to it.
    is_exporting: bool = True

    # exports.json is a stored format: its keys must never change, whatever the fields are called.
    def to_json(self) -> dict[str, Any]:
        return {
            "receipt": self.receipt,
            "through_seq": self.through_seq,
            "witnesses": self.sample_ids,
            "prices": self.prices_version,
            "is_exporting": self.is_exporting,
        } | ({"findings": self.findings_version} if self.findings_version else {})

    @staticmethod
    def from_json(stored: dict[str, Any]) -> "Watermark":
        return Watermark(
            receipt=stored["receipt"],
            through_seq=stored["through_seq"],
            sample_ids=stored["witnesses"],
            prices_version=stored["prices"],
            findings_version=stored.get("findings", ""),
            is_exporting=stored["is_exporting"],
        )

    def verified(self, select: Select) -> "Watermark":
        """Return this watermark, moved back to the last sampled span that the store still has."""
        current_ids = self._current_ids(select)
        last_seq = max(
            (int(seq) for seq in current_ids if current_ids[seq] == self.sample_ids[seq]), default=0
        )
        sample_ids = {seq: ids for seq, ids in self.sample_ids.items() if int(seq) <= last_seq}
        return replace(self, through_seq=last_seq, sample_ids=sample_ids)

    def is_contradicted(self, select: Select) -> bool:
        """Return whether the store is clearly not the one that this watermark was made for.

        A sampled span that is merely missing proves nothing, since it may have been deleted.
        """
        [(highest,)] = select(_HIGHEST_SEQ)
        return (
            highest < self.through_seq
            or not self._current_ids(select).items() <= self.sample_ids.items()
        )

    def _current_ids(self, select: Select) -> dict[str, str]:
        """Return the ids of the spans that now have the sampled seqs."""
        seqs = sorted(map(int, self.sample_ids)) or [0]
        rows = select(
            "select seq, trace_id || '-' || span_id from internal.spans "
            f"where seq between {seqs[0]} and {seqs[-1]} and seq in ({', '.join(map(str, seqs))})"
        )
        return {str(seq): ids for seq, ids in rows}


def exported_through(folder: Path, select: Select | None = None) -> int | None:
    """Return the highest seq that every lake of this store has received, or None with no lake.

    With `select`, the watermarks are checked against the store, whose file may have been replaced.
    """
    watermarks = (watermark for watermark in read(folder).values() if watermark.is_exporting)
    checked = (
        watermark.verified(select) if select and watermark.is_contradicted(select) else watermark
        for watermark in watermarks
    )
    return min((watermark.through_seq for watermark in checked), default=None)


def read(folder: Path) -> dict[str, Watermark]:
    """Return the store's watermarks, keyed by lake address."""
    path = folder / FILE
    try:
        document = json.loads(path.read_bytes())
        if document["format"] > _FORMAT:
            raise HoptraceError(f"{path} was written by a newer hoptrace; upgrade hoptrace")
        return {
            address: Watermark.from_json(stored) for address, stored in document["lakes"].items()
        }
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise HoptraceError(
            f"cannot read {path} ({error}); delete it, and export to each lake again"
        ) from None


def save(folder: Path, address: str, watermark: Watermark) -> None:
    with _editing(folder) as watermarks:
        watermarks[address] = watermark


def forget(folder: Path, address: str) -> None:
    if address not in (addresses := read(folder)):
        lakes = f"its lakes are {', '.join(addresses)}" if addresses else "it has no lake"
        raise HoptraceError(f"{folder} does not export to {address}; {lakes}")
    with _editing(folder) as watermarks:
        watermarks.pop(address, None)


@contextmanager
def _editing(folder: Path) -> Iterator[dict[str, Watermark]]:
    """Yield the watermarks under a lock, then write them back atomically."""
    temporary = folder / f"{FILE}.draft"
    try:
        with FileLock(folder / f"{FILE}.lock"):
            watermarks = read(folder)
            yield watermarks
            lakes = {address: watermark.to_json() for address, watermark in watermarks.items()}
            with temporary.open("w") as file:
                json.dump({"format": _FORMAT, "lakes": lakes}, file, indent=1)
                file.flush()
                os.fsync(file.fileno())
            temporary.replace(folder / FILE)
    except OSError as error:
        raise HoptraceError(
            f"cannot write {folder / FILE} ({error.strerror}); check its disk"
        ) from None
