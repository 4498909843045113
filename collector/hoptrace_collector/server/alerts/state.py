"""The open breaches and the unsent messages. They are saved together, so neither gets ahead."""

import json
import logging
import os
import threading
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

_log = logging.getLogger("hoptrace")
STATE_FILE = "alerts.json"
_MAX_UNSENT = 1000
Message = dict[str, Any]


@dataclass(slots=True)
class Breach:
    agent: str | None
    began_ns: int
    posted_ns: int
    posts: int = 1
    # The tools or problems that have been reported.
    offenders: list[str] = field(default_factory=list)


class AlertState:
    """It is thread-safe. With no path, it is kept only in memory."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._lock = threading.Lock()
        self._is_saved = True
        self.breaches: dict[str, Breach] = {}
        self._unsent: list[Message] = []
        if path is None or not path.exists():
            return
        try:
            saved = json.loads(path.read_bytes())
            breaches = {key: Breach(**each) for key, each in saved["breaches"].items()}
            self.breaches, self._unsent = breaches, [dict(each) for each in saved["unsent"]]
        except (OSError, ValueError, LookupError, TypeError, AttributeError):
            _log.warning(
                "cannot read %s, so budgets that are still breached are posted again", path
            )

    @property
    def unsent_count(self) -> int:
        return len(self._unsent)

    def record(self, key: str, breach: Breach | None, message: Message | None) -> None:
        """Open, change or close a breach, and queue the message that says so."""
        with self._lock:
            if breach is None:
                del self.breaches[key]
            else:
                self.breaches[key] = breach
            if message is not None:
                self._unsent.append(message)
            if len(self._unsent) > _MAX_UNSENT:
                del self._unsent[0]
                _log.warning(
                    "%d alerts are waiting for the webhook; dropped the oldest", _MAX_UNSENT
                )
            self._save()

    def next_unsent(self) -> Message | None:
        with self._lock:
            if not self._is_saved:
                self._save()
            return self._unsent[0] if self._unsent else None

    def remove_unsent(self, message: Message) -> None:
        with self._lock:
            self._unsent = [each for each in self._unsent if each is not message]
            self._save()

    def close(self) -> None:
        """Stop saving, since another collector may take over the folder."""
        with self._lock:
            self._path = None

    def _save(self) -> None:
        if self._path is None:
            return
        breaches = {key: asdict(each) for key, each in self.breaches.items()}
        draft = self._path.with_suffix(".draft")
        try:
            with draft.open("w") as file:
                json.dump({"breaches": breaches, "unsent": self._unsent}, file)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(self._path)
        except OSError as error:
            if self._is_saved:
                _log.warning(
                    "cannot write %s (%s), so a restart may repeat or lose alerts",
                    *(self._path, error.strerror),
                )
            self._is_saved = False
        else:
            self._is_saved = True
