"""Maps errors to HTTP and gRPC statuses, in one place.

Exporters retry after a 503 but drop their data after a 500, so an unexpected error is a 503.
"""

import logging
import traceback

from google.rpc import code_pb2

from hoptrace_analysis.errors import HoptraceError
from hoptrace_collector.otlp.decoded import TooLargeError
from hoptrace_collector.store.file import StoreError

_log = logging.getLogger("hoptrace")
# Keep this short: exporters give up at once if the wait is longer than their deadline.
RETRY_AFTER_S = 1
_GRPC_CODES = {
    401: code_pb2.UNAUTHENTICATED,
    403: code_pb2.PERMISSION_DENIED,
    404: code_pb2.NOT_FOUND,
    405: code_pb2.UNIMPLEMENTED,
    413: code_pb2.RESOURCE_EXHAUSTED,
    503: code_pb2.UNAVAILABLE,
}


class RejectedError(Exception):
    """A request is rejected, with this HTTP status and message."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message.encode(errors="replace").decode())
        self.status = status

    @property
    def grpc_code(self) -> int:
        """The gRPC status code, which the body of an HTTP rejection also carries."""
        return int(_GRPC_CODES.get(self.status, code_pb2.INVALID_ARGUMENT))


def to_rejection(error: Exception) -> RejectedError:
    # The traceback's frames hold the request body, in a reference cycle that might not be collected
    # for a long time.
    traceback.clear_frames(error.__traceback__)
    match error:
        case RejectedError():
            return error
        case TooLargeError():
            return RejectedError(413, str(error))
        case StoreError():
            return RejectedError(503, str(error))
        case HoptraceError():
            return RejectedError(400, str(error))
    _log.error("the collector failed", exc_info=error)
    return RejectedError(503, f"the collector failed ({type(error).__name__}: {error})")
