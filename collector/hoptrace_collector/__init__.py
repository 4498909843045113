"""Query a hoptrace store: `connect().agents()`.

The names in `__all__` are the public interface. The modules beneath are private.
"""

from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.reports.compare import Comparison
from hoptrace_analysis.reports.difference import Difference
from hoptrace_analysis.reports.inspection import Inspection
from hoptrace_analysis.reports.postmortem import Postmortem
from hoptrace_analysis.reports.trends import Trends
from hoptrace_collector.client import Client, connect

__all__ = [
    "Client",
    "Comparison",
    "Difference",
    "HoptraceError",
    "Inspection",
    "Postmortem",
    "Trends",
    "connect",
]
