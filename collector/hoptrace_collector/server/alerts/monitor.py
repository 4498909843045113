"""Checks the budgets as runs arrive, and raises an alert when one breaks or recovers."""

import json
import logging
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from prometheus_client.core import GaugeMetricFamily, Metric

from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.formatting.escape import printable
from hoptrace_analysis.reports import Query, totals
from hoptrace_analysis.reports.budgets import causes, live
from hoptrace_analysis.reports.budgets.budget_file import Budgets
from hoptrace_analysis.reports.budgets.result import BREACHED, OK, UNKNOWN_STATUS, Result
from hoptrace_analysis.reports.budgets.selection import Selection
from hoptrace_analysis.reports.periods import HOUR, MINUTE, SECOND_NS
from hoptrace_collector.client.query import to_frame
from hoptrace_collector.server.alerts.message import Alert
from hoptrace_collector.server.alerts.state import STATE_FILE, AlertState, Breach
from hoptrace_collector.server.alerts.webhook import Webhook, deliver_continuously, parse_url
from hoptrace_collector.server.maintenance import Throttle, run_repeatedly
from hoptrace_collector.store.database import Store

_log = logging.getLogger("hoptrace")
_UI_URL = "http://127.0.0.1:8501"  # Where `hoptrace ui` listens by default.
_POLL_S = 1.0
_IDLE_INTERVAL_NS = 30 * SECOND_NS
_SHARE_OF_TIME = 0.1
# A budget recovers at once below this share of its limit, and otherwise once it has held.
_CLEAR_SHARE = 0.9
_HOLD_NS = 15 * MINUTE
# With this many breaches in an hour, it must hold however low it is.
_FLAPPING_BREACHES = 3
# After this many posts about one breach, further tools or problems are posted once an hour.
_MAX_PROMPT_POSTS = 10


@dataclass(frozen=True, slots=True)
class Alerts:
    """What to check, where to post, and the dashboards' address for the links."""

    budgets: Budgets
    webhook: Webhook | None = None
    link_url: str | None = None

    def __post_init__(self) -> None:
        live.window_ns(self.budgets)
        if self.link_url is not None:
            parts = parse_url(self.link_url, "--link-url")
            if parts.username or set(self.link_url) & set("?#|"):
                raise HoptraceError("--link-url has a login or a query; give only the address")


class Monitor:
    """Turns the results of successive checks into alerts."""

    def __init__(self, budgets: Budgets, state: AlertState, link_url: str | None) -> None:
        """With no `link_url`, alerts are only logged."""
        self._budgets, self._state, self._link_url = budgets, state, link_url
        self.window_ns = live.window_ns(budgets)
        self._met_since: dict[str, int] = {}
        self._breach_times: dict[str, list[int]] = {}
        self._warnings: set[str] = set()
        self._statuses: Counter[str] = Counter()
        self._checked_ns = 0
        self._has_turns = False

    def check(self, query: Query, now_ns: int) -> None:
        if not self._has_turns and query("select 1 from internal.turns limit 1", {}).height:
            self._has_turns = True
            self._warn_of_unknown_agents(query)
        agents = {each.agent for each in self._state.breaches.values() if each.agent}
        seen: Counter[tuple[str | None, ...]] = Counter()
        statuses: dict[str, str] = {}
        for result, selection in live.check_now(query, self._budgets, now_ns, agents):
            # The limit is not in the key, so that raising it ends the breach with a message.
            seen[name := (result.budget, result.agent, result.where)] += 1
            key = json.dumps([*name, seen[name]])
            self._update(key, result, selection, now_ns)
            statuses[key] = BREACHED if key in self._state.breaches else result.status
            for warning in selection.filter.warnings:
                self._warn(warning)
        for key in self._state.breaches.keys() - statuses:
            self._state.record(key, None, None)  # The file no longer has this budget.
        self._statuses, self._checked_ns = Counter(statuses.values()), now_ns

    def collect(self) -> Iterator[Metric]:
        """Yield the metrics for Prometheus."""
        budgets = GaugeMetricFamily("hoptrace_budgets", "Budgets by status", labels=["status"])
        for status in (OK, BREACHED, UNKNOWN_STATUS) if self._checked_ns else ():
            budgets.add_metric([status], self._statuses[status])
        yield budgets
        yield GaugeMetricFamily(
            "hoptrace_budgets_checked_timestamp_seconds",
            "When the budgets were last checked",
            self._checked_ns / SECOND_NS,
        )
        yield GaugeMetricFamily(
            "hoptrace_alerts_unsent", "Alerts waiting for the webhook", self._state.unsent_count
        )

    def _update(self, key: str, result: Result, selection: Selection, now_ns: int) -> None:
        breach = self._state.breaches.get(key)
        if result.status != OK:
            self._met_since.pop(key, None)
        if result.status == BREACHED:
            if (breach := self._next_breach(key, breach, result, now_ns)) is None:
                return
            causes.explain(result, selection)
            status = "breached"
        elif result.status == OK and breach and self._has_recovered(key, result, now_ns):
            status = "recovered"
        else:
            if result.status == UNKNOWN_STATUS and (result.limit is None or result.unpriced_calls):
                self._warn(f"{result.budget} cannot be judged", f": {result.detail}")
            return
        alert = Alert(status, result, selection.filter, now_ns, self.window_ns, breach.began_ns)
        message = alert.to_message(self._link_url) if self._link_url else None
        self._state.record(key, breach if status == "breached" else None, message)
        _log.warning("%s", ". ".join(alert.lines()))

    def _next_breach(
        self, key: str, breach: Breach | None, result: Result, now_ns: int
    ) -> Breach | None:
        """Return the breach as it will be once reported, or None if there is nothing to report."""
        if breach is None:
            self._breach_times[key] = [*self._breach_times.get(key, ()), now_ns]
            del self._breach_times[key][:-_FLAPPING_BREACHES]
            return Breach(result.agent, now_ns, now_ns, offenders=list(result.offenders))
        known = set(breach.offenders)
        result.offenders = {k: each for k, each in result.offenders.items() if k not in known}
        may_post = breach.posts < _MAX_PROMPT_POSTS or now_ns >= breach.posted_ns + HOUR
        if not result.offenders or not may_post:
            return None
        offenders = [*breach.offenders, *result.offenders]
        return replace(breach, posted_ns=now_ns, posts=breach.posts + 1, offenders=offenders)

    def _has_recovered(self, key: str, result: Result, now_ns: int) -> bool:
        has_held = now_ns - self._met_since.setdefault(key, now_ns) >= min(_HOLD_NS, self.window_ns)
        recent = sum(at_ns > now_ns - HOUR for at_ns in self._breach_times.get(key, ()))
        is_clear = (result.actual or 0) <= _CLEAR_SHARE * (result.limit or 0)
        return has_held or (is_clear and recent < _FLAPPING_BREACHES)

    def _warn_of_unknown_agents(self, query: Query) -> None:
        """This is no error here, since the agent's first run may be yet to come."""
        for agent in self._budgets.named_agents:
            try:
                totals.require_agent(query, agent)
            except HoptraceError as error:
                self._warn(str(error))

    def _warn(self, warning: str, detail: str = "") -> None:
        """Log each warning once. The detail may change without making it a new one."""
        if (key := warning.partition(";")[0]) not in self._warnings:
            self._warnings.add(key)
            _log.warning("%s: %s", self._budgets.location, printable(warning + detail))


class _CheckTask:
    """Checks when spans have arrived, and now and then as the window moves on."""

    def __init__(self, store: Store, monitor: Monitor) -> None:
        self._store, self._monitor = store, monitor
        self._progress: object = None
        self._due_at = 0.0
        self._throttle = Throttle(_SHARE_OF_TIME)

    def __call__(self) -> float:
        self._store.catch_up()  # Facts that lag would look like a recovery.
        progress = self._store.query("from internal.progress", {}).to_pylist()
        started_at = time.monotonic()
        if progress == self._progress and started_at < self._due_at:
            return _POLL_S
        with self._throttle.working():
            self._monitor.check(
                lambda sql, parameters: to_frame(self._store.query(sql, parameters)), time.time_ns()
            )
        idle_s = min(_IDLE_INTERVAL_NS, self._monitor.window_ns / 5) / SECOND_NS
        self._progress, self._due_at = progress, started_at + idle_s
        return max(_POLL_S, self._throttle.wait_s)


@contextmanager
def run_alerts(
    folder: Path, store: Store, alerts: Alerts, dashboards_url: str | None
) -> Iterator[Monitor]:
    """Check budgets and post alerts for the length of the block, in threads of their own."""
    # The file records what the webhook was told, so a collector without one leaves it alone.
    state = AlertState(folder / STATE_FILE if alerts.webhook else None)
    link_url = (alerts.link_url or dashboards_url or _UI_URL).strip().rstrip("/")
    monitor = Monitor(alerts.budgets, state, link_url if alerts.webhook else None)
    with ExitStack() as stack:
        if alerts.webhook:
            stack.enter_context(deliver_continuously(alerts.webhook, state))
        task = _CheckTask(store, monitor)
        stack.enter_context(run_repeatedly("checking budgets", task, store.stop_deriving))
        yield monitor
