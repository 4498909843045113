"""The lake's facts, as a series of snapshots.

A snapshot names every file of facts that is in force, and every file of spans that they cover. A
job writes files under names of its own and then, last, a snapshot, which appears whole or not at
all. Readers take the latest. Each is complete in itself, so jobs need no lock.
"""

import hashlib
import time
from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import orjson
import pyarrow as pa

from hoptrace_analysis import facts
from hoptrace_analysis.attribution import pipeline
from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.facts.tables import INT, TEXT
from hoptrace_analysis.pricing import calculator as prices
from hoptrace_collector.lake import span_files
from hoptrace_collector.lake.storage import INCOMING, Lake

FACTS = "facts"
_FOLDER = "snapshots"
# How long readers and other jobs may go on using a snapshot after there is a later one.
_GRACE_S = 86_400

_RUN = pa.schema({"run_id": TEXT, "run_start_ns": INT})
PLACES = pa.schema({"trace_id": TEXT, "file": TEXT, "weight": INT, "first_ns": INT, "last_ns": INT})
TABLES: dict[str, pa.Schema] = {table.name: table.schema for table in facts.TABLES}
# A span's start stands in for its place in the order of arrival.
TABLES["traces"] = pa.schema([*TABLES["traces"], ("first_seq", INT), ("last_seq", INT)])
# The files that hold each trace's spans.
TABLES["lake_places"] = pa.schema([*_RUN, *PLACES])
# For each span that the lake holds more than once, the record that counts.
TABLES["lake_repeats"] = pa.schema([*_RUN, *span_files.SCHEMA])


@dataclass(frozen=True, slots=True)
class Part:
    """The facts of some whole runs: a file for each table that has rows."""

    folder: str
    name: str
    tables: list[str]
    # About how many bytes of memory its spans would take.
    weight: int
    # Its runs start, and its calls are made, between these.
    first_ns: int
    last_ns: int
    has_lone_calls: bool

    def file(self, table: str) -> str:
        return f"{self.folder}/{table}/{self.name}.parquet"


@dataclass(frozen=True, slots=True)
class SpanFile:
    size: int
    # Its spans start between these.
    first_ns: int
    last_ns: int


@dataclass(frozen=True, slots=True)
class Versions:
    analysis: str
    price_list: str
    own_prices: str

    @staticmethod
    def current(own_prices: str) -> "Versions":
        layout = [(name, field.name, str(field.type)) for name in TABLES for field in TABLES[name]]
        digest = hashlib.sha256(repr(sorted(layout)).encode()).hexdigest()[:8]
        return Versions(f"{pipeline.VERSION}-{digest}", prices.version(), own_prices)


@dataclass(frozen=True, slots=True)
class Snapshot:
    number: int
    versions: Versions
    # The text of the prices.toml that priced it.
    prices: str
    spans: dict[str, SpanFile]
    parts: list[Part]

    def files(self) -> set[str]:
        return {part.file(table) for part in self.parts for table in part.tables}

    def covers(self, name: str, size: int) -> bool:
        return name in self.spans and self.spans[name].size == size

    # A snapshot is a stored format: its keys must never change, whatever the fields are called.
    def to_json(self) -> dict[str, Any]:
        return {
            "number": self.number,
            "versions": {
                "analysis": self.versions.analysis,
                "price_list": self.versions.price_list,
                "own_prices": self.versions.own_prices,
            },
            "prices": self.prices,
            "spans": {
                name: {"size": file.size, "first_ns": file.first_ns, "last_ns": file.last_ns}
                for name, file in self.spans.items()
            },
            "parts": [
                {
                    "folder": part.folder,
                    "name": part.name,
                    "tables": part.tables,
                    "weight": part.weight,
                    "first_ns": part.first_ns,
                    "last_ns": part.last_ns,
                    "has_lone_calls": part.has_lone_calls,
                }
                for part in self.parts
            ],
        }

    @staticmethod
    def from_json(stored: dict[str, Any]) -> "Snapshot":
        """Keys that a later release added are ignored."""
        return Snapshot(
            number=stored["number"],
            versions=Versions(
                analysis=stored["versions"]["analysis"],
                price_list=stored["versions"]["price_list"],
                own_prices=stored["versions"]["own_prices"],
            ),
            prices=stored["prices"],
            spans={
                name: SpanFile(
                    size=file["size"], first_ns=file["first_ns"], last_ns=file["last_ns"]
                )
                for name, file in stored["spans"].items()
            },
            parts=[
                Part(
                    folder=part["folder"],
                    name=part["name"],
                    tables=part["tables"],
                    weight=part["weight"],
                    first_ns=part["first_ns"],
                    last_ns=part["last_ns"],
                    has_lone_calls=part["has_lone_calls"],
                )
                for part in stored["parts"]
            ],
        )


class DamagedError(HoptraceError):
    """The facts cannot be read, and must be made again."""


def latest(lake: Lake) -> Snapshot | None:
    names = _names(lake)
    return _read(lake, max(names)) if names else None


def next_number(lake: Lake) -> int:
    return max((int(name.split("/")[1].split("-")[0]) for name in _names(lake)), default=0) + 1


def commit(lake: Lake, snapshot: Snapshot, job: str) -> None:
    lake.put(f"{_FOLDER}/{snapshot.number:010}-{job}.json", orjson.dumps(snapshot.to_json()))


def is_whole(lake: Lake, snapshot: Snapshot) -> bool:
    return snapshot.files() <= {name for name, file in lake.files(FACTS).items() if file.size}


def sweep(lake: Lake) -> None:
    """Delete what nobody can still be using: outdated facts, and what killed programs left."""
    long_ago = time.time() - _GRACE_S
    # Facts are listed first, so that a snapshot made meanwhile is seen if its files are.
    by_job: dict[str, dict[str, float]] = defaultdict(dict)
    for name, file in lake.files(FACTS).items():
        by_job["/".join(name.split("/")[:2])][name] = file.written_s
    written = _names(lake)
    outdated = {name for name, later in pairwise(written) if written[later] < long_ago}
    used: set[str] = set()
    for name in written.keys() - outdated:
        try:
            used |= _read(lake, name).files()
        except DamagedError:
            continue
    lake.delete(outdated)
    for job, files in by_job.items():
        if max(files.values()) >= long_ago:  # It may be running yet.
            continue
        if used.isdisjoint(files) and job not in files:  # A stray file is no folder.
            lake.delete_folder(job)
        else:
            lake.delete(files.keys() - used)
    lake.delete(name for name, file in lake.files(INCOMING).items() if file.written_s < long_ago)


def _names(lake: Lake) -> dict[str, float]:
    """In order, with the times when they were written."""
    return {
        name: file.written_s
        for name, file in lake.files(_FOLDER).items()
        if name.endswith(".json") and name.split("/")[1].split("-")[0].isdecimal()
    }


def _read(lake: Lake, name: str) -> Snapshot:
    try:
        return Snapshot.from_json(orjson.loads(lake.read(name) or b""))
    except (ValueError, LookupError, TypeError, AttributeError):
        raise DamagedError(
            f"{lake.address}/{name} is damaged; run `hoptrace attribute {lake.address}`"
        ) from None
