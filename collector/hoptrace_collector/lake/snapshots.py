"""The lake's facts, as a series of snapshots.

A snapshot lists every current file of facts, and every span file that those facts cover. A job
writes its files under unique names, and then writes a snapshot atomically. Readers use the latest
snapshot. Each snapshot is self-contained, so jobs need no lock.
"""

import hashlib
import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import orjson
import pyarrow as pa

from hoptrace._pricing import calculator
from hoptrace_analysis import facts
from hoptrace_analysis.attribution import pipeline
from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.facts.tables import INT, TEXT
from hoptrace_collector.lake import span_files
from hoptrace_collector.lake.storage import INCOMING_FOLDER, Lake

FACTS_FOLDER = "facts"
_SNAPSHOTS_FOLDER = "snapshots"
# How long readers and other jobs may keep using a snapshot after a newer one is written.
_GRACE_S = 86_400

# The names of the tables and columns below are part of the lake's stored format.
_RUN_COLUMNS = pa.schema({"run_id": TEXT, "run_start_ns": INT})
TRACE_LOCATIONS = pa.schema(
    {"trace_id": TEXT, "file": TEXT, "weight": INT, "first_ns": INT, "last_ns": INT}
)
TABLES: dict[str, pa.Schema] = {table.name: table.schema for table in facts.TABLES}
# A lake has no order of arrival, so a span's start time serves as its seq.
TABLES["traces"] = pa.schema([*TABLES["traces"], ("first_seq", INT), ("last_seq", INT)])
# Which span files hold each trace's spans.
TABLES["lake_places"] = pa.schema([*_RUN_COLUMNS, *TRACE_LOCATIONS])
# For each span that the lake has more than once, the copy to use.
TABLES["lake_repeats"] = pa.schema([*_RUN_COLUMNS, *span_files.SCHEMA])


@dataclass(frozen=True, slots=True)
class Part:
    """The facts of some complete runs, with one file for each table that has rows."""

    folder: str
    name: str
    tables: list[str]
    # The approximate bytes of memory that its spans would take.
    weight: int
    # The time range that covers its runs' starts and its model calls.
    first_ns: int
    last_ns: int
    # Whether any of its traces is only a model call, which may be a copy of another trace's.
    has_lone_calls: bool

    def file(self, table: str) -> str:
        return f"{self.folder}/{table}/{self.name}.parquet"


@dataclass(frozen=True, slots=True)
class SpanFile:
    size: int
    # The range of its spans' start times.
    first_ns: int
    last_ns: int


@dataclass(frozen=True, slots=True)
class Versions:
    """What the facts depend on besides the spans. If any of it changes, they are rebuilt."""

    analysis: str
    price_list: str
    custom_prices: str
    findings: str = ""

    @staticmethod
    def current(custom_prices: str, findings: str) -> "Versions":
        layout = [(name, each.name, str(each.type)) for name in TABLES for each in TABLES[name]]
        digest = hashlib.sha256(repr(sorted(layout)).encode()).hexdigest()[:8]
        return Versions(
            f"{pipeline.VERSION}-{digest}", calculator.version(), custom_prices, findings
        )


@dataclass(frozen=True, slots=True)
class Snapshot:
    number: int
    versions: Versions
    # The text of the prices.toml that the facts were priced with.
    prices_text: str
    span_files: dict[str, SpanFile]
    parts: list[Part]
    # For each span file that its job replaced, the new file, or None if no span was left.
    replaced: dict[str, str | None] = field(default_factory=dict)
    # Whether the new files leave out deleted traces.
    is_deletion: bool = False
    # The text of the findings.toml that the facts were derived with.
    findings_text: str = ""

    def fact_files(self) -> set[str]:
        """Return the names of its files of facts."""
        return {part.file(table) for part in self.parts for table in part.tables}

    def covers_file(self, name: str, size: int) -> bool:
        return name in self.span_files and self.span_files[name].size == size

    # A snapshot is a stored format: its keys must never change, whatever the fields are called.
    def to_json(self) -> dict[str, Any]:
        stored = {
            "number": self.number,
            "versions": {
                "analysis": self.versions.analysis,
                "price_list": self.versions.price_list,
                "own_prices": self.versions.custom_prices,
            },
            "prices": self.prices_text,
            "spans": {
                name: {"size": file.size, "first_ns": file.first_ns, "last_ns": file.last_ns}
                for name, file in self.span_files.items()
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
        if self.replaced:
            stored |= {"replaced": self.replaced, "is_deletion": self.is_deletion}
        if self.versions.findings:
            stored["findings"] = {"version": self.versions.findings, "text": self.findings_text}
        return stored

    @staticmethod
    def from_json(stored: dict[str, Any]) -> "Snapshot":
        """Parse a stored snapshot, ignoring any keys that a later release added."""
        findings = stored.get("findings", {"version": "", "text": ""})
        return Snapshot(
            number=stored["number"],
            versions=Versions(
                analysis=stored["versions"]["analysis"],
                price_list=stored["versions"]["price_list"],
                custom_prices=stored["versions"]["own_prices"],
                findings=findings["version"],
            ),
            prices_text=stored["prices"],
            span_files={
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
            replaced=stored.get("replaced", {}),
            is_deletion=stored.get("is_deletion", False),
            findings_text=findings["text"],
        )


class DamagedFactsError(HoptraceError):
    """The facts cannot be read, and must be derived again."""


def read_latest(lake: Lake) -> Snapshot | None:
    names = list_all(lake)
    return read(lake, max(names)) if names else None


def next_number(names: Iterable[str]) -> int:
    return max(map(_number, names), default=0) + 1


def list_before(lake: Lake, snapshot: Snapshot) -> list[str]:
    return [name for name in list_all(lake) if _number(name) < snapshot.number]


def _number(name: str) -> int:
    return int(name.split("/")[1].split("-")[0])


def commit(lake: Lake, snapshot: Snapshot, job: str) -> None:
    lake.put(
        f"{_SNAPSHOTS_FOLDER}/{snapshot.number:010}-{job}.json", orjson.dumps(snapshot.to_json())
    )


def is_complete(lake: Lake, snapshot: Snapshot) -> bool:
    """Return whether all of the snapshot's files of facts exist and are not empty."""
    return snapshot.fact_files() <= {
        name for name, file in lake.files(FACTS_FOLDER).items() if file.size
    }


def delete_unused(lake: Lake) -> None:
    """Delete what nobody can still be using: outdated files, and killed processes' leftovers."""
    cutoff_s = time.time() - _GRACE_S
    # List the facts first, so that if a job commits meanwhile and its files are listed, its
    # snapshot is listed too.
    by_job: dict[str, dict[str, float]] = defaultdict(dict)
    for name, file in lake.files(FACTS_FOLDER).items():
        by_job["/".join(name.split("/")[:2])][name] = file.written_s
    standby = lake.files(span_files.STANDBY_FOLDER)
    written_at = list_all(lake)
    outdated = {name for name, later in pairwise(written_at) if written_at[later] < cutoff_s}
    used: set[str] = set()
    for name in written_at.keys() - outdated:
        try:
            snapshot = read(lake, name)
        except DamagedFactsError:
            continue
        used.update(snapshot.fact_files(), map(span_files.standby_name, snapshot.span_files))
    lake.delete(outdated)
    for job, files in by_job.items():
        if max(files.values()) >= cutoff_s:  # The job may still be running.
            continue
        if used.isdisjoint(files) and job not in files:  # `job` may be a stray file.
            lake.delete_folder(job)
        else:
            lake.delete(files.keys() - used)
    for name, file in (lake.files(INCOMING_FOLDER) | standby).items():
        if file.written_s < cutoff_s and name not in used:
            lake.delete([name])


def list_all(lake: Lake) -> dict[str, float]:
    """Return the time at which each snapshot was written, by name, oldest first."""
    return {
        name: file.written_s
        for name, file in lake.files(_SNAPSHOTS_FOLDER).items()
        if name.endswith(".json") and name.split("/")[1].split("-")[0].isdecimal()
    }


def read(lake: Lake, name: str) -> Snapshot:
    try:
        return Snapshot.from_json(orjson.loads(lake.read(name) or b""))
    except (ValueError, LookupError, TypeError, AttributeError):
        raise DamagedFactsError(
            f"{lake.address}/{name} is damaged; run `hoptrace attribute {lake.address}`"
        ) from None
