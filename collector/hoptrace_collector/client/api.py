"""The public Python API: `connect()`, and a `Client` method for each report."""

import os
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from typing import Any, Self

import polars as pl

from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.reports import Query, totals
from hoptrace_analysis.reports.budgets.check import check
from hoptrace_analysis.reports.compare.cohorts import Cohort
from hoptrace_analysis.reports.compare.comparison import Comparison, compare
from hoptrace_analysis.reports.compare.trends import Trends, trends
from hoptrace_analysis.reports.doctor.report import doctor
from hoptrace_analysis.reports.filters import Where
from hoptrace_analysis.reports.problems.report import problems
from hoptrace_analysis.reports.run.difference import Difference, difference
from hoptrace_analysis.reports.run.inspection import Inspection, inspect
from hoptrace_analysis.reports.run.postmortem import Postmortem, postmortem
from hoptrace_analysis.reports.run.state_history import state_history
from hoptrace_analysis.reports.run.why import Why, why
from hoptrace_analysis.reports.scope import TimeSpec, scope
from hoptrace_analysis.reports.summary import search
from hoptrace_analysis.reports.summary.conversation import Thread, conversation
from hoptrace_analysis.reports.summary.cost import cost
from hoptrace_analysis.reports.summary.cost_periods import with_previous_period
from hoptrace_analysis.reports.summary.messages import messages
from hoptrace_analysis.reports.summary.scores import scores
from hoptrace_analysis.reports.summary.whatif import whatif
from hoptrace_analysis.reports.time_zones import ZoneSpec, parse_zone
from hoptrace_collector.client import scoring
from hoptrace_collector.client.budgets import load_budgets
from hoptrace_collector.client.query import open_query, resolve_target
from hoptrace_collector.client.sessions import open_session


def connect(store: str | os.PathLike[str] | None = None) -> "Client":
    """Return a client for a store, a running collector or a lake.

    `store` is a store's folder, a collector's URL, or a lake's folder or `s3://` URL. The default
    is the environment variable `HOPTRACE_STORE`, or `./.hoptrace` if that is not set.
    """
    return Client(store)


class Client:
    """A client that runs hoptrace's reports on one store. Create it with `connect()`.

    It keeps nothing open between calls, and each call sees every span that was stored before it.

    Many methods take the same filters. `run` is a run's id, the id of any trace in the run, or a
    unique prefix of either. `since` and `until` select runs by their start time. Each takes an age
    (`"7d"` or a `timedelta`), an ISO date or time, or a `datetime`.

    `where` selects runs by service, environment, version, user, session, status, agent or any tag,
    as in `{"environment": "prod", "plan": ["pro", "team"]}`. A key that no run has is an error, and
    a value that no run has is logged as a warning. With `agent`, the reports that have a row for
    each agent, call or handoff show only that agent's own.

    The methods raise `HoptraceError` when they fail.
    """

    def __init__(self, store: str | os.PathLike[str] | None = None) -> None:
        self._target = resolve_target(store)

    def runs(
        self,
        run: str | None = None,
        *,
        since: TimeSpec | None = None,
        until: TimeSpec | None = None,
        where: Where | None = None,
        limit: int | None = None,
        other_traces: bool = False,
        text: str | None = None,
        content: bool = False,
    ) -> pl.DataFrame:
        """Return one row for each run, newest first, and at most `limit` rows if that is set.

        With `other_traces`, list the traces that are not runs instead, such as health checks.

        `text` keeps the runs with that phrase in their question, labels or findings and, with
        `content`, in any prompt, answer, argument, result or error. Each row then also has `match`,
        the phrase in its context, and `match_in`.
        """
        filters = search.text_filter(text, content, other_traces)
        with self._open_query() as query:
            selected = scope(query, run, since, until, where)
            if other_traces:
                return totals.runs(query, selected, limit, other_traces)
            matched = search.apply_filters(query, selected, filters)
            return search.list_runs(query, matched, filters, limit)

    def agents(
        self,
        run: str | None = None,
        *,
        since: TimeSpec | None = None,
        until: TimeSpec | None = None,
        where: Where | None = None,
    ) -> pl.DataFrame:
        """Return one row for each agent, with the most expensive first."""
        with self._open_query() as query:
            return totals.agents(query, scope(query, run, since, until, where))

    def handoffs(
        self,
        run: str | None = None,
        *,
        since: TimeSpec | None = None,
        until: TimeSpec | None = None,
        where: Where | None = None,
    ) -> pl.DataFrame:
        """Return one row for each sender, receiver and channel, with the most expensive first."""
        with self._open_query() as query:
            return totals.handoffs(query, scope(query, run, since, until, where))

    def cost(
        self,
        by: str | Iterable[str] = "agent",
        *,
        run: str | None = None,
        since: TimeSpec | None = None,
        until: TimeSpec | None = None,
        where: Where | None = None,
        tz: ZoneSpec = None,
        previous: bool = False,
    ) -> pl.DataFrame:
        """Return the cost, with one row for each group that `by` defines.

        You can group by agent, model, handoff, tool, version, service, environment, user, session,
        day, week, month or a tag's value. To group by several, pass `by="agent,model"` or
        `by=["day", "tag:plan"]`.

        `tz` is the time zone of the days, weeks and months, and of the dates in `since` and
        `until`, such as `"Europe/Berlin"`. The default is UTC. With `previous`, each row also has
        its cost in the previous period, and the change.
        """
        zone = parse_zone(tz)
        with self._open_query() as query:
            selected = scope(query, run, since, until, where, zone)
            if previous:
                return with_previous_period(query, selected, by, zone).rows
            return cost(query, selected, by, zone)

    def doctor(
        self,
        run: str | None = None,
        *,
        since: TimeSpec | None = None,
        until: TimeSpec | None = None,
        where: Where | None = None,
    ) -> pl.DataFrame:
        """Check the stored spans for missing data, and suggest fixes.

        The result has one row for each problem, and is empty if there are none. It is also
        empty if there are no runs to check.
        """
        with self._open_query() as query:
            return doctor(query, scope(query, run, since, until, where))

    def problems(
        self,
        run: str | None = None,
        *,
        since: TimeSpec | None = None,
        until: TimeSpec | None = None,
        where: Where | None = None,
    ) -> pl.DataFrame:
        """Return one row for each cause of failures and findings, with the most harmful first.

        `problem_id` depends on the cause alone. `first_seen` may be earlier than `since`.
        """
        with self._open_query() as query:
            return problems(query, scope(query, run, since, until, where))

    def postmortem(self, run_id: str | None = None, *, from_span: str | None = None) -> Postmortem:
        """Return the full analysis of one run, which by default is the latest.

        `from_span` is the id of the step from which to trace the cause back.
        """
        with self._open_query() as query:
            return postmortem(query, run_id, from_span)

    def why(self, text: str, run: str | None = None) -> Why:
        """Trace a figure, a name or a phrase from an answer to the step where it entered the run.

        For a requirement from the request, find the handoff that dropped it. The default run is
        the latest one that has the text.
        """
        with self._open_query() as query:
            return why(query, text, run)

    def show(self, span_id: str) -> Inspection:
        """Return everything that one step saw, who produced it, and who used the step's output."""
        with self._open_query() as query:
            return inspect(query, span_id)

    def messages(
        self,
        run: str | None = None,
        *,
        task: str | None = None,
        agent: str | None = None,
        since: TimeSpec | None = None,
        until: TimeSpec | None = None,
        where: Where | None = None,
    ) -> pl.DataFrame:
        """Return one row for each message, in order, with each reply after what it answers."""
        with self._open_query() as query:
            return messages(query, scope(query, run, since, until, where), task, agent)

    def conversation(
        self,
        *,
        session: str | None = None,
        user: str | None = None,
        offset: int = 0,
        limit: int | None = None,
    ) -> pl.DataFrame:
        """Return a session's or a user's runs, oldest first, each with its question and answer."""
        thread = Thread(session, user)
        if not thread.labels:
            raise HoptraceError("a conversation needs a session or a user")
        with self._open_query() as query:
            return conversation(query, thread.scope, offset, limit)

    def state(self, run: str | None = None, key: str | None = None) -> pl.DataFrame:
        """Return one row for each version of each state key that a run wrote or read.

        The default is the latest run. Pass `key` to see only that key.
        """
        with self._open_query() as query:
            return state_history(query, run, key)

    def diff(self, a: str, b: str) -> Difference:
        """Compare the runs `a` and `b`, aligned by agent and step."""
        with self._open_query() as query:
            return difference(query, a, b)

    def score(
        self,
        name: str,
        value: float,
        *,
        run_id: str | None = None,
        agent: str | None = None,
        span_id: str | None = None,
        comment: str | None = None,
    ) -> dict[str, Any]:
        """Record a score for a run, for an agent's part in a run, or for one step.

        The score replaces any earlier score with the same name for the same subject, and keeps its
        comment if it has none. The method returns the recorded score as a dict, with full ids.
        """
        with self._open_query() as query:
            score_span, recorded_score = scoring.build_score_span(
                query, name, value, run_id, agent, span_id, comment
            )
        with open_session(self._target) as store:
            store.add([score_span])
        return recorded_score

    def remove_score(
        self,
        name: str,
        *,
        run_id: str | None = None,
        agent: str | None = None,
        span_id: str | None = None,
    ) -> dict[str, Any]:
        """Remove a score, and return it as a dict. Any score that it replaced counts again."""
        with self._open_query() as query:
            score = scoring.find_score(query, name, run_id, agent, span_id)
            removal = scoring.build_removal_span(query, score["run_id"], name, score.pop("span_id"))
        with open_session(self._target) as store:
            store.add([removal])
        return score

    def scores(
        self,
        run: str | None = None,
        *,
        since: TimeSpec | None = None,
        until: TimeSpec | None = None,
        where: Where | None = None,
    ) -> pl.DataFrame:
        """Return one row for each agent and score name, with the most often low first."""
        with self._open_query() as query:
            return scores(query, scope(query, run, since, until, where))

    def compare(
        self,
        before: Cohort | None = None,
        after: Cohort | None = None,
        *,
        agent: str | None = None,
        since: TimeSpec | None = None,
        until: TimeSpec | None = None,
        where: Where | None = None,
    ) -> Comparison:
        """Compare two versions or two periods, and split the change in cost by agent and cause.

        Write a period as `(since, until)` or as `"14d..7d"`. If you pass only one version or
        period, it is compared with the one before it. If you pass none, the two latest versions are
        compared or, failing that, the last period and the one before it. With `agent`, the versions
        are those of that agent.
        """
        with self._open_query() as query:
            return compare(query, before, after, agent=agent, since=since, until=until, where=where)

    def trends(
        self,
        *,
        since: TimeSpec | None = None,
        until: TimeSpec | None = None,
        where: Where | None = None,
    ) -> Trends:
        """Report how the agents and handoffs are changing over time.

        The report shows which agents are getting slower or more expensive, which get low scores,
        and which handoffs fail most often.
        """
        with self._open_query() as query:
            return trends(query, scope(query, None, since, until, where))

    def whatif(
        self,
        model: str,
        *,
        agent: str | None = None,
        run: str | None = None,
        since: TimeSpec | None = None,
        until: TimeSpec | None = None,
        where: Where | None = None,
    ) -> pl.DataFrame:
        """Estimate what the model calls would cost with `model`, given the same token counts.

        Pass `agent` to reprice only that agent's calls.
        """
        with self._open_query() as query:
            return whatif(query, scope(query, run, since, until, where), model, agent)

    def check(
        self,
        budgets: str | os.PathLike[str] | Mapping[str, Any],
        *,
        run: str | None = None,
        since: TimeSpec | None = None,
        until: TimeSpec | None = None,
        where: Where | None = None,
    ) -> pl.DataFrame:
        """Check runs against budgets, and return one row for each budget.

        `budgets` is the path of a TOML file, or a dict with the same structure. The check passes
        only if `status` is `ok` in every row. A violated budget is reported in its row, whereas an
        invalid one raises `HoptraceError`.
        """
        parsed_budgets = load_budgets(budgets)
        with self._open_query() as query:
            return check(query, parsed_budgets, run, since, until, where)

    def sql(self, query: str, parameters: Mapping[str, Any] | None = None) -> pl.DataFrame:
        """Run one SELECT statement on the documented views, and return its rows.

        `$name` in the statement stands for `parameters["name"]`, which must be a JSON-like value.
        """
        with self._open_query() as run_query:
            return run_query(query, parameters or {})

    def _open_query(self) -> AbstractContextManager[Query]:
        return open_query(self._target)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        return None

    def __repr__(self) -> str:
        return f"hoptrace_collector.connect({str(self._target)!r})"
