"""The names that the package exports."""

from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.reports.compare.comparison import Comparison
from hoptrace_analysis.reports.compare.trends import Trends
from hoptrace_analysis.reports.run.difference import Difference
from hoptrace_analysis.reports.run.inspection import Inspection
from hoptrace_analysis.reports.run.postmortem import Postmortem
from hoptrace_collector.client.api import Client, connect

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
