"""Tells what a file is from its first bytes."""

import json
import re

# Field 1 with its length, and then the first field of a ResourceSpans.
_REQUEST = re.compile(rb"(?:\n\x00)*\n(?:[\x80-\xff]{1,9}[\x00-\x7f]|[\x01-\x7f])[\n\x12\x1a]")
_CONTROL = re.compile(rb"[\x01-\x06\x0e-\x1a]")
_ZSTD = b"\x28\xb5\x2f\xfd"
_PACKINGS = (
    (0, _ZSTD, "compressed with zstd"),
    (4, _ZSTD, "compressed with zstd, message by message"),  # By the Collector's file exporter.
    (0, b"\xfd7zXZ\x00", "compressed with xz"),
    (4, b"1AY&SY", "compressed with bzip2"),
    (0, b"\x1f\x8b", "gzipped twice"),
    (0, b"PK\x03\x04", "a zip archive"),
    (257, b"ustar", "a tar archive"),
)


def is_protobuf(head: bytes) -> bool:
    # Text can open in the same way, as with a blank line and a brace, but has no control bytes.
    return bool(_REQUEST.match(head) and _CONTROL.search(head))


def is_framed_protobuf(head: bytes) -> bool:
    # No text starts with a byte so low, and no message is so long as to need a higher one.
    return head[:1] <= b"\n" and is_protobuf(head[4:])


def packing(head: bytes) -> str | None:
    return next((name for at, magic, name in _PACKINGS if head.startswith(magic, at)), None)


def encoding(head: bytes) -> str | None:
    """None if it is not text."""
    name = json.detect_encoding(head)
    opening = head.decode(name, errors="replace").lstrip()
    # A crash can leave zeros in a file of JSON lines.
    return None if "\0" in opening and not opening.startswith(("{", "[")) else name
