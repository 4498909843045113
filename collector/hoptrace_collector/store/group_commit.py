"""Work that costs little more for many than for one. What comes during a round shares the next."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

T = TypeVar("T")


@dataclass(slots=True)
class _Share(Generic[T]):
    item: T
    is_settled: bool = False
    error: BaseException | None = None


class GroupCommit(Generic[T]):
    def __init__(self, work: Callable[[list[T]], None]) -> None:
        self._work = work
        # Held during each round.
        self.lock = threading.Lock()
        self._waiting: list[_Share[T]] = []

    def submit(self, item: T) -> None:
        """Returns once a round has taken the item in, and raises what that round raised."""
        share = _Share(item)
        self._waiting.append(share)
        with self.lock:
            if not share.is_settled:
                self._do_round()
        if share.error is not None:
            raise share.error

    def _do_round(self) -> None:
        shares = self._waiting[:]
        del self._waiting[: len(shares)]
        failure = None
        try:
            self._work([share.item for share in shares])
        except BaseException as error:
            failure = error
        for share in shares:
            share.is_settled, share.error = True, failure
