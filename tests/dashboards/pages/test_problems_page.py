from hoptrace_collector import connect
from support.pages import card, render_page, rows, text, texts
from support.stores import fill
from support.teams import call, run_of, spans_of


def test_a_wrong_answer_outranks_cheap_waste(demo):
    kinds = connect(demo).problems()["kind"].to_list()
    assert kinds.index("unsourced_claim") < kinds.index("queue_wait")


def test_the_demo_has_a_problem_that_began_with_a_version(demo):
    [problem_id] = connect(demo).problems().filter(kind="error", first_version="1.5")["problem_id"]
    page = render_page(demo, f"/problems?since=all&problem={problem_id}")
    versions = [(row["Version"], row["Runs with it"]) for row in rows(card(page, "What to do"))]
    assert versions == [("1.4", "0 of 300"), ("1.5", "7 of 100")]


def test_the_saving_of_a_cache_miss_is_labelled_an_estimate(demo):
    problems = rows(render_page(demo, "/problems?since=all"))
    [miss] = (row for row in problems if "Cache miss" in row["Problem"])
    assert miss["Problem"].startswith("the start of its prompt changes")
    assert miss["Wasted"].endswith(" estimate")


def test_an_unknown_problem_is_explained(demo):
    [heading] = texts(render_page(demo, "/problems?problem=<b>'"), "h1")
    assert heading.endswith("has the problem <b>'.")


def test_a_filter_by_agent_gives_no_all_clear_for_runs_that_another_agent_failed(store):
    runs = [run_of(n * 600, fails=["b"], a=[call()], b=[call()]) for n in range(24)]
    db = fill(store, spans_of(runs))
    for page in ("", "problems"):
        shown = text(render_page(store, f"/{page}?since=all&where=agent=a"))
        assert "No problem was traced to a. The other agents' problems are left out." in shown
    for since in (None, "2026-12-01"):
        checked = db.check(
            {"new_problems": 0}, since=since, where={"agent": "a", "status": "error"}
        )
        assert checked["status"].to_list() == ["ok", "breached"]
