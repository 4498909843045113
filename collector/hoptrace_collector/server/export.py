"""What every transport does with a decoded request."""

import logging

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from hoptrace_collector.otlp.decoded import Decoded
from hoptrace_collector.store.database import Store

_log = logging.getLogger("hoptrace")


def export(store: Store, decoded: Decoded) -> ExportTraceServiceResponse:
    """Returns after the commit."""
    store.add(decoded.spans)
    response = ExportTraceServiceResponse()
    if decoded.rejected:
        cause = decoded.first_rejection or ""
        _log.warning("left out %d of a request's spans; the first: %s", decoded.rejected, cause)
        response.partial_success.rejected_spans = decoded.rejected
        response.partial_success.error_message = cause
    return response
