"""The client that the `hoptrace_db` fixture provides, and the isolation of each test's runs."""

import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest

import hoptrace
from hoptrace import _runtime, _settings
from hoptrace._export.delivery import Delivery
from hoptrace._tracing import returned_values
from hoptrace_analysis.attribution.settings import FILES
from hoptrace_analysis.errors import did_you_mean
from hoptrace_analysis.formatting.humanize import plural
from hoptrace_analysis.reports import Query
from hoptrace_analysis.reports.doctor.cost import UNPRICED
from hoptrace_analysis.reports.filters import Where, resolve_filter
from hoptrace_cli.render.budgets import describe_result
from hoptrace_collector import Client


class TracedRuns(Client):
    """A client that sees each span as soon as it has ended, with shortcuts for assertions."""

    def cost_usd(self, agent: str | None = None, *, where: Where | None = None) -> float:
        """Return the cost of all the runs or those that match `where`, or of one agent in them.

        If any call is unpriced, this fails the test rather than return too low a figure.
        """
        __tracebackhide__ = True
        rows = self._require_runs(where).agents(where=where)
        if agent is not None:
            if agent not in (agents := rows["agent"].to_list()):
                hint = did_you_mean(agent, agents) or f"the agents that ran are {agents}"
                raise AssertionError(f"no agent named {agent!r} ran; {hint}")
            rows = rows.filter(agent=agent)
        if unpriced := int(rows["unpriced_calls"].sum()):
            causes = (
                f"{row['problem']} ({', '.join(row['examples'])}). {row['remedy']}"
                for row in self.doctor(where=where).to_dicts()
                if row["check"] in UNPRICED
            )
            missing = plural(unpriced, "unpriced call")
            raise AssertionError(f"the cost is missing {missing}: {' Also '.join(causes)}")
        return round(float(rows["cost_usd"].sum()), 12)

    def route(self) -> list[tuple[str, str]]:
        """Return the sender and receiver of each received handoff, in the order of sending."""
        __tracebackhide__ = True
        rows = self._require_runs().sql("""
            select sender, receiver from internal.handoffs
            where channel <> 'entry' and turn_id is not null order by sent_ns, sender, receiver
        """)
        return [(sender, receiver) for sender, receiver in rows.iter_rows()]

    def assert_within(
        self, budgets: str | os.PathLike[str] | Mapping[str, Any], *, where: Where | None = None
    ) -> None:
        """Fail unless every budget, from a file or an equivalent dict, is known to be met."""
        __tracebackhide__ = True
        failures = [
            row for row in self.check(budgets, where=where).to_dicts() if row["status"] != "ok"
        ]
        if failures:
            raise AssertionError("\n".join(map(describe_result, failures)))

    def _require_runs(self, where: Where | None = None) -> "TracedRuns":
        __tracebackhide__ = True
        if self.runs(limit=1).is_empty():
            raise AssertionError("this test has traced no run; call its agents first")
        if where:
            with self._open_query() as query:
                run_filter = resolve_filter(query, where, strict=False)
            if run_filter.warnings or self.runs(limit=1, where=where).is_empty():
                raise AssertionError(
                    "; ".join(run_filter.warnings) or f"no run matches {run_filter}"
                )
        return self

    def _open_query(self) -> AbstractContextManager[Query]:
        if not hoptrace.flush():
            raise AssertionError("spans were lost on their way to the store; see the log")
        return super()._open_query()


@contextmanager
def isolated(store: Path) -> Iterator[TracedRuns]:
    """Send every span to this store, even if the code under test calls `init` with another."""
    hoptrace.flush()
    returned_values.clear()  # Otherwise an earlier test's results would look like handoffs.
    _runtime.tracer()
    for file in FILES:
        if (path := _settings.store_path(_settings.current.store) / file.name).is_file():
            shutil.copy(path, store)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_settings, "current", replace(_settings.current, store=store, endpoint=None))
        patch.setattr(_runtime, "_create_delivery", lambda: Delivery(store, None))
        if _runtime._processor is not None:
            patch.setattr(_runtime._processor, "delivery", Delivery(store, None))
        # For the test's subprocesses.
        patch.setenv("HOPTRACE_STORE", str(store))
        patch.delenv("HOPTRACE_ENDPOINT", raising=False)
        try:
            yield TracedRuns(store)
        finally:
            hoptrace.flush()
            returned_values.clear()
