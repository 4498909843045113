"""Replaces other modules' functions, and puts them back."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(slots=True)
class _Patch:
    original: Callable[..., Any]
    replacement: Callable[..., Any]


_patches: dict[tuple[object, str], _Patch] = {}


def set_patch(owner: object, name: str, wrapper: Callable[..., Any], is_on: bool = True) -> None:
    """Route calls of `owner.name` through `wrapper`, or stop doing so. It is safe to repeat.

    `wrapper` gets the original function, followed by the call's arguments.
    """
    key = owner, name
    if is_on and key not in _patches:
        original = getattr(owner, name)

        @functools.wraps(original)
        def replacement(*args: Any, **kwargs: Any) -> Any:
            # Once it is turned off, other code may still hold it, or may have wrapped it.
            if _patches.get(key) is not patch:
                return original(*args, **kwargs)
            return wrapper(original, *args, **kwargs)

        patch = _patches[key] = _Patch(original, replacement)
        setattr(owner, name, replacement)
    elif not is_on and (old := _patches.pop(key, None)) and getattr(owner, name) is old.replacement:
        setattr(owner, name, old.original)
