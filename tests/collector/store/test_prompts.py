"""A conversation's messages are stored once, and every span still reads as it was received."""

import json
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from conversations import Conversations
from hoptrace_analysis import facts
from hoptrace_analysis.attribution.pipeline import attribute
from hoptrace_analysis.reports.scope import scope
from hoptrace_analysis.reports.summary import search
from hoptrace_collector import connect
from hoptrace_collector.client.query import open_query
from hoptrace_collector.importers import reader
from hoptrace_collector.otlp import protobuf
from hoptrace_collector.store.database import Store
from hoptrace_collector.store.prompts import chunks, write
from hoptrace_collector.store.retention.removal import RemovalRequest
from support.literal import Trace
from support.pages import render_page, text
from support.processes import RECORDINGS, hoptrace
from support.stores import fill

FORMS = ["genai", "openinference"]


def loops(runs=2, steps=12, form="genai", batch=16):
    generator = Conversations(form=form)
    requests = generator.requests(runs, steps, batch=batch)
    return [protobuf.decode(each.SerializeToString()).spans for each in requests], generator.truth


def stored_attributes(db):
    return {
        span_id: json.loads(text)
        for span_id, text in db.sql("select span_id, attributes from spans").rows()
    }


def sent_attributes(batches):
    return {span.span_id: span.attributes for batch in batches for span in batch}


def chunk_bytes(store):
    with open_query(store) as query:
        return query("select coalesce(sum(strlen(text)), 0) from internal.chunks", {}).item()


def last_call(batches, trace_id):
    return [s for batch in batches for s in batch if s.trace_id == trace_id and s.name == "chat"][
        -1
    ]


@settings(derandomize=True, max_examples=50, deadline=None)
@given(
    st.dictionaries(
        st.sampled_from(["input.value", "a", "llm.tools.0", "é"]), st.text('}é😀"a'), min_size=1
    ),
    st.integers(1, 4000),
)
def test_chunks_are_whole_characters_and_join_to_the_attributes(attributes, repeats):
    attributes = {key: value * repeats for key, value in attributes.items()}
    root, _, texts, lists = chunks.split(attributes, 0)
    assert (
        json.loads("".join(texts[each].decode() for each in chunks.text_ids(root, lists)))
        == attributes
    )


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 2), st.text('}é😀"a'), st.integers(1, 3000)), max_size=6))
def test_remembering_the_latest_prompt_changes_no_chunk(edits):
    prompt, latest = "", {}
    for removed, added, repeats in edits:
        prompt = prompt[: len(prompt) - removed] + added * repeats
        attributes = {"a": added, "input.value": prompt, "b": removed}
        found = chunks.split(attributes, 0, latest)
        assert found == chunks.split(attributes, 0)
        assert found.size == sum(
            len(found.texts[each]) for each in chunks.text_ids(found.root, found.lists)
        )


@pytest.mark.parametrize("form", FORMS)
def test_spans_read_as_they_were_sent_through_restarts_and_resends(store, form):
    batches, _ = loops(form=form)
    fill(store, *batches[:2])
    db = fill(store, *batches[1:], batches[0])
    assert stored_attributes(db) == sent_attributes(batches)


@pytest.mark.parametrize("form", FORMS)
def test_the_store_grows_with_the_steps_and_not_with_their_square(tmp_path, form):
    sizes = []
    for steps in (30, 120):
        fill(tmp_path / str(steps), [span for batch in loops(1, steps, form)[0] for span in batch])
        sizes.append(chunk_bytes(tmp_path / str(steps)))
    assert sizes[1] < 4.5 * sizes[0]


@pytest.mark.parametrize(
    "case", sorted(each.name for each in RECORDINGS.iterdir() if each.is_dir())
)
def test_abridging_changes_no_fact(case, monkeypatch):
    monkeypatch.setattr(write, "_MIN_PROMPT_BYTES", 1)
    spans = [span for part in reader.read(RECORDINGS / case / "traces.otlp.jsonl") for span in part]
    assert facts.tabulate(attribute(write.abridge(spans)[0])) == facts.tabulate(attribute(spans))


def test_a_repeated_long_prompt_is_still_found(store):
    t = Trace()
    agent = t.agent("a", 0, 9)
    for at, word in enumerate(("same ", "other ", "same ")):
        t.chat(at, at + 1, agent, more={"gen_ai.input.messages": word * 2000})
    [summary] = fill(store, t.spans).postmortem().findings["summary"]
    assert "the same call 2 times" in summary


@pytest.mark.parametrize(
    "expression",
    [
        "attributes ->> 'gen_ai.input.messages'",
        "json_extract_string(s.attributes, '$.\"gen_ai.input.messages\"')",
        "attributes -> '/gen_ai.input.messages'",
        "attributes ->> ('gen_ai.input' || '.messages')",
        "attributes ->> '$'",
        "s",
        "columns('attr.*')",
    ],
)
def test_any_query_that_can_see_a_prompt_gets_it(store, expression):
    db = fill(store, *loops(1, 2)[0])
    assert (
        "system"
        in db.sql(f"select ({expression})::varchar from spans s where name = 'chat' limit 1").item()
    )


def test_a_query_reads_more_prompts_than_fit_in_memory_as_json(store, monkeypatch):
    batches, _ = loops(60, 15, batch=512)
    db = fill(store, *batches)
    monkeypatch.setenv("HOPTRACE_MEMORY_MB", "256")
    found = db.sql(
        "select span_id, attributes ->> 'gen_ai.request.model', "
        "attributes ->> 'gen_ai.response.id', attributes ->> 'gen_ai.input.messages' from spans"
    )
    assert sorted((row[0], row[3]) for row in found.rows()) == sorted(
        (span_id, attributes.get("gen_ai.input.messages"))
        for span_id, attributes in sent_attributes(batches).items()
    )


def test_reports_show_and_find_a_prompt(store):
    batches, truth = loops()
    db, call = fill(store, *batches), last_call(batches, truth.trace_ids[0])
    prompt = call.attributes["gen_ai.input.messages"]
    assert db.show(call.span_id).saw.filter(kind="prompt")["text"].item() == prompt
    assert db.show(call.parent_span_id).saw.filter(kind="prompt")["text"][-1] == prompt
    question = json.loads(prompt)[1]["parts"][0]["content"][:60].strip()
    assert question in text(
        render_page(store, f"/postmortem?run={call.trace_id}&span={call.span_id}")
    )
    with open_query(store) as query:
        found = search.apply_filters(
            query, scope(query), search.Filters(text=question, content=True)
        )
        assert (
            query(f"select run_id from internal.runs where {found.where}", found.parameters).item()
            == call.trace_id
        )


def test_deleting_a_run_erases_its_prompts_and_keeps_the_others(store):
    batches, truth = loops()
    db = fill(store, *batches)
    before = chunk_bytes(store)
    hoptrace("delete", "--run", truth.trace_ids[0], "--store", store)
    kept = [[span for span in batch if span.trace_id != truth.trace_ids[0]] for batch in batches]
    assert stored_attributes(db) == sent_attributes(kept)
    assert 0 < chunk_bytes(store) < 0.7 * before


def test_expiry_removes_prompts_and_a_run_that_goes_on_is_stored_anew(store):
    batches, _ = loops(1, 20)
    store.mkdir()
    opened = Store(store)
    opened.add(batches[0])
    opened.remove(RemovalRequest(content_older_than="1s"))
    assert opened.query("from internal.chunks", {}).num_rows == 0
    opened.add(batches[1])
    opened.close()
    db = connect(store)
    assert stored_attributes(db).items() >= sent_attributes(batches[1:2]).items()
    assert db.runs()["model_calls"].item() == 16


def test_a_lake_gets_whole_spans(store, tmp_path):
    batches, _ = loops()
    fill(store, *batches)
    hoptrace("export", tmp_path / "lake", "--store", store)
    shutil.rmtree(store)
    hoptrace("import", tmp_path / "lake", "--store", store)
    assert stored_attributes(connect(store)) == sent_attributes(batches)
