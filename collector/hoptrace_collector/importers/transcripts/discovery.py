"""Finds the transcripts under a path. It opens only files that are named as transcripts are."""

import os
from collections import defaultdict
from pathlib import Path
from types import ModuleType

from hoptrace_collector.importers import folders
from hoptrace_collector.importers.transcripts import claude_code, codex, lines, openclaw
from hoptrace_collector.importers.transcripts.model import Family

# Each program, with the folders in its own folder that hold transcripts.
_TOP_FOLDERS: dict[ModuleType, tuple[str, ...]] = {
    openclaw: ("agents",),
    codex: ("sessions", "archived_sessions"),
    claude_code: ("projects",),
}
_HOME_NAMES = (".openclaw", ".claude", ".codex")
# The files by which a program's folder is known before it has any transcripts.
_HOME_MARKS = (("openclaw.json",), (".credentials.json",), ("auth.json", "config.toml"))


class Transcripts:
    """The transcripts under a path, and the programs' folders that hold them."""

    def __init__(self, path: Path, known: dict[Path, ModuleType]) -> None:
        """`known` remembers each file's program, which spares opening it again."""
        self.families: list[Family] = []
        self.problems: list[str] = []
        self.warnings: list[str] = []
        # These also hold credentials, so no other file in them may be opened.
        self.homes: set[Path] = set()
        self._known = known
        self._files: dict[ModuleType, list[Path]] = defaultdict(list)
        self._find(_absolute(path))
        for program, files in self._files.items():
            try:
                self.families += program.families(files, self.warn)
            except OSError as error:
                self.problems.append(f"{error.filename} cannot be read ({error.strerror})")
        self.size = sum(each.size for family in self.families for each in family.conversations)

    def warn(self, problem: str) -> None:
        if problem not in self.warnings:
            self.warnings.append(problem)

    def is_private(self, path: Path) -> bool:
        path = _absolute(path)
        return path in self._known or not self.homes.isdisjoint(path.parents)

    def _find(self, path: Path) -> None:
        if not os.path.isdir(path):  # noqa: PTH112 (never raises)
            self._add(path, is_named=True)
            if claude_code not in self._files:
                return
            path = path.with_suffix("")  # Where it keeps the session's sub-agents.
        seen = {path}
        for file in folders.list_files(path) if path.is_dir() else ():
            seen.add(file.parent)
            self._add(file, is_named=False)
        self.homes.update(filter(_is_home, seen))

    def _add(self, path: Path, is_named: bool) -> None:
        if program := self._known.get(path) or _program_of(path, is_named):
            self._known[path] = program
            self._files[program].append(path)
            top = next((p for p in path.parents[:6] if p.name in _TOP_FOLDERS[program]), None)
            self.homes.update([top.parent] if top else [])


def _absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100 (a link keeps its own name)


def _program_of(path: Path, is_named: bool) -> ModuleType | None:
    is_lines = path.suffix in (".jsonl", ".record") or ".jsonl." in path.name
    for program in _TOP_FOLDERS:
        if program.is_candidate(path) or (is_named and path.suffix == ".jsonl"):
            if not is_lines or path.suffix == ".zst":
                return program
            try:
                if path.is_file() and program.is_transcript(lines.first_records(path)):
                    return program
            except OSError:
                return program if program.is_candidate(path) else None
    return None


def _is_home(folder: Path) -> bool:
    has_marks = (all(os.path.lexists(folder / name) for name in marks) for marks in _HOME_MARKS)
    return folder.name in _HOME_NAMES or any(has_marks)
