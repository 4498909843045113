"""Turns errors inside the shim into warnings, so that they never reach the traced program."""

import logging
from types import TracebackType

_log = logging.getLogger("hoptrace")
_warned: set[str] = set()


def warn_once(topic: str, message: str) -> None:
    """Log `message`, unless this process has already logged a warning on the same topic."""
    if topic not in _warned:
        _warned.add(topic)
        _log.warning("hoptrace: %s", message)


class Guard:
    """A reusable context manager that suppresses any `Exception`, and warns about the first.

    `action` completes the warning "could not ...", as in `Guard("start a span")`.
    """

    __slots__ = ("_action",)

    def __init__(self, action: str) -> None:
        self._action = action

    def __enter__(self) -> None:
        return None

    def __exit__(
        self,
        error_type: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> bool:
        if not isinstance(error, Exception):
            return False
        cause = f"{type(error).__name__}: {safe_str(error)}"
        warn_once(self._action, f"could not {self._action} ({cause})")
        return True


def safe_str(value: object) -> str:
    """Return `str(value)`, or the name of its type if that raises."""
    try:
        return str(value)
    except Exception:
        return f"<{type(value).__name__}>"
