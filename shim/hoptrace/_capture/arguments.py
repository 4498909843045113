"""Names a call's arguments, more cheaply than `Signature.bind`."""

import inspect
from collections.abc import Callable
from typing import Any

_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


class Parameters:
    def __init__(self, function: Callable[..., Any]) -> None:
        try:
            parameters = list(inspect.signature(function).parameters.values())
        except (TypeError, ValueError):
            parameters = []
        self._names = [p.name for p in parameters if p.kind in _POSITIONAL]
        self._rest = next((p.name for p in parameters if p.kind is p.VAR_POSITIONAL), "args")
        self.is_method = self._names[:1] in (["self"], ["cls"])
        own = [p.name for p in parameters if p.kind is not p.VAR_POSITIONAL][self.is_method :]
        self.first = own[0] if own else None

    def name(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        named = dict(zip(self._names, args, strict=False))
        if len(args) > len(self._names):
            named[self._rest] = args[len(self._names) :]
        if self.is_method and args:
            del named[self._names[0]]
        named.update(kwargs)
        return named
