"""`State` in a Redis hash, with its stamps in a second hash in the same cluster slot."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from enum import IntEnum
from typing import Any, TypeVar

from hoptrace._guard import warn_once
from hoptrace._protocol.stamps import StoredStamp
from hoptrace._state.access_spans import MISSING
from hoptrace._state.backends import RejectedError, WriteCondition, Written, scalar_fingerprint

T = TypeVar("T")
# What PTTL returns for a key that has no expiry, and for one that does not exist.
_NO_EXPIRY, _NO_KEY = -1, -2
_EXPIRY_SLACK_MS = 100
# Deleting its last field deletes a hash. Readers can still learn who did it for this long.
_TOMBSTONE_MS = 60_000


class _Access(IntEnum):
    """What the server lets this client do besides using the hash itself."""

    NOTHING = 0
    STAMPS = 1
    STAMPS_AND_EXPIRY = 2


class RedisBackend:
    _access = _Access.STAMPS_AND_EXPIRY

    def __init__(self, client: Any, name: str) -> None:
        self._client = client
        self._name = name
        self._stamps = f"{name}:hoptrace" if "{" in name else f"{{{name}}}:hoptrace"

    def fingerprint(self, value: Any) -> object:
        return (
            value
            if value is MISSING
            else scalar_fingerprint(bytes(self._client.get_encoder().encode(value)))
        )

    def get(self, key: Any) -> tuple[Any, StoredStamp]:
        def read(access: _Access) -> tuple[Any, StoredStamp]:
            if access is _Access.NOTHING:
                return self._client.hget(self._name, key), None
            pipeline = self._client.pipeline().hget(self._name, key).hget(self._stamps, key)
            value, stamp, *expiries = self._ask_expiries(pipeline, access).execute()
            self._match_expiry(expiries, ms_if_gone=0)
            return value, stamp

        value, stamp = self._as_allowed(read)
        return MISSING if value is None else value, stamp

    def put(
        self, key: Any, value: Any, stamp: str | None, only_if: WriteCondition = None
    ) -> Written:
        def set_value(target: Any) -> None:
            if value is MISSING:
                target.hdel(self._name, key)
            else:
                target.hset(self._name, key, value)

        def attempt(pipeline: Any, access: _Access) -> None:
            if only_if:
                current = pipeline.hget(self._name, key)
                current_stamp = pipeline.hget(self._stamps, key) if access else None
                if not only_if(MISSING if current is None else current, current_stamp):
                    raise RejectedError
            pipeline.multi()
            set_value(pipeline)
            if access:
                pipeline.hget(self._stamps, key).hset(self._stamps, key, stamp or "")
                self._ask_expiries(pipeline, access)

        def write(access: _Access) -> StoredStamp:
            if access is _Access.NOTHING and not only_if:
                set_value(self._client)
                return None
            # Any traced write also sets the hash, so watching that is enough.
            watched = [self._name] if only_if else []
            results = self._client.transaction(lambda each: attempt(each, access), *watched)
            self._match_expiry(results[3:], ms_if_gone=_TOMBSTONE_MS)
            previous: StoredStamp = results[1] if access else None
            return previous

        return Written(self._as_allowed(write), value)

    def _as_allowed(self, operation: Callable[[_Access], T]) -> T:
        """Run an operation, and do less if the server refuses only what hoptrace added to it."""
        access, cause = self._access, ""
        while True:
            try:
                result = operation(access)
                break
            except Exception as error:
                is_forbidden = type(error).__name__ == "NoPermissionError"
                if access is _Access.NOTHING or not (is_forbidden or "WRONGTYPE" in str(error)):
                    raise
                access, cause = _Access(access - 1), type(error).__name__
        if access < self._access:
            self._access = access
            effect = "they will not expire with it" if access else "its writers are unknown"
            refusal = f"Redis refuses the stamps of {self._name} in {self._stamps} ({cause})"
            warn_once(self._stamps, f"{refusal}, so {effect}")
        return result

    def _ask_expiries(self, pipeline: Any, access: _Access) -> Any:
        if access is _Access.STAMPS_AND_EXPIRY:
            pipeline.pttl(self._name).pttl(self._stamps)
        return pipeline

    def _match_expiry(self, expiries: list[int], ms_if_gone: int) -> None:
        """Give the stamps the hash's expiry, given the time that each has left."""
        if not expiries or expiries[1] == _NO_KEY:
            return
        data_ms, stamps_ms = expiries
        with suppress(Exception):  # The client may be reading from a replica.
            if data_ms == _NO_KEY:
                if stamps_ms == _NO_EXPIRY:
                    self._client.pexpire(self._stamps, ms_if_gone)
            elif data_ms == _NO_EXPIRY:
                if stamps_ms != _NO_EXPIRY:
                    self._client.persist(self._stamps)
            elif stamps_ms == _NO_EXPIRY or abs(stamps_ms - data_ms) > _EXPIRY_SLACK_MS:
                self._client.pexpire(self._stamps, data_ms)

    def __iter__(self) -> Iterator[Any]:
        return iter(list(self._client.hkeys(self._name)))

    def __len__(self) -> int:
        return int(self._client.hlen(self._name))
