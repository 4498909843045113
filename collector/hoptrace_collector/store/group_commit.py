"""Group commit: callers that arrive during one write share the next."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

T = TypeVar("T")


@dataclass(slots=True)
class _Submission(Generic[T]):
    item: T
    is_done: bool = False
    error: BaseException | None = None


class GroupCommit(Generic[T]):
    """Passes items from many threads to `write`, which costs little more for many than for one."""

    def __init__(self, write: Callable[[list[T]], None]) -> None:
        self._write = write
        # Held during each write.
        self.lock = threading.Lock()
        self._waiting: list[_Submission[T]] = []

    def submit(self, item: T) -> None:
        """Return once the item is written. If its group's write failed, raise that error."""
        submission = _Submission(item)
        self._waiting.append(submission)
        with self.lock:
            if not submission.is_done:
                self._write_group()
        if submission.error is not None:
            raise submission.error

    def _write_group(self) -> None:
        group = self._waiting[:]
        del self._waiting[: len(group)]
        failure = None
        try:
            self._write([submission.item for submission in group])
        except BaseException as error:
            failure = error
        for submission in group:
            submission.is_done, submission.error = True, failure
