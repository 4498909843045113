"""What an assistant can learn from each tool."""

import json

import pytest

from support.assistant import assistant
from support.literal import Trace
from support.processes import REPOSITORY
from support.stores import fill
from wrong_answers.spans import digest, team_spans

RUNS = REPOSITORY / "benchmarks" / "wrong_answers" / "runs" / "tuning" / "teams_1.jsonl"
FLIGHTS, REFUND = digest("g02", length=32), digest("g01", length=32)
FAILED = Trace()


@pytest.fixture(scope="module")
def ai(tmp_path_factory):
    runs = [json.loads(line) for line in RUNS.read_text().splitlines()[:8]]
    labels = {"session.id": "s-1", "user.id": "ann"}
    root = FAILED.root(0, 5, attributes=labels, error="no seats")
    turn = FAILED.agent("booker", 0, 5, root, error="no seats")
    FAILED.chat(1, 2, turn)
    FAILED.chat(2, 3, turn, model="a-model-with-no-price")
    store = tmp_path_factory.mktemp("store")
    db = fill(store, [*FAILED.spans, *(span for run in runs for span in team_spans(run))])
    db.score("correct", 0, run_id=FLIGHTS)
    db.score("correct", 1, run_id=REFUND)
    db.score("toxicity", 0, run_id=REFUND)
    with assistant(store) as connected:
        yield connected


def test_the_tools_are_read_only_and_state_their_bound(ai):
    tools = ai.tools()
    assert [t["name"] for t in tools] == ["find_runs", "postmortem", "why", "step", "cost", "sql"]
    for tool in tools:
        assert tool["annotations"]["readOnlyHint"]
        assert not tool["annotations"]["destructiveHint"]
        assert "16,000 bytes" in tool["description"]
    instructions = ai.greeting["instructions"]
    assert len(instructions.encode()) < 2000
    order = [instructions.index(f"`{name}`") for name in ("postmortem", "why", "step")]
    assert order == sorted(order)


def test_a_wrong_answer_is_followed_to_the_step_that_made_it(ai):
    [run] = ai.call("find_runs", low_score=True).all("run_id")
    summary = ai.call("postmortem", run=run[:8])
    assert summary.one("run")["run_id"] == FLIGHTS
    assert summary.one("verdict") and summary.one("not_checked")
    origin = ai.call("why", text="2:25 pm", run=run).one("origin")
    assert origin["agent"] == "flights"
    story = ai.call("postmortem", run=run, section="story")
    assert origin["span_id"] in [step.get("span_id") for step in story.all("step")]
    step = ai.call("step", span=digest("g02", "s4"))
    texts = [(row["is"], row["text"]) for row in step.rows if "text" in row]
    assert any(side == "input" and "09:40" in text for side, text in texts)
    assert step.all("kind")[:2] == ["result", "prompt"]


def test_a_figure_may_be_sent_as_a_number(ai):
    assert ai.call("why", text=1250.5).text == ai.call("why", text="1250.5").text


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({"status": "error"}, FAILED.id),
        ({"finding": "error", "agent": "booker"}, FAILED.id),
        ({"session": "s-1"}, FAILED.id),
        ({"user": "ann", "text": "", "tag": None}, FAILED.id),
        ({"text": "stoneware teapot"}, REFUND),
        ({"agent": "flights", "low_score": True}, FLIGHTS),
    ],
)
def test_runs_are_found_by(ai, filters, expected):
    assert ai.call("find_runs", **filters).all("run_id") == [expected]


def test_runs_are_paged_and_no_match_is_explained(ai):
    pages = ai.pages("find_runs", limit=4.0)
    assert [len(page.all("run_id")) for page in pages] == [4, 4, 1]
    assert len({run for page in pages for run in page.all("run_id")}) == 9
    assert "past the end" in ai.call("find_runs", offset=50).notes
    assert "The store has 9 runs" in ai.call("find_runs", text="zeppelin").notes
    assert "No run matches" in ai.call("find_runs", low_score=True, until="2020-01-01").notes


def test_every_section_of_a_post_mortem_answers(ai):
    sections = ai.tools()[1]["inputSchema"]["properties"]["section"]["enum"]
    for section in sections:
        reply = ai.call("postmortem", run=FAILED.id, section=section)
        assert len(reply.rows) > 1 or "empty" in reply.notes
    assert ai.call("postmortem", from_span=digest("g02", "s4")).one("run")["run_id"] == FLIGHTS


def test_a_partly_unknown_cost_keeps_its_mark(ai):
    replies = [
        ai.call("find_runs", status="error"),
        ai.call("postmortem", run=FAILED.id),
        ai.call("postmortem", run=FAILED.id, section="story"),
        ai.call("cost", run=FAILED.id),
    ]
    for reply in replies:
        assert '"cost":"$0.00200+"' in reply.text and '"$0.00200"' not in reply.text
        assert "Unpriced, in whole or in part: 1 call" in reply.notes
    assert ai.call("cost", by="model", run=FAILED.id).all("cost") == ["$0.00200", "?"]
    assert "lower bound" in ai.call("sql", query="select sum(cost_usd) from runs").notes
    assert "Unpriced" not in ai.call("cost", by="day,handoff", run=REFUND).text


def test_the_description_of_sql_leads_to_every_view(ai):
    description = ai.tools()[-1]["description"]
    for [view] in ai.call("sql", query="show tables").rows[1:]:
        assert view in description
        assert len(ai.call("sql", query=f"describe {view}").rows) > 2
    assert ai.call("sql", query="select count(*) as n, 'nan'::double as x from runs").rows == [
        {"columns": ["n", "x"]},
        [9, None],
    ]


@pytest.mark.parametrize(
    ("tool", "arguments", "message"),
    [
        ("postmortem", {"run": "ffffffffff"}, "no run has an id that starts with 'ffffffffff'"),
        ("postmortem", {"run_id": FLIGHTS}, "postmortem takes run,"),
        ("step", {}, "'span' is a required property"),
        ("step", {"span": digest("g02", "s4"), "item": 99}, "numbered from 0"),
        ("why", {"text": "?"}, "nothing to trace"),
        ("cost", {"by": "modle"}, "did you mean 'model'"),
        ("find_runs", {"since": "lately"}, "is not a time"),
        ("find_runs", {"agent": "flight"}, "flights"),
        ("find_runs", {"offset": -1}, "offset: -1 is less than"),
        ("find_runs", {"status": "x" * 10**6}, "characters cut"),
        ("show", {}, "no tool named 'show'"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_mistake_is_a_tool_error_that_says_what_to_do(ai, tool, arguments, message):
    assert message in ai.error(tool, **arguments)
