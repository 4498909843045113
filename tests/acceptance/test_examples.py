"""Each example runs, and gives the handoffs that it is meant to show."""

import sys

import pytest

from hoptrace_collector import connect
from support.model_server import model_server
from support.processes import REPOSITORY, run
from support.stores import agents, assert_balanced, counts, handoffs

pytestmark = pytest.mark.slow


@pytest.fixture
def example(tmp_path):
    def run_it(name, *arguments, **environment):
        program = REPOSITORY / "examples" / f"{name}.py"
        assert run([sys.executable, program, *arguments], cwd=tmp_path, **environment).stderr == ""
        db = connect(tmp_path / ".hoptrace")
        assert_balanced(db)
        return db

    return run_it


def statuses(db):
    return db.sql("select status from handoffs where channel = 'message'")["status"].to_list()


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("pipeline", {"researcher>writer value": 1, "writer>checker call": 1}),
        (
            "own_bus",
            {
                "planner>researcher message": 1,
                "planner>analyst message": 2,
                "researcher>archivist message": 1,
            },
        ),
        ("http_and_mcp", {"planner>researcher message": 1, "planner>librarian message": 1}),
        ("transfer", {"triage>billing transfer": 1}),
        (
            "shared_state",
            {
                "researcher>writer state": 1,
                "analyst>writer state": 1,
                "archivist>writer state": 1,
                "researcher>analyst order": 1,
                "analyst>archivist order": 1,
            },
        ),
    ],
)
def test_one_trace_survives(example, name, expected):
    db = example(name)
    assert counts(db) == expected
    assert db.sql("select count(distinct trace_id) from spans").item() == 1
    assert db.runs().select("status", "repairs").rows() == [("ok", [])]


def test_queues(example):
    db = example("queues")
    assert counts(db) == {"planner>researcher message": 3}
    assert db.runs().select("status", "model_calls").rows() == [("ok", 1)] * 3


def test_redis_broker(example, redis_url):
    db = example("redis_broker", REDIS_URL=redis_url)
    failed, fine = db.runs()["run_id"]
    assert db.runs()["status"].to_list() == ["error", "ok"]
    assert counts(db, run=fine) == {"planner>researcher message": 1, "researcher>writer message": 1}
    [attempts] = handoffs(db, run=failed).values()
    assert (attempts["count"], attempts["errors"]) == (2, 2)
    assert "dead-lettered" in " ".join(db.postmortem(failed).findings["summary"])


def test_sqlite_mailbox(example):
    assert statuses(example("sqlite_mailbox", "send")) == ["pending"]
    for _ in range(2):
        db = example("sqlite_mailbox", "poll")
        assert (db.runs().height, statuses(db)) == (1, ["read"])
    row = handoffs(db)["planner>researcher message"]
    assert row["critical_s"] == row["wait_s"] > 0


def test_file_inbox(example, tmp_path):
    for step, status in (("send", "pending"), ("relay", "delivered"), ("read", "read")):
        db = example("file_inbox", step)
        assert (db.runs().height, statuses(db)) == (1, [status])
    assert counts(db) == {"planner>researcher message": 1}
    _, front_matter, body = (tmp_path / "researcher/inbox/task.md").read_text().split("---\n")
    assert [line.split(":")[0] for line in front_matter.splitlines()] == [
        "traceparent",
        "hoptrace",
        "status",
    ]
    assert body == "# Heat pumps\n\nFind this year's sales figures.\n"


@pytest.mark.parametrize("kept_in", ["sqlite", "redis"])
def test_shared_database(example, request, kept_in):
    url = request.getfixturevalue("redis_url") if kept_in == "redis" else ""
    example("shared_database", "write", REDIS_URL=url)
    db = example("shared_database", "revise", REDIS_URL=url)
    assert (db.runs().height, counts(db)) == (2, {"researcher>editor state": 1})
    first, second = db.sql("""
        select span_id, attributes ->> 'hoptrace.state.based_on' from spans
        where name = 'write board' order by start_ns
    """).rows()
    assert second[1] == first[0]


def test_model_clients(example):
    with model_server() as server:
        keys = {"OPENAI_API_KEY": "none", "ANTHROPIC_API_KEY": "none"}
        urls = {"OPENAI_BASE_URL": f"{server.url}/v1", "ANTHROPIC_BASE_URL": server.url}
        db = example("model_clients", **keys, **urls)
    assert counts(db) == {"researcher>writer value": 1}
    for name, bill in zip(("researcher", "writer"), server.ledger, strict=True):
        row = agents(db)[name]
        assert (row["model_calls"], row["unpriced_calls"]) == (1, 0)
        assert all(row[column] == count for column, count in bill.items() if "tokens" in column)
