"""`hoptrace cost` and `Client.cost`."""

import pytest

from hoptrace_collector import HoptraceError, connect
from support.literal import Trace
from support.processes import RECORDINGS, hoptrace, report
from support.stores import fill, load

HOSTILE_TAG = "a'); drop table x; --/~$.\"*"
GROUPINGS = ["agent", "model", "handoff", "tool", "day", "session", "user", "version", "tag:plan"]
GROUPINGS += ["service", "environment", "week", "month"]


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    trace = Trace()
    tags = {"plan": "pro", HOSTILE_TAG: "odd", "model": "tagged", "0": "zero"}
    labels = {f"hoptrace.tag.{name}": value for name, value in tags.items()}
    labels |= {"gen_ai.workflow.name": "job", "user.id": "ann"}
    root = trace.root(0, 12, attributes=labels, scope="hoptrace")
    sends = [trace.send(2, trace.agent(name, 0, 2, root)) for name in ("left", "right")]
    writer = trace.agent("writer", 3, 12, root, {"gen_ai.agent.version": "2"}, links=sends)
    trace.chat(4, 5, writer)
    trace.tool("search", 5, 6, writer, {"hoptrace.cost_usd": 0.01})
    later = Trace()
    later.chat(86_400, 86_401, later.agent("critic", 86_400, 86_401), model="unlisted")
    store = tmp_path_factory.mktemp("store")
    fill(store, trace.spans + later.spans)
    (store / "prices.toml").write_text("tools.search = 0.01")
    return store


def costs(store, by, **scope):
    frame = connect(store).cost(by, **scope)
    keys = frame.columns[: frame.columns.index("cost_usd")]
    return {"/".join(str(row[key]) for key in keys): row["cost_usd"] for row in frame.to_dicts()}


def test_groupings(team):
    assert costs(team, "model") == {"None": 0.01, "gpt-4.1": 0.002, "unlisted": None}
    assert costs(team, "day") == {"2026-12-01": 0.012, "2026-12-02": None}
    assert costs(team, ["user,version", "plan"]) == {"ann/2/pro": 0.012, "None/None/None": None}
    assert costs(team, "agent, tool", until="2026-12-02") == {
        "writer/search": 0.01,
        "writer/None": 0.002,
    }


def test_handoffs_share_a_call(team):
    assert costs(team, "handoff") == {
        "left/writer/message": 0.006,
        "right/writer/message": 0.006,
        "(entry)/critic/entry": None,
    }
    assert connect(team).cost("handoff")["input_tokens"].sum() == 2000


def test_a_tag_name_is_never_interpreted(team):
    assert costs(team, HOSTILE_TAG) == {"odd": 0.012, "None": None}
    assert costs(team, "0") == {"zero": 0.012, "None": None}
    assert connect(team).cost("model,tag:model").columns[:2] == ["model", "tag:model"]


@pytest.mark.parametrize(("by", "message"), [("modle", "did you mean 'model'"), ("", "nothing")])
def test_a_mistyped_grouping_is_rejected(team, by, message):
    with pytest.raises(HoptraceError, match=message):
        connect(team).cost(by)


def test_every_grouping_of_the_recordings_sums_to_the_total(store):
    db = load(store, RECORDINGS)
    for by in (*GROUPINGS, GROUPINGS):
        frame = db.cost(by)
        for figure in ("cost_usd", "input_tokens", "output_tokens"):
            assert frame[figure].sum() == pytest.approx(db.runs()[figure].sum()), (by, figure)


def test_json_and_table_output(team):
    rows = report("cost", "--by", "day", "--by", "agent,plan", "--store", team)
    assert list(rows[0].values())[:5] == ["2026-12-01", "writer", "pro", 0.012, 0]
    shown = " ".join(hoptrace("cost", "--by", "handoff", "--store", team).stdout.split())
    assert "(entry) → critic entry ? 1 1" in shown
    assert "total $0.0120+ 100% 2 1 1 2,000" in shown


def test_an_empty_store_gives_no_rows_and_a_hint(store):
    process = hoptrace("cost", "--by", "plan", "--format", "json", "--store", store)
    assert (process.stdout.strip(), "no runs" in process.stderr) == ("[]", True)
