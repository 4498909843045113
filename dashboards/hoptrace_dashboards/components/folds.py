"""Content that is left out of a page until it is asked for. The URL's `open` lists what was."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from hoptrace_analysis.formatting.humanize import plural, size, truncate
from hoptrace_dashboards.markup import Content, Node, el
from hoptrace_dashboards.state.url import Address

T = TypeVar("T")
_SEPARATOR = "."
_MAX_UNBROKEN, _PIECE_LENGTH = 100_000, 10_000


def fold_key(*identity: str) -> str:
    """A short name for a fold. It comes from the content, so it survives the growth of a run."""
    return f"{zlib.crc32('/'.join(identity).encode(errors='replace')):08x}"


@dataclass(frozen=True, slots=True)
class Folds:
    """The folds of a page. Without an address, they only say what they leave out."""

    address: Address | None = None

    @property
    def _open_keys(self) -> list[str]:
        listed = self.address and self.address.get("open")
        return listed.split(_SEPARATOR) if listed else []

    def is_open(self, key: str) -> bool:
        return key in self._open_keys

    def toggle(self, key: str, label: str, kind: str = "list") -> Node:
        """The link that opens a closed fold, or closes an open one."""
        if self.address is None:
            return el("span.truncated", label)
        keys, is_open = self._open_keys, self.is_open(key)
        keys = [other for other in keys if other != key] if is_open else [*keys, key]
        return el(
            "a.fold",
            label,
            href=self.address.link_with(open=_SEPARATOR.join(keys)),
            aria_expanded=str(is_open).lower(),
            kind=kind,
            key=key,
        )

    def cut(
        self,
        whole: str,
        limit: int,
        preview: str | None = None,
        show: Callable[[str], Content] = str,
    ) -> Content:
        """Text up to a limit, and a link to the rest. `preview` is a shorter form to begin with."""
        shown = truncate(whole if preview is None else preview, limit)
        if shown == whole:
            return show(whole)
        key, total = fold_key(whole), size(len(whole.encode(errors="replace")))
        if not self.is_open(key):
            label = f"Show all {total}" if self.address else f" {total} in total"
            return [show(shown), self.toggle(key, label, kind="cut")]
        is_long = len(whole) > _MAX_UNBROKEN
        text = [el("span.piece", show(p)) for p in _pieces(whole)] if is_long else show(whole)
        return [text, self.toggle(key, "Show less", kind="cut")]

    def first(
        self, rows: Sequence[T], limit: int, noun: str, show: Callable[[T], Content]
    ) -> Content:
        """The first rows of a list, and a link to the rest, such as "4 more findings"."""
        key, rest = fold_key(noun), rows[limit:]
        toggle = self.toggle(key, plural(len(rest), noun)) if rest else None
        return [map(show, rows[:limit]), toggle, map(show, rest) if self.is_open(key) else None]


NO_FOLDS = Folds()


def _pieces(text: str) -> Iterator[str]:
    """Split a long text, if possible between lines, for a browser to lay out as it is scrolled."""
    start = 0
    while start < len(text):
        end = start + _PIECE_LENGTH
        if end < len(text):
            middle = start + _PIECE_LENGTH // 2
            end = text.rfind("\n", middle, end) + 1 or text.rfind(" ", middle, end) + 1 or end
        yield text[start:end]
        start = end
