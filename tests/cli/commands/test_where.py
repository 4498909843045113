"""One filter, in the library, the commands and budgets."""

import pytest

from hoptrace_analysis.reports.filters import parse_where
from hoptrace_cli.mcp.calls import call_tool
from hoptrace_cli.testing import TracedRuns
from hoptrace_collector import HoptraceError, connect
from support import lakes
from support.customers import customer_runs, labelled_run
from support.literal import Trace
from support.pages import HOSTILE
from support.processes import collector, hoptrace
from support.stores import fill

PROD = {"environment": "prod"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    fill(folder := tmp_path_factory.mktemp("customers") / "store", customer_runs())
    return folder


@pytest.fixture
def db(folder):
    return connect(folder)


@pytest.mark.parametrize(
    ("where", "usd"),
    [
        (PROD, 0.014),
        ({"service": "shop"}, 0.206),
        ({"version": 2}, 0.008),
        ({"version": "p1"}, 0.214),
        ({"user": "ann"} | PROD, 0.006),
        ({"session": "bob-chat"}, 0.008),
        ({"status": "error"}, 0.008),
        ({"plan": "pro"}, 0.006),
        ({"tag:user": "x"}, 0.008),
        ({"beta": True}, 0.2),
        (["tag:plan=pro", "plan=free"], 0.014),
        ("environment=staging", 0.2),
        ({}, 0.214),
    ],
)
def test_every_report_adds_up_to_the_matching_runs(db, where, usd):
    frames = [report(where=where) for report in (db.runs, db.agents, db.handoffs)]
    frames += [db.cost("user,plan", where=where), db.whatif("gpt-4o-mini", where=where)]
    assert [frame["cost_usd"].sum() for frame in frames] == pytest.approx([usd] * 5)


def test_an_agent_selects_its_runs_and_only_its_own_rows(db):
    where = {"agent": "writer"}
    assert db.runs(where=where)["cost_usd"].to_list() == [0.006]
    assert db.agents(where=where).select("agent", "cost_usd").rows() == [("writer", 0.004)]
    assert db.cost("plan", where=where).select("plan", "cost_usd").rows() == [("pro", 0.004)]
    assert db.whatif("gpt-4o-mini", where=where)["agent"].to_list() == ["writer"]
    assert db.handoffs(where=where).select("sender", "receiver").rows() == [("planner", "writer")]


def test_messages_and_scores_are_filtered(store):
    spans = []
    for user, receiver in (("ann", "b"), ("bob", "c")):
        trace = Trace()
        root = trace.root(0, 4, attributes={"user.id": user})
        sent = trace.send(1, trace.agent("a", 0, 1, root))
        trace.receive(2, 2.1, trace.agent(receiver, 2, 3, root), sent)
        spans += trace.spans
    db = fill(store, spans)
    for run_id, user in db.runs().select("run_id", "user").rows():
        db.score("quality", float(user == "ann"), run_id=run_id, agent="a")
    assert db.messages(where={"user": "bob"})["receivers"].to_list() == [["c"]]
    assert db.messages(where={"agent": "b"})["receivers"].to_list() == [["b"]]
    assert db.scores(where={"user": "ann"})["mean"].to_list() == [1]
    assert db.scores(where={"agent": "b"}).is_empty()


def test_a_tag_matches_only_its_own_name_and_value(store):
    tags = [{"a": "b"}, {'x"a': "b"}, {"z": ',"a":"b"'}, {"a": "bb"}, {":": "é\n"}, {"k,": ":"}]
    tags += [{text: text} for text in HOSTILE]
    runs = (labelled_run(n * 10, {}, str(n), each, {"a": 1}) for n, each in enumerate(tags))
    db = fill(store, [span for run in runs for span in run])
    assert [db.runs(where=each)["user"].to_list() for each in tags] == [
        [str(n)] for n in range(len(tags))
    ]


@pytest.mark.parametrize("gap", [0, 10])
@pytest.mark.parametrize(("where", "runs"), [("plan=pro", 3), ("plan=free", 1), ("agent=a", 4)])
def test_the_result_is_the_same_however_runs_are_joined(store, gap, where, runs):
    """Runs may share a start time, and a filter may keep most of them or few."""
    tags = [{"plan": "pro"}] * 3 + [{"plan": "free"}]
    spans = [
        s for n, each in enumerate(tags) for s in labelled_run(n * gap, {}, "u", each, {"a": 1})
    ]
    db = fill(store, spans + labelled_run(4 * gap, {}, "u", {}, {"b": 1}))
    assert db.runs(where=where).height == db.handoffs(where=where)["count"].sum() == runs
    assert db.cost(where=where)["model_calls"].sum() == runs


def test_the_environment_is_the_newest_name_in_the_first_process_that_has_one(store):
    both = {"deployment.environment": "old", "deployment.environment.name": "new"}
    spans = labelled_run(0, both, "ann", {}, {"a": 1})
    spans[0].resource = {"service.name": "gateway"}
    db = fill(store, spans + labelled_run(20, both, "bob", {"environment": "tagged"}, {"a": 1}))
    assert db.runs()["environment"].to_list() == ["tagged", "new"]


def test_compare_and_trends_see_only_the_matching_runs(store):
    spans = []
    for n in range(80):
        is_staging, is_late = n % 2, n >= 40
        resource = {"service.version": f"v{is_late + 1}"}
        tags = {"environment": "staging" if is_staging else "prod"}
        tokens = {"a": (9000 if is_staging and is_late else 1000) + n % 3}
        spans += labelled_run(n * 60, resource, "ann", tags, tokens)
    db = fill(store, spans)
    middle = "2026-12-01T00:40"
    for cohorts in ((), ("v1", "v2"), (f"..{middle}", f"{middle}..")):
        report = db.compare(*cohorts, where=PROD)
        assert (report.runs_before, report.runs_after) == (20, 20)
        assert "worse" not in report.changes["verdict"]
    assert db.trends(where=PROD).changes.is_empty()
    assert "worse" in db.trends(where={"environment": "staging"}).changes["verdict"]
    with pytest.raises(HoptraceError, match="no runs match user=bob"):
        db.compare(where={"user": "bob"})


@pytest.mark.parametrize(
    ("where", "cause"),
    [
        ({"enviroment": "prod"}, "did you mean 'environment'"),
        ({"env": "prod"}, "did you mean 'environment'"),
        ({"status": "failed"}, "the statuses are ok, error"),
        (["prod"], "write KEY=VALUE"),
        (["user="], "the value ''"),
        (["=x"], "not a name"),
        ({"user": None}, "the value None"),
        ({"user": []}, r"the value \[\]"),
        ({"user": "\udcff"}, "UTF-8"),
        (7, "not a filter"),
    ],
)
def test_a_bad_filter_is_an_error(db, where, cause):
    with pytest.raises(HoptraceError, match=cause):
        db.cost(where=where)


@pytest.mark.parametrize(
    ("where", "hint"),
    [
        ({"environment": "production"}, "did you mean 'prod'?"),
        ({"plan": "gold"}, "the values are free, pro, pro+"),
        ({"user": "x"}, "tag:user"),
    ],
)
def test_a_value_that_no_run_has_is_named(db, caplog, where, hint):
    assert db.cost(where=where).is_empty()
    assert hint in caplog.text


def test_a_value_may_contain_an_equals_sign():
    assert parse_where(["url=a=b", "url=c"]) == {"url": ("a=b", "c")}


def test_doctor_still_reports_what_has_no_labels(store):
    health_check = Trace()
    health_check.root(0, 1)
    assert fill(store, health_check.spans).doctor(where=PROD)["check"].to_list() == ["no_runs"]


def results(frame):
    return frame.select("status", "where", "agent", "budget", "actual").rows()


def test_each_budget_has_its_own_runs(db):
    budgets = {
        "where": PROD,
        "daily_cost_usd": 0.1,
        "agents": {"planner": {"where": {"plan": "pro"}, "run_cost_usd": 0.003}},
        "budgets": [{"where": {"environment": "staging"}, "daily_cost_usd": 0.1}],
    }
    assert results(db.check(budgets))[3:] == [
        ("ok", "environment=prod", None, "daily_cost_usd", 0.014),
        ("ok", "environment=prod, plan=pro", "planner", "run_cost_usd", 0.002),
        ("breached", "environment=staging", None, "daily_cost_usd", 0.2),
    ]
    assert set(db.check(budgets, where=PROD)["status"]) == {"ok"}
    assert results(db.check({"daily_cost_usd": 0.1}, where=PROD))[1][-1] == 0.014


@pytest.mark.parametrize(
    ("in_file", "requested", "detail"),
    [
        ({"environment": "prd"}, None, "did you mean 'prod'?"),
        ({"environment": ["prod", "stagin"]}, None, "did you mean 'staging'?"),
        ({"pln": "pro"}, None, "did you mean 'plan'?"),
        ({}, {"environment": "prd"}, "did you mean 'prod'?"),
        (PROD, {"environment": "staging"}, "no budget applies"),
    ],
)
def test_a_mistyped_filter_passes_no_budget(db, in_file, requested, detail):
    frame = db.check({"where": in_file, "min_runs": 0, "run_cost_usd": 9}, where=requested)
    assert frame["status"][0] == "unknown"
    assert detail in frame["detail"][0]


@pytest.mark.parametrize(
    ("budgets", "cause"),
    [
        ({"p95_s": 1, "where": {"plan": "pro", "run_cost_usd": 1}}, "move it above"),
        ({"budgets": {"p95_s": 1}}, r"begin each with \[\[budgets\]\]"),
        ({"budgets": [{"where": PROD}]}, "sets no budget"),
        ({"agents": {"writer": {"where": PROD}}}, "sets no budget"),
        ({"budgets": [{"p95_s": 1, "where": "prod"}]}, r"budgets\[1\].where: 'prod' is not"),
    ],
)
def test_a_bad_filter_in_a_budget_is_an_error(db, budgets, cause):
    with pytest.raises(HoptraceError, match=cause):
        db.check(budgets)


def test_the_fixture_takes_a_filter(folder):
    runs = TracedRuns(folder)
    assert runs.cost_usd(where=PROD) == 0.014
    runs.assert_within({"run_cost_usd": 0.1}, where=PROD)
    with pytest.raises(AssertionError, match="did you mean 'prod'"):
        runs.cost_usd(where={"environment": "prd"})


def test_a_command_names_its_filter_and_prints_no_cost_for_a_mistyped_one(folder):
    shown = hoptrace(
        "cost", "--where", "environment=prod", "--where", "user=ann", "--store", folder
    )
    assert "1 run · $0.00600\nOnly runs where environment=prod, user=ann." in shown.stdout
    mistyped = hoptrace("cost", "--where", "environment=prd", "--store", folder)
    assert (mistyped.stdout, "did you mean 'prod'?" in mistyped.stderr) == ("", True)


@pytest.mark.parametrize("tool", ["cost", "find_runs"])
def test_the_mcp_tools_take_a_filter(folder, tool):
    assert "$0.0140" in call_tool(folder, tool, {"where": PROD})[0]
    mistyped, _ = call_tool(folder, tool, {"where": {"environment": "prd"}})
    assert ("$0" in mistyped, "did you mean 'prod'?" in mistyped) == (False, True)


def test_a_collector_and_a_lake_give_the_same(db, folder, tmp_path):
    lake = tmp_path / "lake"
    where = {"plan": ["pro", "free"], "agent": "planner"} | PROD
    expected = db.cost("user", where=where).rows()
    lakes.put(lake, customer_runs())
    lakes.attribute(lake)
    assert connect(lake).cost("user", where=where).rows() == expected
    with collector(folder) as server:
        assert connect(server.url).cost("user", where=where).rows() == expected
