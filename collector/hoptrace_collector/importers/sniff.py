"""Identifies a file's type and text encoding from its first bytes, which are called its head."""

import json
import re

# An export request starts with field 1 and its length, and then a ResourceSpans' first field.
_PROTOBUF_START = re.compile(
    rb"(?:\n\x00)*\n(?:[\x80-\xff]{1,9}[\x00-\x7f]|[\x01-\x7f])[\n\x12\x1a]"
)
_CONTROL_BYTE = re.compile(rb"[\x01-\x06\x0e-\x1a]")
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
# The offset of a magic number, its bytes, and the description for the user.
_UNSUPPORTED_ARCHIVES = (
    (0, _ZSTD_MAGIC, "compressed with zstd"),
    # The OpenTelemetry Collector's file exporter writes this.
    (4, _ZSTD_MAGIC, "compressed with zstd, message by message"),
    (0, b"\xfd7zXZ\x00", "compressed with xz"),
    (4, b"1AY&SY", "compressed with bzip2"),
    (0, b"\x1f\x8b", "gzipped twice"),
    (0, b"PK\x03\x04", "a zip archive"),
    (257, b"ustar", "a tar archive"),
)


def is_protobuf(head: bytes) -> bool:
    # Text can start the same way, as with a blank line and a brace, but it has no control bytes.
    return bool(_PROTOBUF_START.match(head) and _CONTROL_BYTE.search(head))


def is_length_prefixed_protobuf(head: bytes) -> bool:
    """Whether the file starts with a four-byte length and then an export request."""
    # No text starts with so low a byte, and no message is long enough to need a higher one.
    return head[:1] <= b"\n" and is_protobuf(head[4:])


def describe_unsupported_archive(head: bytes) -> str | None:
    for offset, magic, description in _UNSUPPORTED_ARCHIVES:
        if head.startswith(magic, offset):
            return description
    return None


def detect_text_encoding(head: bytes) -> str | None:
    """Return the encoding, which is UTF-8, UTF-16 or UTF-32, or None if the file is binary."""
    encoding = json.detect_encoding(head)
    text = head.decode(encoding, errors="replace").lstrip()
    # Zero bytes usually mean binary data, but a crash can leave them in a file of JSON lines.
    is_binary = "\0" in text and not text.startswith(("{", "["))
    return None if is_binary else encoding
