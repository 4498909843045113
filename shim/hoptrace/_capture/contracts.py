"""Checks a value against a contract: a dataclass, TypedDict or Pydantic model.

A violation is recorded on the span, and never raised.
"""

import dataclasses
import functools
import json
import types
import typing
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from hoptrace import _settings
from hoptrace._capture.serialize import fields_of, sanitize
from hoptrace._guard import Guard
from hoptrace._protocol import semconv

_GUARD = Guard("check a contract")
_MAX_DEPTH = 8
_MAX_ITEMS = 100
_MAX_PROBLEMS = 5


def check(attribute: str, contract: Any, value: object) -> dict[str, str]:
    """Return a span attribute that describes how `value` violates `contract`, or `{}`.

    `attribute` is the name that the value is captured under. The description quotes no value.
    """
    if contract is not None:
        with _GUARD:
            if isinstance(value, str | bytes) and _is_record_type(contract):
                value = _parse_if_json(value)
            if problems := list(islice(_find_problems(contract, value, "", 0), _MAX_PROBLEMS)):
                name = getattr(contract, "__name__", str(contract))
                return {
                    attribute + semconv.VIOLATION: sanitize(f"not a {name}: {'; '.join(problems)}")
                }
    return {}


def _parse_if_json(text: str | bytes) -> object:
    try:
        return json.loads(text)
    except ValueError:
        return text


def _is_record_type(expected: Any) -> bool:
    return (
        dataclasses.is_dataclass(expected)
        or _is_typed_dict(expected)
        or hasattr(expected, "model_validate")
    )


def _is_typed_dict(expected: Any) -> bool:
    # Not `typing.is_typeddict`, which misses those from typing_extensions.
    return hasattr(expected, "__required_keys__")


def _find_problems(expected: Any, value: Any, path: str, depth: int) -> Iterator[str]:
    """Yield a description of each way in which `value`, found at `path`, is not of that type."""
    origin, arguments = typing.get_origin(expected), typing.get_args(expected)
    location = path or "the value"
    if depth > _MAX_DEPTH or expected is Any:
        return
    if origin in (typing.Union, types.UnionType):
        if all(any(_find_problems(option, value, path, depth + 1)) for option in arguments):
            yield f"{location} is {type(value).__name__}, and fits no option"
    elif origin is typing.Literal:
        if value not in arguments:
            yield f"{location} is not one of {', '.join(map(repr, arguments))}"
    elif hasattr(expected, "model_validate"):
        yield from _find_pydantic_problems(expected, value, path)
    elif _is_record_type(expected):
        yield from _find_record_problems(expected, value, path, depth)
    elif not _is_instance(value, origin or expected):
        yield f"{location} is {type(value).__name__}, not {(origin or expected).__name__}"
    elif len(arguments) == 1 and isinstance(value, list | set | frozenset):
        for index, item in enumerate(islice(value, _MAX_ITEMS)):
            yield from _find_problems(arguments[0], item, f"{path}[{index}]", depth + 1)
    elif len(arguments) == 2 and isinstance(value, dict):
        for item in islice(value.values(), _MAX_ITEMS):
            yield from _find_problems(arguments[1], item, f"{path}[*]", depth + 1)


def _is_instance(value: object, expected: Any) -> bool:
    try:
        return isinstance(value, (int, float) if expected is float else expected)
    except TypeError:  # A protocol, a type variable or an unresolved name cannot be checked.
        return True


def _find_record_problems(expected: Any, value: Any, path: str, depth: int) -> Iterator[str]:
    hints, required = _declared_fields(expected)
    if dataclasses.is_dataclass(type(value)):
        fields: Any = {name: getattr(value, name) for name in hints if hasattr(value, name)}
    else:
        fields = value if isinstance(value, Mapping) else fields_of(value)
    if fields is None:
        yield f"{path or 'the value'} is {type(value).__name__}, not {expected.__name__}"
        return
    for name, hint in hints.items():
        field = f"{path}.{name}" if path else name
        if name in fields:
            yield from _find_problems(hint, fields[name], field, depth + 1)
        elif name in required:
            yield f"{field} is missing"


@functools.lru_cache(maxsize=256)
def _declared_fields(expected: Any) -> tuple[dict[str, Any], frozenset[str]]:
    """Return the type of each field of a dataclass or TypedDict, and the required fields."""
    try:
        hints = typing.get_type_hints(expected)
    except NameError:
        hints = dict.fromkeys(_field_names(expected), Any)
    if _is_typed_dict(expected):
        return hints, frozenset(expected.__required_keys__)
    fields = dataclasses.fields(expected)
    missing = dataclasses.MISSING
    required = [f.name for f in fields if f.init and f.default is f.default_factory is missing]
    return {f.name: hints.get(f.name, Any) for f in fields}, frozenset(required)


def _field_names(expected: Any) -> list[str]:
    # Not `__annotations__`, which Python 3.14 evaluates on access.
    if _is_typed_dict(expected):
        return sorted(expected.__required_keys__ | expected.__optional_keys__)
    return [field.name for field in dataclasses.fields(expected)]


def _find_pydantic_problems(model: Any, value: Any, path: str) -> Iterator[str]:
    if isinstance(value, model):
        return
    try:
        model.model_validate(fields_of(value) or value)
    except ValueError as error:
        for problem in error.errors():  # type: ignore[attr-defined]
            location = problem["loc"]
            if not _settings.current.capture_content:  # It may have the keys of the value's dicts.
                location = [part if part in _declared_names(model) else "*" for part in location]
            field = ".".join(str(part) for part in (path, *location) if part != "")
            yield f"{field or 'the value'}: {problem['type'].replace('_', ' ')}"


@functools.lru_cache(maxsize=256)
def _declared_names(model: Any) -> frozenset[str]:
    """Return the names and aliases of the fields of a Pydantic model, and of the types in it."""
    names: list[object] = []
    pending, seen = [getattr(model, "__pydantic_core_schema__", None)], set()
    while pending:
        node = pending.pop()
        if isinstance(node, dict | list) and id(node) not in seen:
            seen.add(id(node))
            pending += node.values() if isinstance(node, dict) else node
            if isinstance(node, dict):
                names += (node.get("name"), node.get("validation_alias"), *_keys(node, "fields"))
    return frozenset(name for name in names if isinstance(name, str))


def _keys(node: dict[str, Any], name: str) -> list[object]:
    return list(node[name]) if isinstance(node.get(name), dict) else []
