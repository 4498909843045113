"""Traces words from an answer to the step at which they entered the run."""

import json
import re
import string
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import polars as pl

from hoptrace_analysis import gc_pause
from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.formatting.humanize import one_line
from hoptrace_analysis.model import Run, Step
from hoptrace_analysis.reports import Query
from hoptrace_analysis.reports.frames import build_frame
from hoptrace_analysis.reports.record import Record
from hoptrace_analysis.reports.run.load_run import LoadedRun, load_run
from hoptrace_analysis.reports.run.whole_spans import restore_prompts
from hoptrace_analysis.rootcause.coverage import missing_content
from hoptrace_analysis.rootcause.provenance.description import describe
from hoptrace_analysis.rootcause.provenance.origin import Provenance, trace_quote
from hoptrace_analysis.rootcause.provenance.transcript import Transcript

MAX_QUOTE_CHARS = 1000
_EXCERPT_CHARS = 400
_MAX_GIVEN = 12
_MAX_ROUNDS = 5
_SESSION_RUNS = 10
_SEARCHED_SPANS = 100_000
_SEARCHED_WORDS = 20
_SEPARATOR = r"(?:\\u[0-9a-f]{4}|\\[nrt]|[^0-9a-z])"
_TRIED_RUNS = 5
_MAX_TRIED_SPANS = 2000  # A larger run takes too long to read on a guess.
_STEP_COLUMNS = dict.fromkeys(("kind", "agent", "name", "span_id", "run_id", "excerpt"), pl.String)
_GIVEN_COLUMNS = dict.fromkeys(("kind", "excerpt"), pl.String)


@dataclass(frozen=True, slots=True)
class Why(Record):
    """Where some words entered a run, and how they reached its answer."""

    text: str
    run_id: str
    summary: str
    # It has the columns of `path`. None if the words are not in the run.
    origin: dict[str, Any] | None
    # The steps that carried the words, from the origin to the answer.
    path: pl.DataFrame
    # For a model: whether it "changed" or "computed" the words, or they are "unsourced".
    change: str | None
    nearest: str | None  # The closest thing that the origin had been given.
    nearest_excerpt: str | None
    given: pl.DataFrame  # The last things that the origin had been given.
    missing: list[str]  # Content that the run lacks, which may hide an earlier origin.


@gc_pause.gc_paused()
def why(query: Query, text: str, run: str | None) -> Why:
    """The default run is the latest one that has the text."""
    text = checked_quote(text)
    runs = iter([run] if run else _likely_runs(query, text))
    report = trace_in(query, load_run(query, next(runs, None)), text)
    retries = (trace_in(query, load_run(query, each), text) for each in runs)
    return report if report.origin else next((each for each in retries if each.origin), report)


def checked_quote(text: str) -> str:
    text = text.strip().strip("\"“”'‘’«»").strip()
    if not any(map(str.isalnum, text)):
        raise HoptraceError("there is nothing to trace; give a figure, a name or a few words")
    if len(text) > MAX_QUOTE_CHARS:
        raise HoptraceError(
            f"the text has {len(text):,} characters, and the limit is {MAX_QUOTE_CHARS:,}; "
            "give only the words that are wrong"
        )
    return text


def transcript_of(query: Query, runs: list[Run]) -> Transcript:
    return Transcript(runs, lambda call: restore_prompts(query, [call]))


def trace_in(query: Query, loaded: LoadedRun, text: str) -> Why:
    run, runs = loaded.run, {each.id: each for each in (*loaded.upstream_runs, loaded.run)}
    found = None
    for _ in range(_MAX_ROUNDS):
        found = trace_quote(transcript_of(query, list(runs.values())), run, text)
        earlier = _feeding_runs(query, found, runs, run) if found else []
        if not earlier:
            break
        runs |= {each.id: each for each in earlier}
    missing = missing_content(run)
    if found is None:
        where = "what was recorded of this run" if missing else "this run"
        summary = (
            f"“{one_line(text, 100)}” is not in {where}, in any form that hoptrace can follow."
        )
        no_path, no_given = build_frame([], _STEP_COLUMNS), build_frame([], _GIVEN_COLUMNS)
        return Why(text, run.id, summary, None, no_path, None, None, None, no_given, missing)
    path = _path_rows(found, runs)
    origin = path[-1] if found.drop else path[0] | {"kind": found.kind}
    if found.kind == "model":
        origin |= {"span_id": found.step.span.span_id, "name": found.step.span.name}
    given = [
        {"kind": entry.kind, "excerpt": one_line(entry.document.text, _EXCERPT_CHARS)}
        for entry in found.given[-_MAX_GIVEN:]
        if entry.document.text
    ]
    return Why(
        text,
        run.id,
        f"{describe(text, found)}.",
        origin,
        build_frame(path, _STEP_COLUMNS),
        found.change,
        found.nearest,
        found.nearest_excerpt,
        build_frame(given, _GIVEN_COLUMNS),
        missing,
    )


def _path_rows(found: Provenance, runs: dict[str, Run]) -> list[dict[str, Any]]:
    def row(kind: str, step: Step, excerpt: str) -> dict[str, Any]:
        return {
            "kind": kind,
            "agent": step.turn.agent,
            "name": step.label or step.span.name,
            "span_id": step.span.span_id,
            "run_id": _run_of(step, runs).id,
            "excerpt": one_line(excerpt, _EXCERPT_CHARS),
        }

    # A run's own span repeats its first agent's input and its last agent's answer.
    hops = [
        hop for hop in found.path if hop.entry.step.turn.start_step or hop.entry.kind == "model"
    ]
    if found.path[0] not in hops and (not hops or hops[0].entry.kind != "request"):
        hops.insert(0, found.path[0])
    # So does an agent that returns what its model said.
    repeats = [
        hop
        for before, hop in pairwise(hops)
        if hop.entry.kind == "result" and before.entry.step.turn is hop.entry.step.turn
        if before.entry.kind == "model"
    ]
    rows = [row(hop.entry.kind, hop.entry.step, hop.excerpt) for hop in hops if hop not in repeats]
    return [*rows, row("dropped", found.step, found.drop.payload)] if found.drop else rows


def _run_of(step: Step, runs: dict[str, Run]) -> Run:
    return next(run for run in runs.values() if step.span.trace_id in run.trace_ids)


def _feeding_runs(query: Query, found: Provenance, runs: dict[str, Run], asked: Run) -> list[Run]:
    """The runs, not yet loaded, from which the origin may have got the words."""
    run = _run_of(found.step, runs)
    linked = load_run(query, run.id).upstream_runs if run is not asked else []
    earlier = [each for each in linked if each.id not in runs]
    had_unseen_prompt = found.kind == "model" and found.change is None
    is_from_outside = had_unseen_prompt or not found.path[0].entry.is_own_work
    if found.kind == "dropped" or not run.session or not is_from_outside:
        return earlier
    previous = query(
        "select run_id from internal.runs where session = $session and run_start_ns < $start "
        f"order by run_start_ns desc limit {_SESSION_RUNS}",
        {"session": run.session, "start": run.start},
    )
    return earlier + [load_run(query, each).run for each in previous["run_id"] if each not in runs]


def _likely_runs(query: Query, text: str) -> list[str]:
    """The latest runs whose spans have the text, and then the latest, which may reword it."""
    having = query(
        f"""
        select run_id, spans from internal.runs where run_id in (
            select run_id from internal.traces where trace_id in (
                select trace_id from internal.spans
                where seq > (select max(last_seq) from internal.traces) - {_SEARCHED_SPANS}
                    and regexp_matches(concat(attributes, events), $pattern, 'i')
            )
        ) order by run_start_ns desc limit {_TRIED_RUNS}
        """,
        {"pattern": _pattern(text)},
    )
    latest = query(
        f"select run_id, spans from internal.runs order by run_start_ns desc limit {_TRIED_RUNS}",
        {},
    )
    runs = dict([*having.iter_rows(), *latest.iter_rows()])
    return [run for index, run in enumerate(runs) if not index or runs[run] <= _MAX_TRIED_SPANS]


def _pattern(text: str) -> str:
    """Match the text's first words in stored JSON, whatever markup or escapes lie among them."""

    def letter(character: str) -> str:
        escaped = json.dumps(character)[1:-1].replace("\\", r"\\+")
        return character if character.isascii() else f"(?:{character}|{escaped})"

    words = re.findall(r"[^\W_]+", text)[:_SEARCHED_WORDS]
    body = f"{_SEPARATOR}+".join("".join(map(letter, word)) for word in words)
    # A figure must not be a part of a longer one, or of an id.
    start, end = (_SEPARATOR if words[at][at] in string.digits else "" for at in (0, -1))
    return start + body + (end and "[^0-9]")
