"""Shortens text and JSON values, and marks each place where they were cut."""

from typing import Any

from hoptrace._capture.serialize import encode_json

CUT = "…[cut]…"
# An item that would get less room than this is left out instead.
_MIN_ITEM_CHARS = 200


def cut_middle(text: str, limit: int) -> str:
    """Keep both ends, because instructions come first and the question often comes last."""
    if len(text) <= limit:
        return text
    half = max(limit - len(CUT), 0) // 2
    return text[:half] + CUT + text[len(text) - half :]


def cut_strings(value: Any, limit: int) -> Any:
    """Return `value` with each string in it cut to `limit` characters."""
    if isinstance(value, list):
        return [cut_strings(item, limit) for item in value]
    if isinstance(value, dict):
        return {name: cut_strings(item, limit) for name, item in value.items()}
    return cut_middle(value, limit) if isinstance(value, str) else value


def shorten(value: Any, limit: int) -> Any:
    """Return `value` with its longest parts cut, so that its JSON has at most `limit` characters.

    Short parts stay whole, so a message keeps its role and its ids.
    """
    if len(encode_json(value)) <= limit:
        return value
    if isinstance(value, list):
        share, count = _share_of_items([len(encode_json(item)) for item in value], 0, limit)
        items = [shorten(item, share) for item in value[:count]]
        return items if count == len(value) else [*items, f"[cut: {len(value)} in all]"]
    if isinstance(value, dict):
        sizes = [len(encode_json(item)) for item in value.values()]
        name_chars = max(len(encode_json(name)) for name in value) + 1
        share, count = _share_of_items(sizes, name_chars, limit)
        fields = {name: shorten(item, share) for name, item in list(value.items())[:count]}
        return fields if count == len(value) else fields | {"[cut]": f"{len(value)} in all"}
    chars = limit - 2
    while (size := len(encode_json(text := cut_middle(str(value), chars)))) > limit and chars:
        chars = chars * limit // size  # Escapes make the JSON longer than the text.
    return text


def _share_of_items(sizes: list[int], name_chars: int, limit: int) -> tuple[int, int]:
    """Return the most room that any of a container's items may take, and how many are kept."""
    room = limit - 32  # For the brackets and a mark.
    count = used = 0
    for size in sizes:
        used += min(size, _MIN_ITEM_CHARS) + name_chars + 1
        if used > room:
            break
        count += 1
    room -= count * (name_chars + 1)
    for index, size in enumerate(sorted(sizes[:count])):
        if size > (share := room // (count - index)):
            return share, count
        room -= size
    return limit, count
