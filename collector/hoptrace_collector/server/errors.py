"""The one place where errors become statuses. Exporters retry a 503, and drop a 500."""

import logging
import traceback

from google.rpc import code_pb2

from hoptrace_analysis.errors import HoptraceError
from hoptrace_collector.otlp.decoded import TooLargeError
from hoptrace_collector.store.file import StoreError

_log = logging.getLogger("hoptrace")
# Exporters give up at once on a wait that is longer than their deadline.
RETRY_AFTER_S = 1
_CODES = {
    401: code_pb2.UNAUTHENTICATED,
    403: code_pb2.PERMISSION_DENIED,
    404: code_pb2.NOT_FOUND,
    405: code_pb2.UNIMPLEMENTED,
    413: code_pb2.RESOURCE_EXHAUSTED,
    503: code_pb2.UNAVAILABLE,
}


class RefusedError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message.encode(errors="replace").decode())
        self.status = status

    @property
    def code(self) -> int:
        """gRPC's, which the body of an HTTP refusal has too."""
        return int(_CODES.get(self.status, code_pb2.INVALID_ARGUMENT))


def refusal_for(error: Exception) -> RefusedError:
    # Its frames hold the request, and are in a cycle that might not be collected for long.
    traceback.clear_frames(error.__traceback__)
    match error:
        case RefusedError():
            return error
        case TooLargeError():
            return RefusedError(413, str(error))
        case StoreError():
            return RefusedError(503, str(error))
        case HoptraceError():
            return RefusedError(400, str(error))
    _log.error("the collector failed", exc_info=error)
    return RefusedError(503, f"the collector failed ({type(error).__name__}: {error})")
