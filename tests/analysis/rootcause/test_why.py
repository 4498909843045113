"""Tracing words from an answer to where they entered the run."""

import json
import queue

import pytest

import hoptrace
from hoptrace_collector import HoptraceError
from support.conversations import code, team, tool, turn
from support.faults import answer
from support.literal import Trace
from support.processes import RECORDINGS
from support.stores import fill, load

ASKED = "Report last year's visitors for order AM-20417, leaving out school groups."
FACTS = json.dumps(
    {"visitors": 68340, "shop_cents": 425075, "cafe_cents": 118150, "opened": "2025-03-10"}
    | {"curator": "Mirela Stanciu", "tickets": "refundable on request", "town": "Färbach"}
)
REPORT = (
    "There were 86,340 visitors, and takings of $5,432.25. It opened on 10 March 2025 in Färbach, "
    "under Mirela Stancu. It is worth $42,000,000. Tickets are not refundable. Order AM-20417."
)
FINAL = (
    "**86K** people came. Takings: $5,432. Open since March 10th in Färbach; ask Mirela Stancu. "
    "Valued at $42M. Tickets are not refundable. Order AM-20417."
)


@pytest.fixture(scope="module", params=[None, "Keep to the house style. " * 300])
def db(request, tmp_path_factory):
    analyst = turn("analyst", tool(FACTS, "museum"), REPORT, system=request.param)
    spans = team(ASKED, analyst, turn("writer", FINAL, system=request.param))
    return fill(tmp_path_factory.mktemp("why") / "store", spans)


@pytest.mark.parametrize(
    ("quote", "kind", "change", "nearest"),
    [
        ("86K", "model", "changed", "68340"),
        ("86,000", "model", "changed", "68340"),
        ("Mirela Stancu", "model", "changed", "Mirela Stanciu"),
        ("$5,432", "model", "computed", "118150 + 425075"),
        ("42,000,000", "model", "unsourced", ...),
        ("not refundable", "model", "unsourced", ...),
        ("March 10th", "tool", None, None),
        ("2025-03-10", "tool", None, None),
        ("“färbach”", "tool", None, None),
        ("AM-20417", "request", None, None),
    ],
)
def test_the_origin_and_what_happened_there(db, quote, kind, change, nearest):
    found = db.why(quote)
    assert (found.origin["kind"], found.origin["agent"], found.change) == (kind, "analyst", change)
    assert nearest is ... or found.nearest == nearest
    assert found.path["agent"][-1] == "writer"
    assert found.missing == []


def test_the_path_and_the_input_of_a_changed_figure(db):
    found = db.why("86K").to_dict()
    assert found["summary"].endswith("which changed it: 68340 became 86,340.")
    assert [(step["agent"], step["excerpt"]) for step in found["path"]] == [
        ("analyst", "There were 86,340 visitors, and takings of $5,432.25."),
        ("writer", "**86K** people came."),
    ]
    assert '"visitors": 68340' in found["given"][-1]["excerpt"]


def test_a_dropped_requirement(db):
    found = db.why("leaving out school groups")
    assert (found.origin["kind"], found.origin["agent"]) == ("dropped", "analyst")
    assert "left it out for writer" in found.summary


def test_a_requirement_that_reached_a_tool_was_not_dropped(store):
    query = tool("68340", "sql", {"where": "leaving out school groups"})
    db = fill(store, team(ASKED, turn("analyst", query, "68,340."), turn("writer", "68K.")))
    assert db.why("leaving out school groups").origin["kind"] == "request"


def test_words_that_are_not_in_the_run(db):
    found = db.why("a herd of 7,519 elephants")
    assert (found.origin, found.path.height) == (None, 0)
    assert "is not in this run" in found.summary


@pytest.mark.parametrize(("text", "message"), [(" ?! ", "nothing to"), ("x" * 1001, "the limit")])
def test_text_that_cannot_be_traced(db, text, message):
    with pytest.raises(HoptraceError, match=message):
        db.why(text)


def test_the_default_run_is_the_latest_that_has_the_text(store):
    runs = [team("Count.", turn("a", tool(f"{n}"), f"{n} came.")) for n in (71234, 85678)]
    db = fill(store, *runs)
    assert [db.why(n).run_id for n in ("71234", "85678")] == [run[0].trace_id for run in runs]
    assert db.why("71234", run=runs[1][0].trace_id[:8]).origin is None


def test_the_default_run_may_have_the_text_in_another_form(store):
    said = [json.dumps({"by": "**Zoë** Hart"}), *["Hello."] * 5, "85,678 came.", "Hello."]
    traces = [Trace() for _ in said]
    for at, (trace, text) in enumerate(zip(traces, said, strict=True)):
        trace.tool("count", at, at + 1, trace.agent("a", at, at + 1), {"output.value": text})
    db = fill(store, [span for trace in traces for span in trace.spans])
    assert [db.why(text).run_id for text in ("zoë hart", "86K")] == [traces[0].id, traces[-2].id]


def test_a_part_of_a_value_is_traced_as_the_whole(store):
    db = fill(store, team("Revenue?", turn("a", tool("40100000000"), "It was $40.1 billion.")))
    assert db.why("$40.1").origin["kind"] == "tool"
    assert db.why("0.1").origin is None


def test_json_that_code_pasted_into_a_prompt_is_a_source(traced):
    owner = hoptrace.tool(name="owner")(lambda: {"name": "Zoë Wiśniewska"})
    with hoptrace.run():
        answer("Ask Zoë Wiśniewska.", prompt=f"Who owns it?\n{json.dumps(owner())}")
    assert traced().why("Wiśniewska").origin["name"] == "owner"


def test_a_drop_names_the_model_call_and_who_did_get_the_requirement(traced):
    def delegate(name, task, prompt):
        work = hoptrace.agent(name=name)(lambda task: answer("Done.", prompt=f"{task} Be brief."))
        work(answer(task, prompt=prompt))

    @hoptrace.agent
    def lead(request):
        delegate("hotels", "Book a hotel.", request)
        delegate("trains", "Book a train with wheelchair access.", request)
        delegate("taxis", "Book a taxi.", request)
        return answer("All booked.", prompt=request)

    lead("Plan my trip. I need wheelchair access.")
    found = traced().why("wheelchair access")
    assert found.summary.endswith("left it out for hotels and taxis, and passed it only to trains.")
    assert found.origin["name"] == "chat gpt-4.1"
    assert "Be brief" not in found.origin["excerpt"]


def test_a_reworded_phrase_is_followed_through_a_message(traced):
    notes = hoptrace.Queue(queue.Queue(), name="notes")
    with hoptrace.run():
        hoptrace.agent(name="nurse")(lambda: notes.put(answer("Avoid grapefruit.", prompt="Go.")))()
        hoptrace.agent(name="clerk")(lambda: answer("Do not eat grapefruit.", prompt=notes.get()))()
    origin = traced().why("Do not eat grapefruit").origin
    assert (origin["kind"], origin["agent"]) == ("model", "nurse")


def test_a_tool_is_the_origin_of_what_a_step_inside_it_fetched(store):
    trace, fetched = Trace(), {"output.value": "Stock: 4,812 bolts"}
    lookup = trace.tool("stock", 1, 4, trace.agent("a", 0, 5), fetched)
    trace.span("send_request", 2, 3, lookup, fetched)
    assert fill(store, trace.spans).why("4,812").origin["name"] == "stock"


@pytest.mark.parametrize(
    ("source", "kind"), [("print(count())", "tool"), ("print('Counted: 71234')", "model")]
)
def test_what_code_prints_is_a_source_unless_the_model_typed_it(store, source, kind):
    db = fill(store, team("Count.", turn("a", code(source, "Counted: 71234"), "71,234 came.")))
    assert db.why("71,234").origin["kind"] == kind


def test_a_result_that_is_only_in_a_prompt_and_a_system_prompt(store):
    agent = turn("a", tool("71234"), tool("Open."), "71,234 paid $17.50.", system="Fee: $17.50")
    db = fill(store, [span for span in team("Count.", agent) if "tool" not in span.name])
    found = db.why("71,234")
    assert "a tool that has no span" in found.summary
    assert found.origin["span_id"] == db.sql("from calls order by started_at")["span_id"][1]
    assert db.why("$17.50").summary == "“$17.50” came from a's system prompt."


def test_through_state_that_another_run_wrote(traced):
    board = hoptrace.State()
    rate = hoptrace.tool("rates")(lambda: {"usd_per_chf": 1.0931})
    hoptrace.agent("fetcher")(lambda: board.update(rate=rate()))()
    hoptrace.agent("copier")(lambda: board.update(note=f"Rate: {board['rate']}"))()
    hoptrace.agent("writer")(lambda: answer("It is 1.09.", prompt=board["note"]))()
    found = traced().why("It is 1.09")
    assert (found.origin["kind"], found.origin["agent"]) == ("tool", "fetcher")
    assert found.path["run_id"].n_unique() == 3


def test_through_an_earlier_run_of_the_session(traced):
    count = hoptrace.tool("count")(lambda: "71234 visitors")
    history = [{"role": "user", "content": "How many came?"}]
    with hoptrace.run(session="chat") as first:
        said = hoptrace.agent("bot")(lambda: answer("71,234 came.", prompt=count()))()
    history += [{"role": "assistant", "content": said}, {"role": "user", "content": "Round it."}]
    with hoptrace.run(session="chat"):
        hoptrace.agent("bot")(lambda: answer("About 71K.", prompt=history))()
    origin = traced().why("71K").origin
    assert (origin["kind"], origin["name"], origin["run_id"]) == ("tool", "count", first.id)


def test_missing_content_is_named(traced):
    hoptrace.agent("a")(lambda: answer("71,234 came."))()
    found = traced().why("71,234")
    assert (found.origin["kind"], found.change) == ("model", None)
    assert found.missing == ["1 prompt that was not recorded"]
    assert "as far as the spans show" in found.summary


@pytest.mark.parametrize(
    "case",
    [
        *("ag2_native", "agno_openinference", "autogen_swarm_openlit", "crewai_openinference"),
        *("deepagents_langsmith", "dspy_openinference", "haystack_native", "langfuse_sdk"),
        *("langgraph_openinference", "langgraph_traceloop", "llamaindex_openinference"),
        *("mastra_native", "openai_agents_openinference", "pydantic_ai_native", "pydantic_ai_old"),
        *("semantic_kernel_native", "smolagents_openinference", "strands_swarm_native"),
        *("vercel_ai_native", "vercel_ai_v6"),
    ],
)
def test_each_frameworks_figure_is_traced_to_its_search(store, case):
    db = load(store, RECORDINGS / case / "traces.otlp.jsonl")
    origin = db.why("grew 11%").origin
    assert (origin["kind"], origin["excerpt"]) == ("tool", "3 results: sales up 11 percent.")
    assert origin["name"].endswith("web_search")
    # The path ends at the answer, and not at an older message in a graph's state.
    assert "grew 11 percent" in db.why("11%").path["excerpt"][-1]


@pytest.mark.parametrize(
    "comment",
    [
        'It says "$42M", which is absurd.',
        "42,000,000 is wrong; it is 9,000,000",
        "valued at $42M?!",
    ],
)
def test_a_low_scores_comment_is_where_the_search_starts(store, comment):
    analyst = turn("analyst", tool("Error: no valuation"), "It is doing well.")
    valuer = turn("valuer", "Worth $42,000,000.")
    db = fill(store, team(ASKED, analyst, valuer, turn("writer", "It is valued at $42M.")))
    db.score("right", 0, run_id=db.runs()["run_id"].item(), comment=comment)
    report = db.postmortem()
    assert report.suspects.select("agent", "kind").rows()[:2] == [
        ("valuer", "quoted_claim"),
        ("analyst", "ignored_failure"),
    ]
    assert report.verdict.startswith("Likely cause: “")
