"""Matches a call's arguments to their parameter names, more cheaply than `Signature.bind`."""

import inspect
import sys
from collections.abc import Callable
from typing import Any

POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


def signature_parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    """Return a function's parameters, or none if it has no signature. This never raises."""
    try:
        if sys.version_info >= (3, 14):
            from annotationlib import Format

            # By default annotations are evaluated, and a name under TYPE_CHECKING is undefined.
            signature = inspect.signature(function, annotation_format=Format.FORWARDREF)
        else:
            signature = inspect.signature(function)
    except Exception:
        return []
    return list(signature.parameters.values())


class Parameters:
    """A function's parameters, inspected once when it is decorated."""

    def __init__(self, function: Callable[..., Any]) -> None:
        parameters = signature_parameters(function)
        self._names = [p.name for p in parameters if p.kind in POSITIONAL]
        # The name of the `*args` parameter.
        self._rest = next((p.name for p in parameters if p.kind is p.VAR_POSITIONAL), "args")
        self.is_method = self._names[:1] in (["self"], ["cls"])
        inputs = [p.name for p in parameters if p.kind is not p.VAR_POSITIONAL][self.is_method :]
        # The name of the first parameter other than `self`, `cls` and `*args`.
        self.first = inputs[0] if inputs else None

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """Return the arguments by parameter name, without `self` or `cls`."""
        arguments = dict(zip(self._names, args, strict=False))
        if len(args) > len(self._names):
            arguments[self._rest] = args[len(self._names) :]
        if self.is_method and args:
            del arguments[self._names[0]]
        arguments.update(kwargs)
        return arguments

    name = bind  # Tools that an earlier release cloudpickled call it by this name.
