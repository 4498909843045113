"""Selects the runs that have a phrase, and says where each one has it."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import polars as pl

from hoptrace_analysis.formatting.humanize import plural
from hoptrace_analysis.reports import Query
from hoptrace_analysis.reports.scope import Scope
from hoptrace_analysis.reports.search import content, excerpts
from hoptrace_analysis.reports.search.phrase import Phrase, has_phrase


class _Place(NamedTuple):
    """A column of the facts, and SQL that is true if it has the phrase."""

    name: str
    table: str
    column: str
    test: str = has_phrase("{0}")


# In the order in which a row quotes them.
_PLACES = (
    _Place("question", "runs", "question"),
    _Place("name", "runs", "name"),
    _Place("session", "runs", "session"),
    _Place("user", "runs", '"user"'),
    _Place("tag", "runs", "tags", has_phrase("{0}", "$in_values")),
    _Place("id", "traces", "trace_id", "starts_with({}, lower($text))"),
    _Place("finding", "findings", "summary", f"(problem_id = $text or {has_phrase('{0}')})"),
)
_STEP_NAMES = (
    _Place("agent", "turns", "agent", "turn_id is not null and regexp_matches({}, $phrase)"),
    _Place("tool", "calls", "name", "kind = 'tool' and regexp_matches({}, $phrase)"),
)


@dataclass(frozen=True, slots=True)
class TextSearch:
    phrase: Phrase
    # Whether to read the runs' prompts, answers, arguments, results and errors too.
    in_content: bool = False

    @classmethod
    def parse(cls, text: str | None, in_content: bool = False) -> "TextSearch | None":
        """Return None if the text is blank."""
        phrase = Phrase.parse(text)
        return cls(phrase, in_content) if phrase else None

    def narrow(self, query: Query, runs: Scope, period: str = "true") -> Scope:
        """Keep the runs with the phrase. Both scopes work only on `internal.runs`.

        `period` is a condition on `run_start_ns` that `runs` includes. It only saves time.
        """
        tests = [
            place.test.format(place.column)
            if place.table == "runs"
            else f"run_id in (select run_id from internal.{place.table} "
            f"where {period} and {place.test.format(place.column)})"
            for place in self._places
        ]
        parameters = runs.parameters | self._parameters
        if self.in_content:
            # It is searched only once, however many queries use the result.
            tests.append(_is_among("said"))
            parameters["said"] = ",".join(content.runs_that_said(query, runs, self.phrase))
        return Scope(f"{runs.where} and ({' or '.join(tests)})", parameters)

    def caveat(self, query: Query, runs: Scope) -> str | None:
        """Say in how many of the searched runs the phrase may have been said unseen."""
        sql = f"select count(*) from internal.runs where {runs.of_runs} and lacks_content"
        if not (unread := query(sql, runs.parameters).item()):
            return None
        return (
            f"the prompts and answers of {plural(unread, 'run')} were not recorded or have "
            "expired, so they were not searched"
        )

    def with_matches(self, query: Query, runs: pl.DataFrame) -> pl.DataFrame:
        """Add `match`, the phrase in its context, and `match_in`, the place that has it."""
        found = self._matches(query, runs) if runs.height else {}
        rows = [found.get(run_id, (None, None)) for run_id in runs["run_id"]]
        schema = {"match": pl.String, "match_in": pl.String}
        return runs.hstack(pl.DataFrame(rows, schema, orient="row"))

    def _matches(self, query: Query, runs: pl.DataFrame) -> dict[str, tuple[str, str]]:
        scope = scope_of_rows(runs)
        places = " union all ".join(
            f"select run_id, {index} as place, {place.column} as text from internal.{place.table} "
            f"where {scope.where} and {place.test.format(place.column)}"
            for index, place in enumerate(self._places)
        )
        rows = query(
            f"select run_id, unnest(min({{place: place, text: text}})) from ({places}) group by 1",
            scope.parameters | self._parameters,
        )
        found = {}
        for run_id, index, text in rows.iter_rows():
            name = self._places[index].name
            excerpt = excerpts.of_stored if name == "tag" else excerpts.of_plain
            found[run_id] = excerpt(text, self.phrase), name
        others = runs.filter(~pl.col("run_id").is_in(list(found)))
        if self.in_content and others.height:
            for run_id, text in content.passages(query, scope_of_rows(others), self.phrase).items():
                found[run_id] = excerpts.of_stored(text, self.phrase), "content"
        return found

    @property
    def _places(self) -> tuple[_Place, ...]:
        return _PLACES + _STEP_NAMES if self.in_content else _PLACES

    @property
    def _parameters(self) -> dict[str, Any]:
        return {"text": self.phrase.text, **self.phrase.parameters}


def scope_of_rows(runs: pl.DataFrame) -> Scope:
    """The scope of any number of rows that have `run_id` and `started_at`."""
    starts = runs["started_at"].dt.epoch("us").to_list() or [0]
    period = f"run_start_ns between {min(starts) * 1000 - 999} and {max(starts) * 1000 + 999}"
    return Scope(f"{period} and {_is_among('ids')}", {"ids": ",".join(runs["run_id"])})


def _is_among(parameter: str) -> str:
    # DuckDB takes one long text much faster than a long list.
    return f"run_id in (select unnest(string_split(${parameter}, ',')))"
