"""Finds a phrase in the prompts, answers, arguments, results and errors of runs.

Parsing the stored JSON would be slow, and a chunk of a prompt is not valid JSON. So one pattern
rejects most rows, and the others are cut into attributes at each comma before a quotation mark.
"""

from typing import Any

import polars as pl

from hoptrace_analysis.content import searchable
from hoptrace_analysis.reports import Query
from hoptrace_analysis.reports.scope import Scope
from hoptrace_analysis.reports.search.phrase import Phrase, has_phrase

# A store ends a chunk before a "}" or, if there is none, once it has this many bytes.
CUT_CHUNK_BYTES = 8704
_MAX_LABEL_CHARS = 320
_MAX_RANGES = 100
_SEAM_CONTEXT_CHARS = 200
_QUOTED_CHARS = 600

# The start of a chunk that follows a cut may be the rest of a key or a label. A seam covers it.
_REST = r"""'^(\}|"[\w.]+":)|^[^ ,]{0,64}(?:: [^ ,]{0,32})?', '\1'"""
_KEY = r"""regexp_extract(left(part, 200), '^[\[{]*"(?:[^"\\]*":[\[{]+")*([^"\\]*)":', 1)"""
# In a value that is not JSON, two backslashes are a backslash, and not the start of an escape.
_UNAMBIGUOUS = r"""if(contains(part, '\":'), part, replace(part, '\\', '\\\\'))"""
_IS_SEARCHED = f"""
    not regexp_full_match(key, $metadata_key) and (
        not regexp_full_match(key, $emitter_key) or not regexp_full_match(key, $label_key)
            and (strlen(part) > {_MAX_LABEL_CHARS} or regexp_full_match(key, $content_key))
    )
"""


def runs_that_said(query: Query, runs: Scope, phrase: Phrase) -> list[str]:
    """Return the ids of those of the runs whose content has the phrase."""
    found = _search(query, runs, phrase, "select list(distinct run_id) from found")
    return [] if found is None or found.item() is None else found.item().to_list()


def passages(query: Query, runs: Scope, phrase: Phrase) -> dict[str, str]:
    """Return each run's first text with the phrase, by the run's id. It is still escaped."""
    found = _search(
        query,
        runs,
        phrase,
        f"""
        select run_id, substr(said, greatest(start - {_QUOTED_CHARS}, 1), $quoted_chars) from (
            select run_id, said, strpos(said, regexp_extract(said, $in_values)) as start
            from (select run_id, arg_min(said, (seq, said)) as said from found group by run_id)
        )
        """,
        quoted_chars=2 * _QUOTED_CHARS + phrase.max_stored_chars,
    )
    return {} if found is None else dict(found.iter_rows())


def _search(
    query: Query, runs: Scope, phrase: Phrase, select: str, **parameters: Any
) -> pl.DataFrame | None:
    """Run `select` on `found`, which has a row for each attribute with the phrase."""
    traces = f"""
        select trace_id, run_id, first_seq, last_seq from internal.traces
        where run_id in (select run_id from internal.runs where {runs.where})
    """
    if (spans := _rows_of(query, traces, runs)) is None:
        return None
    # A chunk may have come with an earlier record of a span, which has been deleted since.
    prompts = f"""
        with selected as ({traces})
        select min(prompt.first_seq) as first_seq, max(seq) as last_seq from internal.spans
        where prompt is not null and {spans} group by trace_id
    """
    chunks = _rows_of(query, prompts, runs) or "false"
    sql = f"""
        with recursive selected as materialized ({traces}), {_chunks(chunks, phrase)},
        texts as (
            {_spans(spans)}
            union all select trace_id, seq, text from chunks where text is not null
            union all from seams
        ), parts as (
            select trace_id, seq, {_KEY} as key, part from (
                select trace_id, seq, unnest(list_filter(
                    string_split(replace(text, ',"', ',' || chr(1) || '"'), chr(1)),
                    lambda each: regexp_matches(each, $phrase)
                )) as part from texts
            )
        ), found as (
            select run_id, seq, said from (
                select trace_id, seq,
                    regexp_replace({_UNAMBIGUOUS}, $format_field, ' ', 'g') as said
                from parts where {_IS_SEARCHED}
            ) join selected using (trace_id) where regexp_matches(said, $in_values)
        )
        {select}
    """
    patterns = {
        "content_key": searchable.CONTENT_KEY,
        "emitter_key": searchable.EMITTER_KEY,
        "label_key": searchable.LABEL_KEY,
        "metadata_key": searchable.METADATA_KEY,
        "format_field": searchable.FORMAT_FIELD,
    }
    return query(sql, runs.parameters | phrase.parameters | patterns | parameters)


def _rows_of(query: Query, traces: str, runs: Scope) -> str | None:
    """A condition for the traces' rows, whose seqs let a scan skip others. None if it has none."""
    count, first, last, ranges = query(
        f"""
        select count(*), min(first_seq), max(last_seq),
            min([first_seq, last_seq], {_MAX_RANGES})
        from ({traces})
        """,
        runs.parameters,
    ).row(0)
    ranges = ranges if count <= _MAX_RANGES else [(first, last)]
    seqs = " or ".join(f"seq between {a} and {b}" for a, b in ranges or ())
    return f"({seqs}) and trace_id in (select trace_id from selected)" if count else None


def _spans(selected: str) -> str:
    """Events and errors are written as further attributes."""
    return f"""
        select trace_id, seq, concat(
            if(in_attributes, attributes, null),
            if(in_events, ',"":' || to_json(events -> '$[*].attributes'), null),
            if(in_error, ',"":' || to_json(status_message) || ',', null)
        ) as text from (
            select trace_id, seq, attributes, events, status_message,
                {has_phrase("attributes")} as in_attributes,
                {has_phrase("events")} as in_events,
                regexp_matches(status_message, $phrase) as in_error
            from internal.spans where {selected}
        ) where in_attributes or in_events or in_error
    """


def _chunks(selected: str, phrase: Phrase) -> str:
    """Define `chunks`, and `seams`: the text around each boundary that the phrase may cross."""
    is_cut = f"strlen(text) >= {CUT_CHUNK_BYTES}"
    has_brace = "}" in phrase.text
    length = phrase.max_stored_chars + _SEAM_CONTEXT_CHARS
    return f"""
        chunks as materialized (
            select trace_id, seq, id, children,
                if(
                    {has_phrase("text")},
                    regexp_replace(text, {_REST}) || if({is_cut}, '', '}}'),
                    null
                ) as text,
                if({has_brace} or not starts_with(text, '}}'), left(text, {length}), '}}') as head,
                if({has_brace} or {is_cut}, right(text, {length}), null) as tail
            from internal.chunks where {selected}
        ), lists as materialized (
            select distinct trace_id, id, children from chunks where children is not null
                and trace_id in (select trace_id from chunks where tail is not null)
        ), neighbours (trace_id, one, next) as (
            select trace_id, children[i : i + 7], children[i + 8 : i + 15]
            from (select *, unnest(range(1, octet_length(children) - 8, 8)) as i from lists)
            union
            select n.trace_id, a.children[-8:], b.children[:8] from neighbours n
            join lists a on a.trace_id = n.trace_id and a.id = n.one
            join lists b on b.trace_id = n.trace_id and b.id = n.next
        ), seams as (
            select n.trace_id, b.seq, regexp_replace(a.tail, {_REST}) || b.head as text
            from neighbours n
            join chunks a on a.trace_id = n.trace_id and a.id = n.one and a.tail is not null
            join chunks b on b.trace_id = n.trace_id and b.id = n.next and b.children is null
        )
    """
