from hoptrace_collector import connect
from support.pages import card, render_page, rows, texts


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
