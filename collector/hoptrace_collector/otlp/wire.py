"""Protobuf's wire format, for what its parser cannot do: count first, and fail in part."""

from collections.abc import Iterator
from functools import cache
from typing import Any

from google.protobuf.message import DecodeError

_VARINT, _DELIMITED = 0, 2
FIXED_SIZES = {1: 8, 5: 4}


def fields(data: bytes, start: int = 0, end: int | None = None) -> Iterator[tuple[int, int, int]]:
    """The number, start and end of each field. One that holds no bytes or message has number 0."""
    end = len(data) if end is None else end
    at = start
    try:
        while at < end:
            tag, at = (data[at], at + 1) if data[at] < 0x80 else _varint(data, at)
            if tag & 7 in (_VARINT, _DELIMITED):
                size, at = (data[at], at + 1) if data[at] < 0x80 else _varint(data, at)
                size *= tag & 7 == _DELIMITED
            else:
                size = FIXED_SIZES[tag & 7]
            if tag < 8 or at + size > end:
                raise DecodeError("a field runs past its message")
            yield (tag >> 3 if tag & 7 == _DELIMITED else 0), at, at + size
            at += size
    except LookupError:
        raise DecodeError("a field is cut off, or of no known type") from None


def parts(data: bytes, number: int) -> Iterator[bytes]:
    return (data[start:end] for found, start, end in fields(data) if found == number)


def delimited(tag: int, body: bytes) -> bytes:
    prefix, size = bytearray([tag]), len(body)
    while size > 0x7F:
        prefix.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes([*prefix, size]) + body


def has_more_messages(data: bytes, descriptor: Any, most: int) -> bool:
    """Whether more than `most` messages lie within it, at any depth."""
    if len(data) <= 2 * most:  # A message takes two bytes at least.
        return False
    left, steps_left = most, 4 * most
    stack = [(descriptor, 0, len(data))]
    while stack:
        holder, *bounds = stack.pop()
        inner = _inner_messages(holder)
        try:
            for number, start, end in fields(data, *bounds):
                if number in inner:
                    left -= 1
                    if end > start:
                        stack.append((inner[number], start, end))
                steps_left -= 1
                if left < 0 or steps_left < 0:
                    return True
        except DecodeError:
            continue  # The parser will stop at the same place.
    return False


@cache
def _inner_messages(descriptor: Any) -> dict[int, Any]:
    return {field.number: field.message_type for field in descriptor.fields if field.message_type}


def _varint(data: bytes, at: int) -> tuple[int, int]:
    number = 0
    for shift in range(0, 70, 7):
        number |= (data[at] & 0x7F) << shift
        at += 1
        if data[at - 1] < 0x80:
            return number, at
    raise DecodeError("a number is too long")
