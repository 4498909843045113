"""`Blackboard`, which traces a user's own blackboard class, and `Memory`, for a vector memory."""

import functools
import re
import threading
from collections.abc import Callable, Iterable, Mapping, MutableMapping
from itertools import takewhile
from typing import Any

from hoptrace import _settings
from hoptrace._capture.arguments import signature_parameters
from hoptrace._capture.serialize import digest
from hoptrace._state import access_spans
from hoptrace._state.access_spans import MISSING, key_text
from hoptrace._state.backends import MappingBackend
from hoptrace._state.mapping import without_tracing
from hoptrace._state.mutations import MutationTracker
from hoptrace._tracing.proxy import Interception, MethodCall, Proxy

# The method names and parameter names that blackboards commonly use.
_METHODS = {
    **dict.fromkeys(("write", "set", "put"), "write"),
    "append": "append",
    "delete": "delete",
    **dict.fromkeys(("read", "get"), "read"),
    "read_all": "read_all",
}
_KEY_PARAMETERS = ("key", "section", "field")
# Any other parameter that is taken as part of a key is a guess, and may really be content.
_CERTAIN_KEY_PARAMETERS = frozenset((*_KEY_PARAMETERS, "namespace"))
_VALUE_PARAMETERS = ("value", "item", "content", "data", "entry", "text")
_OPTION_PARAMETERS = re.compile(r"version|default|timeout|ttl|limit|since|force|overwrite")
_AUTHOR_PARAMETERS = ("agent", "agent_id", "agent_name", "author", "writer", "reader", "by")


class Blackboard(Proxy):
    """Wraps your own blackboard, and behaves as it does.

    It traces `write(key, value)`, `append(key, item)`, `delete(key)`, `read(key)` and
    `read_all()`, plain or async. A write that raises or returns False counts as rejected.

    Args:
        stamps: The same as for `State`.
        methods: Methods of other names, each mapped to the one above that it is like, as in
            `{"append_to_list": "append"}`, or to None to leave it untraced.
    """

    _ROLES = _METHODS
    _name: str
    _stamps: MappingBackend
    _tracker: MutationTracker
    _guesses_keys: bool

    def __init__(
        self,
        board: object,
        name: str = "board",
        *,
        stamps: MutableMapping[str, str] | None = None,
        methods: Mapping[str, str | None] | None = None,
    ) -> None:
        super().__init__(board, methods)
        backend = MappingBackend({}, without_tracing(stamps) if stamps is not None else {})
        tracker = MutationTracker(name, backend, threading.RLock(), sees_stored_values=False)
        vars(self).update(_name=name, _stamps=backend, _tracker=tracker)
        # Decided for the whole board, so that all its methods give an entry the same key.
        vars(self)["_guesses_keys"] = any(
            _guesses_key(getattr(board, method, None), role)
            for method, role in {**_METHODS, **self._methods}.items()
            if role not in (None, "read_all")
        )

    def _key_and_value(self, call: MethodCall, role: str) -> tuple[str, Any]:
        """Return a call's key, which is empty if it has none, and its value."""
        key_names, value_name = _key_and_value_names(call.named, role)
        parts = (call.named[name] for name in key_names)
        key = "/".join(key_text(part) for part in parts if part is not None)
        is_guess = self._guesses_keys or not _CERTAIN_KEY_PARAMETERS.issuperset(key_names)
        if key and is_guess and not _settings.current.capture_content:
            key = digest(key)
        return key, call.named[value_name] if value_name else MISSING

    def _interceptor_for(self, role: str) -> Callable[[MethodCall], Interception]:
        reads = {"read": self._read, "read_all": self._read_all}
        return reads.get(role) or functools.partial(self._write, role)

    def _write(self, operation: str, call: MethodCall) -> Interception:
        key, value = self._key_and_value(call, operation)
        if not key and operation == "write":  # A board without keys is a single log.
            operation = "append"
        self._tracker.check_before_access(key, is_write=True)
        payload = MISSING if operation == "delete" else value
        # The board may wrap or copy the argument, so the value that it stores is unknown.
        with access_spans.start_write(self._name, operation, key, payload, MISSING) as write:
            result = yield call.arguments()
            if result is False:
                write.record_rejection()
                return result
            with self._tracker.lock:
                previous = self._stamps.get_stamp(key)
                self._stamps.set_stamp(
                    key, write.stamp_appended_to(previous) if operation == "append" else write.stamp
                )
                self._tracker.untrack(key)
            write.record_success(previous)
        return result

    def _read(self, call: MethodCall) -> Interception:
        key, _ = self._key_and_value(call, "read")
        if not key:
            return (yield from self._read_all(call))
        self._tracker.check_before_access(key)
        stamp_before = self._stamps.get_stamp(key)
        result = yield call.arguments()
        with self._tracker.lock:
            # If a write happened during the read, it is unknown which version was read.
            stamp = stamp_before if stamp_before == self._stamps.get_stamp(key) else None
            access_spans.record_read(self._name, key, result, stamp)
            self._tracker.track(key, result)
        return result

    def _read_all(self, call: MethodCall) -> Interception:
        result = yield call.arguments()
        with self._tracker.lock:
            for key in self._stamps.stamped_keys():
                access_spans.record_read(self._name, key, None, self._stamps.get_stamp(key))
        return result


def _key_and_value_names(parameters: Iterable[str], role: str) -> tuple[list[str], str | None]:
    """Find the parameters that name the entry, such as a namespace and a key, and the value's."""
    names = [
        name
        for name in parameters
        if name not in _AUTHOR_PARAMETERS and not _OPTION_PARAMETERS.search(name)
    ]
    value_name = None
    if role in ("write", "append"):
        value_name = next(
            (name for name in (*_VALUE_PARAMETERS, *names[-1:]) if name in names), None
        )
    before_value = takewhile(lambda name: name != value_name, names)
    prefix_names = [name for name in before_value if name not in _KEY_PARAMETERS]
    return prefix_names + [name for name in names if name in _KEY_PARAMETERS], value_name


def _guesses_key(method: Any, role: Any) -> bool:
    names = [each.name for each in signature_parameters(method) if each.kind != each.VAR_KEYWORD]
    return not _CERTAIN_KEY_PARAMETERS.issuperset(_key_and_value_names(names, role)[0])


class Memory:
    """Links searches of a vector memory, or any store of records, to the writes that they found.

    `stamps` has the same meaning as for `State`.
    """

    def __init__(
        self, name: str = "memory", *, stamps: MutableMapping[str, str] | None = None
    ) -> None:
        self._name = name
        self._stamps = MappingBackend({}, without_tracing(stamps) if stamps is not None else {})

    def wrote(self, record_id: object, content: object = None) -> None:
        """Record that the running agent has stored this record."""
        with access_spans.start_write(self._name, "write", record_id, content, MISSING) as write:
            write.record_success(self._stamps.get_stamp(record_id))
            self._stamps.set_stamp(record_id, write.stamp)

    def searched(self, query: object, record_ids: Iterable[object]) -> None:
        """Record that the running agent's search has returned these records."""
        access_spans.record_search(
            self._name, query, ((key_text(i), self._stamps.get_stamp(i)) for i in record_ids)
        )
