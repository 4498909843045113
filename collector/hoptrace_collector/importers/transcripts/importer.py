"""Imports what is new in a folder's transcripts, and remembers how far it got."""

import os
import sqlite3
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import ModuleType

import orjson

from hoptrace_analysis.model.span import Span
from hoptrace_collector.importers.transcripts import lines
from hoptrace_collector.importers.transcripts.discovery import Transcripts
from hoptrace_collector.importers.transcripts.linking import Linker
from hoptrace_collector.importers.transcripts.model import Conversation, Family, Program, Turn, Warn
from hoptrace_collector.importers.transcripts.spans import SpanWriter

BOOKMARKS_FILE = "imported.json"
# Raise this when the same transcript gives other spans. Everything is then read again.
_VERSION = 1
# A larger family is read twice, first for its links and then for its content.
_MAX_BYTES_IN_MEMORY = 48 * 2**20
_OUTLINE_CHARS = 2000


@dataclass(slots=True)
class Summary:
    """What one import read of one program's transcripts."""

    conversations: int = 0
    unchanged: int = 0
    runs: int = 0
    calls: int = 0
    spans: int = 0
    without_sender: int = 0


@dataclass(slots=True)
class Bookmarks:
    """For each conversation, its fingerprint and the latest time that has been imported.

    They only save work, and keep deleted runs deleted: a store keeps a repeated span once.
    """

    path: Path | None = None
    marks: dict[str, tuple[str, int]] = field(default_factory=dict)

    @classmethod
    def load(cls, path: Path) -> "Bookmarks":
        stored = (lines.parse(path.read_bytes()) if path.is_file() else None) or {}
        return cls(
            path, stored.get("conversations", {}) if stored.get("version") == _VERSION else {}
        )

    def save(self) -> None:
        if self.path and self.marks:
            partial = self.path.with_suffix(f".{os.getpid()}.tmp")
            partial.write_bytes(orjson.dumps({"version": _VERSION, "conversations": self.marks}))
            partial.replace(self.path)


@dataclass(slots=True)
class TranscriptImporter:
    bookmarks: Bookmarks = field(default_factory=Bookmarks)
    has_content: bool = True
    # The outlines of a large family's conversations, for the next round of following.
    _outlines: dict[str, tuple[str, list[Turn]]] = field(default_factory=dict)
    _programs: dict[Path, ModuleType] = field(default_factory=dict)

    def find(self, path: Path) -> Transcripts:
        return Transcripts(path, self._programs)

    def import_family(
        self,
        family: Family,
        summary: Summary,
        add: Callable[[list[Span]], None],
        on_read: Callable[[int], None],
        warn: Warn,
    ) -> list[str]:
        """Pass the family's new spans to `add`, and return its problems."""
        program, conversations, problems = family.program, family.conversations, [*family.problems]
        changed = [c for c in conversations if self._mark(program, c)[0] != c.fingerprint]
        summary.conversations += len(conversations)
        summary.unchanged += len(conversations) - len(changed)
        is_large = sum(each.size for each in conversations) > _MAX_BYTES_IN_MEMORY
        turns: dict[str, list[Turn]] = {}
        for each in conversations if changed else ():
            try:
                turns[each.key] = self._outline(each, warn) if is_large else list(each.read(warn))
            except (OSError, sqlite3.Error, TypeError, ValueError) as error:
                problems.append(f"{program.name}'s {each.key} cannot be read ({error})")
        places = Linker(turn for each in turns.values() for turn in each).places
        writer = SpanWriter(program, self.has_content)
        for each in (each for each in changed if each.key in turns):
            since = latest = self._mark(program, each)[1]
            for turn in each.read(lambda _: None) if is_large else turns[each.key]:
                # A turn that began after the outline was read waits for the next round.
                if turn.is_copy or turn.end < since or not (place := places.get(turn.id)):
                    continue
                spans = [s for s in writer.spans(turn, place) if _is_new(s, turn, since)]
                add(spans)
                latest = max(latest, turn.end)
                is_new = turn.start > since
                summary.spans += len(spans)
                summary.calls += sum(call.end > since for call in turn.calls)
                summary.runs += is_new and place.parent is None
                summary.without_sender += is_new and turn.trigger == "message" and not place.parent
            self.bookmarks.marks[self._key(program, each)] = each.fingerprint, latest
            on_read(each.size)
        on_read(sum(each.size for each in conversations) - sum(each.size for each in changed))
        return problems

    def _outline(self, conversation: Conversation, warn: Warn) -> list[Turn]:
        fingerprint, turns = self._outlines.get(conversation.key, (None, []))
        if fingerprint != conversation.fingerprint:
            turns = list(map(_without_content, conversation.read(warn)))
            self._outlines[conversation.key] = conversation.fingerprint, turns
        return turns

    def _key(self, program: Program, conversation: Conversation) -> str:
        return f"{program.id} {conversation.key}{'' if self.has_content else ' without content'}"

    def _mark(self, program: Program, conversation: Conversation) -> tuple[str, int]:
        return self.bookmarks.marks.get(self._key(program, conversation), ("", 0))


def _is_new(span: Span, turn: Turn, since: int) -> bool:
    """A message's span ends before the turn that it starts, and is as new as that turn."""
    return not span.end_ns or span.end_ns >= since or span.start_ns <= turn.start


def _without_content(turn: Turn) -> Turn:
    """Keep only what linking needs: the times, and the tool calls that send work."""
    sends = [replace(tool, arguments=None, result=None) for tool in turn.tools if tool.targets]
    calls = (
        [replace(turn.calls[0], texts=[], usage={}, raw_usage=None, tools=sends)] if sends else []
    )
    text = turn.input[:_OUTLINE_CHARS] if turn.input and turn.trigger == "message" else None
    return replace(turn, input=text, calls=calls, tags={}, attributes={})
