"""Checks a value against a dataclass, TypedDict or Pydantic model. It reports, and never raises."""

import dataclasses
import functools
import json
import types
import typing
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from hoptrace._capture.serialize import clean, fields_of
from hoptrace._guard import Guard
from hoptrace._protocol import semconv

_CHECKING = Guard("check a contract")
_MAX_DEPTH = 8
_MAX_ITEMS = 100
_MAX_PROBLEMS = 5


def breach(side: str, contract: Any, value: object) -> dict[str, str]:
    """The attribute that says how `value` breaks `contract`, if it does. It quotes no content."""
    if contract is not None:
        with _CHECKING:
            if isinstance(value, str | bytes) and _is_record(contract):
                value = _parsed(value)
            if problems := list(islice(_problems(contract, value, "", 0), _MAX_PROBLEMS)):
                name = getattr(contract, "__name__", str(contract))
                return {side + semconv.BREACH: clean(f"not a {name}: {'; '.join(problems)}")}
    return {}


def _parsed(text: str | bytes) -> object:
    try:
        return json.loads(text)
    except ValueError:
        return text


def _is_record(kind: Any) -> bool:
    return dataclasses.is_dataclass(kind) or _is_typed_dict(kind) or hasattr(kind, "model_validate")


def _is_typed_dict(kind: Any) -> bool:
    # Not `typing.is_typeddict`, which misses those from typing_extensions.
    return hasattr(kind, "__required_keys__")


def _problems(kind: Any, value: Any, path: str, depth: int) -> Iterator[str]:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    where = path or "the value"
    if depth > _MAX_DEPTH or kind is Any:
        return
    if origin in (typing.Union, types.UnionType):
        if all(any(_problems(option, value, path, depth + 1)) for option in arguments):
            yield f"{where} is {type(value).__name__}, and fits no option"
    elif origin is typing.Literal:
        if value not in arguments:
            yield f"{where} is not one of {', '.join(map(repr, arguments))}"
    elif hasattr(kind, "model_validate"):
        yield from _pydantic_problems(kind, value, path)
    elif _is_record(kind):
        yield from _record_problems(kind, value, path, depth)
    elif not _is_instance(value, origin or kind):
        yield f"{where} is {type(value).__name__}, not {(origin or kind).__name__}"
    elif len(arguments) == 1 and isinstance(value, list | set | frozenset):
        for index, item in enumerate(islice(value, _MAX_ITEMS)):
            yield from _problems(arguments[0], item, f"{path}[{index}]", depth + 1)
    elif len(arguments) == 2 and isinstance(value, dict):
        for item in islice(value.values(), _MAX_ITEMS):
            yield from _problems(arguments[1], item, f"{path}[*]", depth + 1)


def _is_instance(value: object, kind: Any) -> bool:
    try:
        return isinstance(value, (int, float) if kind is float else kind)
    except TypeError:  # A protocol, a type variable, a name that could not be resolved.
        return True


def _record_problems(kind: Any, value: Any, path: str, depth: int) -> Iterator[str]:
    hints, required = _fields(kind)
    if dataclasses.is_dataclass(type(value)):
        fields: Any = {name: getattr(value, name) for name in hints if hasattr(value, name)}
    else:
        fields = value if isinstance(value, Mapping) else fields_of(value)
    if fields is None:
        yield f"{path or 'the value'} is {type(value).__name__}, not {kind.__name__}"
        return
    for name, hint in hints.items():
        field = f"{path}.{name}" if path else name
        if name in fields:
            yield from _problems(hint, fields[name], field, depth + 1)
        elif name in required:
            yield f"{field} is missing"


@functools.lru_cache(maxsize=256)
def _fields(kind: Any) -> tuple[dict[str, Any], frozenset[str]]:
    try:
        hints = typing.get_type_hints(kind)
    except NameError:
        hints = dict.fromkeys(kind.__annotations__, Any)
    if _is_typed_dict(kind):
        return hints, frozenset(kind.__required_keys__)
    fields = dataclasses.fields(kind)
    missing = dataclasses.MISSING
    required = [f.name for f in fields if f.init and f.default is f.default_factory is missing]
    return {f.name: hints.get(f.name, Any) for f in fields}, frozenset(required)


def _pydantic_problems(model: Any, value: Any, path: str) -> Iterator[str]:
    if isinstance(value, model):
        return
    try:
        model.model_validate(fields_of(value) or value)
    except ValueError as error:
        for problem in error.errors():  # type: ignore[attr-defined]
            field = ".".join(str(part) for part in (path, *problem["loc"]) if part != "")
            yield f"{field or 'the value'}: {problem['type'].replace('_', ' ')}"
