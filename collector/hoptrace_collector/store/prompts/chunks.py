"""Cuts a span's attributes into chunks, most of which the span before it has too.

A chunk's id is a hash of its content. It holds either JSON text or the ids of other chunks, so that
a span is one id, and each call of a loop adds only its new messages and a few lists of ids.
"""

import re
from collections.abc import Iterator, Mapping
from hashlib import sha256
from itertools import groupby
from typing import Any, NamedTuple

import orjson

from hoptrace_analysis.content.prompts import prompt_part

ID_BYTES = 8  # An id is unique within its trace only.
# A chunk ends with a message where it can, so that chunks stay the same when a conversation loses
# its earlier messages. It never ends within a character.
_CHUNK = re.compile(rb".{1,512}+[^}]{0,8192}+[\x80-\xbf]*+", re.DOTALL)
_MIN_GROUP, _MAX_ROOT = 4, 32
_ENDS_GROUP = 16  # One id in this many ends a group of ids.
_OPEN_ID, _COMMA_ID, _CLOSE_ID = (sha256(mark).digest()[:ID_BYTES] for mark in (b"{", b",", b"}"))


class Chunks(NamedTuple):
    root: bytes
    size: int  # Of the attributes as JSON.
    texts: dict[bytes, bytes]
    lists: dict[bytes, bytes]


class _Cut(NamedTuple):
    """One part of a span's attributes, in pieces."""

    text: bytes
    pieces: list[bytes]
    ids: list[bytes]


# The parts of a trace's latest prompt, by name. `split` reads and replaces them.
Cuts = dict[str | None, _Cut]


def split(
    attributes: Mapping[str, Any], min_prompt_bytes: int, latest: Cuts | None = None
) -> Chunks | None:
    """Return the chunks of the attributes as JSON, or None if their prompt is short.

    `latest` only saves time: what a prompt repeats of it is not cut and hashed again.
    """
    # Each part of the prompt starts a chunk, as it would otherwise move when one before it grows.
    parts = [
        (name, orjson.dumps({key: attributes[key] for key in keys}))
        for name, keys in groupby(attributes, prompt_part)
    ]
    if sum(len(text) for name, text in parts if name) < min_prompt_bytes:
        return None
    latest = {} if latest is None else latest
    pieces, ids = [b"{"], [_OPEN_ID]
    for name, text in parts:
        latest[name] = cut = _cut(text, latest.get(name))
        pieces += cut.pieces
        pieces.append(b",")
        ids += cut.ids
        ids.append(_COMMA_ID)
    pieces[-1], ids[-1] = b"}", _CLOSE_ID
    texts = dict(zip(ids, pieces, strict=True))
    lists: dict[bytes, bytes] = {}
    while len(ids) > 1:
        groups = [b"".join(ids)] if len(ids) <= _MAX_ROOT else list(_groups(ids))
        ids = [sha256(b"\0" + group).digest()[:ID_BYTES] for group in groups]
        lists.update(zip(ids, groups, strict=True))
    return Chunks(ids[0], 1 + sum(len(text) - 1 for _, text in parts), texts, lists)


def _cut(text: bytes, earlier: _Cut | None) -> _Cut:
    """Cut the inside of a JSON object. If it continues an earlier one, only its end is read."""
    pieces, ids, start = [], [], 1
    if earlier:
        last_start = len(earlier.text) - 1 - len(earlier.pieces[-1])
        # Where a piece ends depends on the byte after it.
        if text.startswith(memoryview(earlier.text)[: last_start + 1], 0, -1):
            pieces, ids, start = earlier.pieces[:-1], earlier.ids[:-1], last_start
    new = _CHUNK.findall(text, start, len(text) - 1)
    return _Cut(text, pieces + new, ids + [sha256(piece).digest()[:ID_BYTES] for piece in new])


def _groups(ids: list[bytes]) -> Iterator[bytes]:
    """Group ids by their own values, so that a change affects only the group around it."""
    start = 0
    for end, chunk_id in enumerate(ids, 1):
        if (chunk_id[0] % _ENDS_GROUP == 0 and end - start >= _MIN_GROUP) or end == len(ids):
            yield b"".join(ids[start:end])
            start = end


def text_ids(root: bytes, lists: Mapping[bytes, bytes]) -> Iterator[bytes]:
    """Yield the ids of the texts under a chunk, in order."""
    if (children := lists.get(root)) is None:
        yield root
        return
    for start in range(0, len(children), ID_BYTES):
        yield from text_ids(children[start : start + ID_BYTES], lists)
