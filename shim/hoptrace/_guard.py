"""Keeps the shim's own faults away from the program that it traces."""

import logging
from types import TracebackType

_log = logging.getLogger("hoptrace")
_warned: set[str] = set()


def warn_once(topic: str, message: str) -> None:
    if topic not in _warned:
        _warned.add(topic)
        _log.warning("hoptrace: %s", message)


class Guard:
    """A `with` block whose exceptions become one warning."""

    __slots__ = ("_doing",)

    def __init__(self, doing: str) -> None:
        self._doing = doing

    def __enter__(self) -> None:
        return None

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> bool:
        if not isinstance(error, Exception):
            return False
        warn_once(
            self._doing, f"could not {self._doing} ({type(error).__name__}: {describe(error)})"
        )
        return True


def describe(value: object) -> str:
    try:
        return str(value)
    except Exception:
        return f"<{type(value).__name__}>"
