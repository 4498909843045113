"""Helpers for protobuf's wire format.

They do two things that protobuf's parser cannot: count a request's messages before any memory is
allocated for them, and find the valid spans in a request that fails to parse as a whole.
"""

from collections.abc import Iterator
from functools import cache
from typing import Any

from google.protobuf.message import DecodeError

# A field starts with a tag. Its low three bits are the wire type, and the rest is the field number.
VARINT, LENGTH_DELIMITED = 0, 2
FIXED_SIZES = {1: 8, 5: 4}  # The size in bytes of the other two wire types.


def iter_fields(
    data: bytes, start: int = 0, end: int | None = None
) -> Iterator[tuple[int, int, int]]:
    """Yield each field's number, and the start and end of its value.

    The number is reported as 0 unless the field is length-delimited: bytes, a string or a message.
    """
    end = len(data) if end is None else end
    offset = start
    try:
        while offset < end:
            # Most varints are one byte long, and reading those inline saves a call.
            byte = data[offset]
            tag, offset = (byte, offset + 1) if byte < 0x80 else _read_varint(data, offset)
            wire_type = tag & 7
            if wire_type in (VARINT, LENGTH_DELIMITED):
                byte = data[offset]
                varint, offset = (byte, offset + 1) if byte < 0x80 else _read_varint(data, offset)
                size = varint if wire_type == LENGTH_DELIMITED else 0
            else:
                size = FIXED_SIZES[wire_type]
            if tag < 8 or offset + size > end:  # A tag below 8 has the invalid field number 0.
                raise DecodeError("a field runs past its message")
            yield (tag >> 3 if wire_type == LENGTH_DELIMITED else 0), offset, offset + size
            offset += size
    except LookupError:
        raise DecodeError("a field is cut off, or of no known type") from None


def iter_field_values(data: bytes, field_number: int) -> Iterator[bytes]:
    return (data[start:end] for number, start, end in iter_fields(data) if number == field_number)


def delimited_tag(field_number: int) -> int:
    return field_number << 3 | LENGTH_DELIMITED


def delimited(tag: int, body: bytes) -> bytes:
    """Encode a length-delimited field whose tag fits in one byte."""
    prefix, size = bytearray([tag]), len(body)
    while size > 0x7F:
        prefix.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes([*prefix, size]) + body


def exceeds_message_limit(data: bytes, descriptor: Any, limit: int) -> bool:
    """Whether the data has over `limit` messages at any depth, or four times as many fields."""
    if len(data) <= 2 * limit:  # A message takes at least two bytes.
        return False
    messages_left, fields_left = limit, 4 * limit
    stack = [(descriptor, 0, len(data))]
    while stack:
        message_type, *bounds = stack.pop()
        nested_types = _nested_message_types(message_type)
        try:
            for number, start, end in iter_fields(data, *bounds):
                if number in nested_types:
                    messages_left -= 1
                    if end > start:
                        stack.append((nested_types[number], start, end))
                fields_left -= 1
                if messages_left < 0 or fields_left < 0:
                    return True
        except DecodeError:
            continue  # The parser will stop at the same place.
    return False


@cache
def _nested_message_types(descriptor: Any) -> dict[int, Any]:
    return {field.number: field.message_type for field in descriptor.fields if field.message_type}


def _read_varint(data: bytes, offset: int) -> tuple[int, int]:
    """Return the number, and the offset after it."""
    number = 0
    for shift in range(0, 70, 7):
        number |= (data[offset] & 0x7F) << shift
        offset += 1
        if data[offset - 1] < 0x80:
            return number, offset
    raise DecodeError("a number is too long")
