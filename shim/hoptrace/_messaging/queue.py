"""A traced queue."""

import contextlib
import inspect
from collections.abc import Awaitable, Callable
from typing import Any

from hoptrace._messaging.messages import Wait, send
from hoptrace._protocol import semconv
from hoptrace._tracing import spans, turns

# An item travels as the tuple (tag, headers, item), which survives pickling and JSON.
_TAG = "hoptrace-envelope/1"


class Queue:
    """Wraps a `queue.Queue`, `asyncio.Queue` or `multiprocessing.Queue`, and behaves as it does.

    `put` traces a message and `get` its receipt. What an agent does after a `get` goes in that
    item's run. Items put on the bare queue come out untraced, and so does a `None` that is put from
    outside any agent, which is the usual signal to stop.
    """

    def __init__(self, queue: Any, name: str = "queue") -> None:
        if not (hasattr(queue, "put") and hasattr(queue, "get")):
            raise TypeError(f"hoptrace.Queue wraps an object with put and get, not {queue!r}")
        self._queue = queue
        self._name = name
        self._is_async = inspect.iscoroutinefunction(queue.get)
        self._is_ordered = any(kind.__name__ == "PriorityQueue" for kind in type(queue).__mro__)

    def put(self, item: Any, *args: Any, **kwargs: Any) -> Any:
        if self._is_async:
            return self._put_async(item, *args, **kwargs)
        return self._put(lambda sealed: self._queue.put(sealed, *args, **kwargs), item)

    def put_nowait(self, item: Any) -> Any:
        return self._put(self._queue.put_nowait, item)

    def get(self, *args: Any, **kwargs: Any) -> Any:
        if self._is_async:
            return _get_async(Wait(blocks=True), lambda: self._queue.get(*args, **kwargs))
        blocks = bool(args[0] if args else kwargs.get("block", True))
        return _get(Wait(blocks), lambda: self._queue.get(*args, **kwargs))

    def get_nowait(self) -> Any:
        return _get(Wait(blocks=False), self._queue.get_nowait)

    def join(self) -> Any:
        if self._is_async:
            return self._join_async()
        with self._joining():
            return self._queue.join()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # Unpickling looks for hooks before `_queue` is there.
            raise AttributeError(name)
        return getattr(self._queue, name)

    def __class_getitem__(cls, item: Any) -> type["Queue"]:
        return cls

    def __repr__(self) -> str:
        return f"hoptrace.Queue({self._queue!r}, name={self._name!r})"

    def _put(self, put: Callable[[Any], Any], item: Any) -> Any:
        if _is_stop_signal(item):
            return put(item)
        with send(item, topic=self._name) as headers:
            return put(self._seal(item, headers))

    async def _put_async(self, item: Any, *args: Any, **kwargs: Any) -> Any:
        if _is_stop_signal(item):
            return await self._queue.put(item, *args, **kwargs)
        with send(item, topic=self._name) as headers:
            return await self._queue.put(self._seal(item, headers), *args, **kwargs)

    async def _join_async(self) -> Any:
        with self._joining():
            return await self._queue.join()

    def _joining(self) -> Any:
        if not spans.in_trace():
            return contextlib.nullcontext()
        return spans.current(spans.start(f"join {self._name}", {semconv.WAIT: "join"}))

    def _seal(self, item: Any, headers: dict[str, str]) -> Any:
        if not headers:
            return item
        envelope = (_TAG, headers, item)
        return _OrderedEnvelope(envelope) if self._is_ordered else envelope


class _OrderedEnvelope(tuple[str, dict[str, str], Any]):
    """Sorts as its item does, also against items that are not traced."""

    def __lt__(self, other: Any) -> Any:
        return self[2] < _open(other)[0]

    def __gt__(self, other: Any) -> Any:
        return _open(other)[0] < self[2]


def _is_stop_signal(item: object) -> bool:
    return item is None and turns.current_turn() is None


def _open(sealed: Any) -> tuple[Any, dict[str, str] | None]:
    if isinstance(sealed, tuple | list) and len(sealed) == 3:
        tag, headers, item = sealed
        if type(tag) is str and tag == _TAG:
            return item, headers
    return sealed, None


def _get(wait: Wait, get: Callable[[], Any]) -> Any:
    try:
        item, headers = _open(get())
    except BaseException as error:
        wait.failed(error)
        raise
    wait.took([(item, headers)])
    return item


async def _get_async(wait: Wait, get: Callable[[], Awaitable[Any]]) -> Any:
    try:
        item, headers = _open(await get())
    except BaseException as error:
        wait.failed(error)
        raise
    wait.took([(item, headers)])
    return item
