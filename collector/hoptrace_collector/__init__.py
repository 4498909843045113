"""Query a hoptrace store from Python, as in `connect().agents()`.

The names in `__all__` are the public interface. The subpackages are private, and each imports only
those listed after it:

- `server`: the collector, which receives OTLP and answers queries.
- `sync`: export from a store to a lake, and restore from a lake to a store.
- `client`: `connect()`, and sessions on a store, a collector or a lake.
- `lake`: spans and facts as Parquet files, and the job that attributes them.
- `importers`: readers for trace files.
- `store`: the DuckDB database of spans and facts.
- `otlp`: OTLP decoding and encoding.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hoptrace_analysis.errors import HoptraceError
    from hoptrace_analysis.reports.compare.comparison import Comparison
    from hoptrace_analysis.reports.compare.trends import Trends
    from hoptrace_analysis.reports.run.difference import Difference
    from hoptrace_analysis.reports.run.inspection import Inspection
    from hoptrace_analysis.reports.run.postmortem import Postmortem
    from hoptrace_analysis.reports.run.why import Why
    from hoptrace_collector.client.api import Client, connect
else:

    def __getattr__(name: str) -> object:
        # They load on first use, which spares each worker process the memory of Polars.
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        # The client's module imports every type that its methods return.
        module = "hoptrace_analysis.errors" if name == "HoptraceError" else f"{__name__}.client.api"
        return getattr(import_module(module), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


__all__ = [
    "Client",
    "Comparison",
    "Difference",
    "HoptraceError",
    "Inspection",
    "Postmortem",
    "Trends",
    "Why",
    "connect",
]
