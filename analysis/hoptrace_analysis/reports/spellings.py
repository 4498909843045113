"""Finds the stored spelling of a user or a session that was typed in another case, or with spaces.

A value is replaced only if no run has it and exactly one stored value is like it, so that two users
are never merged.
"""

from hoptrace_analysis.reports import Query

_TYPED_KEYS = ("user", "session")


def with_stored_spellings(
    query: Query, terms: dict[str, tuple[str, ...]]
) -> tuple[dict[str, tuple[str, ...]], tuple[str, ...]]:
    """Return a filter's terms with the stored spellings, and a line for each that was replaced."""
    result, notes = dict(terms), []
    for key in (key for key in terms if key in _TYPED_KEYS):
        stored = {value: _stored_spelling(query, key, value) for value in terms[key]}
        result[key] = tuple(dict.fromkeys(stored.values()))
        notes += [
            f"no run has the {key} {typed!r}, so this is for {found!r}"
            for typed, found in stored.items()
            if found != typed
        ]
    return result, tuple(notes)


def _stored_spelling(query: Query, key: str, value: str) -> str:
    for spelling in dict.fromkeys((value, value.strip())):
        exact = f'select 1 from internal.runs where "{key}" = $value limit 1'
        if not query(exact, {"value": spelling}).is_empty():
            return spelling
    alike = query(
        f"""
        from (select distinct "{key}" from internal.runs) stored (name)
        where lower(nfc_normalize(trim(name))) = lower(nfc_normalize($value)) limit 2
        """,
        {"value": value.strip()},
    )
    return alike.item() if alike.height == 1 else value
