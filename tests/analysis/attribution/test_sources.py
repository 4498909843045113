"""Work that both a program's transcript and its telemetry report counts once."""

import pytest

from hoptrace_collector import connect
from support import lakes, stores
from support.literal import Trace, edges, run_of, runs_of
from support.telemetry import ClaudeCode, Codex, bills, tools, usage

pytestmark = pytest.mark.slow


def response(name):
    return {"gen_ai.response.id": name}


def claude_code():
    """The telemetry has no name for the sub-agent, and has a call that the transcript lacks."""
    first, second = ClaudeCode(0, 4), ClaudeCode(7, 9)
    first.request(1, 2, response="m1")
    spawn = first.use("Agent", 2, 3)
    first.request(3, 5, spawn, (200, 20), "m2", agent_id="a")
    first.request(5, 6, spawn, (7, 1), "unwritten", agent_id="a")
    second.request(7, 8, None, (300, 30), "m3")
    t = Trace("hoptrace.import.claude_code")
    main, model = t.agent("main", 0.1, 4), "claude-haiku-4-5"
    t.chat(1.1, 2.1, main, (100, 1), model, response("m1"))
    child = t.agent("scout", 2.2, 6.1, t.tool("Agent", 2.1, 3, main))
    t.chat(3.1, 5.1, child, (200, 20), model, response("m2"))
    t.chat(7.1, 8.1, t.agent("main", 7, 8.1), (300, 30), model)  # A compaction has no id here.
    return t, [first, second], {"main": (2, 400), "scout": (2, 207)}


def codex():
    """Only the transcript has the compaction, and its clock for the calls is seconds behind."""
    live = Codex()
    main = live.turn("root", 0, 30, total=(250, 25))
    spawn = live.use("collaborationspawn_agent", 2, 3, live.request(1, 3, main))
    live.request(3, 4, live.turn("a", 2, 8, spawn, (100, 10)))
    live.request(9, 10, main)
    t = Trace("hoptrace.import.codex")
    main = t.agent("main", 0, 30, more={"codex.turn.id": "root 0"})
    child = t.agent("scout", 2, 20, t.tool("spawn_agent", 2, 3, main), {"codex.turn.id": "a 2"})
    for at, turn, tokens in ((14, main, 100), (16, child, 100), (18, main, 100), (20, main, 50)):
        t.chat(at, at + 1, turn, (tokens, tokens // 10), more=response(f"r{at}"))
    return t, [live], {"main": (3, 250), "scout": (1, 100)}


def openclaw():
    """The two have no id in common."""
    live, t = Trace("openclaw"), Trace("hoptrace.import.openclaw")
    chat = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-4.1"} | usage((100, 10))
    run = live.span("openclaw.run", 0, 5)
    live.span("openclaw.model.call", 1, 2, run, chat)
    live.span("openclaw.model.usage", 0, 5, run, chat)
    live.span("openclaw.tool.execution", 2, 3, run, {"openclaw.toolName": "sessions_spawn"})
    main = t.agent("main", 0, 5)
    t.chat(0.9, 1.9, main, (100, 10), more=response("r1"))
    t.agent("scout", 2, 4, t.tool("sessions_spawn", 2, 3, main))
    return t, [live], {"main": (1, 100)}


CASES = pytest.mark.parametrize("case", [claude_code, codex, openclaw])


@CASES
def test_both_sources_make_one_run_with_the_transcripts_names(case):
    transcript, telemetry, expected = case()
    run, alone = run_of(*telemetry, transcript), run_of(transcript)
    assert (run.id, bills(run), run.caveats) == (transcript.id, expected, [])
    assert (edges(run), tools(run), len(run.turns)) == (
        edges(alone),
        tools(alone),
        len(alone.turns),
    )


@CASES
@pytest.mark.parametrize("direction", [1, -1])
def test_a_store_and_a_lake_count_once_whichever_comes_first(store, tmp_path, case, direction):
    transcript, telemetry, expected = case()
    batches, lake = [t.spans for t in (transcript, *telemetry)][::direction], tmp_path / "lake"
    for batch in batches:
        lakes.put(lake, batch)
        lakes.attribute(lake, lakes.ONE_TRACE_PER_BATCH)
    for db in (stores.fill(store, *batches), connect(lake)):
        select = (
            "select agent, count(*), sum(input_tokens) from calls where kind = 'model' group by 1"
        )
        assert {agent: tuple(bill) for agent, *bill in db.sql(select).rows()} == expected
        assert (db.runs().height, db.doctor().filter(severity="warning").rows()) == (1, [])
        assert db.postmortem().run_id == transcript.id
        stores.assert_balanced(db)


def test_the_longer_answer_is_billed():
    transcript, telemetry, _ = claude_code()
    assert run_of(transcript, *telemetry).calls[0].request.usage.output == 10


def test_equal_counts_in_another_turn_are_another_call():
    live, t = Codex(), Trace("hoptrace.import.codex")
    live.request(1, 2, live.turn("root", 0, 3))
    t.chat(1, 2, t.agent("main", 0, 3, more={"codex.turn.id": "other"}), (100, 10))
    t.chat(2, 3, t.spans[0], (200, 10))
    assert len(runs_of(live, t)) == 2
