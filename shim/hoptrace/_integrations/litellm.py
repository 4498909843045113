"""LiteLLM: spending caps, answers from its own cache, and functions that were imported by name."""

import functools
import importlib
import inspect
import sys
from typing import Any

from hoptrace._guard import Guard
from hoptrace._integrations import exchange
from hoptrace._tracing import open_runs

_GUARD = Guard("read a result of LiteLLM")
_FUNCTIONS = [
    prefix + name
    for name in ("completion", "responses", "embedding", "image_generation")
    for prefix in ("", "a")
]
_originals: dict[int, tuple[str, Any]] = {}


def patch() -> None:
    """Wrap each function. The instrumentor comes next, so that its span is around the wrapper."""
    litellm = importlib.import_module("litellm")
    for name in _FUNCTIONS:
        if function := getattr(litellm, name, None):
            _originals[id(function)] = name, function
            setattr(litellm, name, _wrap(function))


def rebind_imported_functions(_: object) -> None:
    """Make a `from litellm import completion` that ran before tracing began use the traced one."""
    for module_name, module in sys.modules.copy().items():
        if module_name.partition(".")[0] not in ("litellm", "openinference"):
            names = vars(module) if type(module) is type(sys) else {}
            for alias, value in names.copy().items():
                if id(value) in _originals:
                    names[alias] = getattr(sys.modules["litellm"], _originals[id(value)][0])


def _wrap(function: Any) -> Any:
    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        open_runs.check_budget()
        return _noted(function(*args, **kwargs))

    @functools.wraps(function)
    async def async_call(*args: Any, **kwargs: Any) -> Any:
        open_runs.check_budget()
        return _noted(await function(*args, **kwargs))

    return async_call if inspect.iscoroutinefunction(function) else call


def _noted(result: Any) -> Any:
    with _GUARD:
        is_hit = (getattr(result, "_hidden_params", None) or {}).get("cache_hit") is True
        if is_hit or getattr(result, "custom_llm_provider", None) == "cached_response":
            exchange.note_replay()
    return result
