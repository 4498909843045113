"""The Post-mortem page."""

import pytest

from hoptrace_analysis.findings import KINDS
from support.literal import Trace, job
from support.pages import find, render_page, rows, text, texts
from support.stores import fill
from support.swapped_figure import ANSWER, swapped_figure


def test_advice_is_shown_once_for_each_kind_of_finding(store):
    trace = Trace()
    root = trace.root(0, 2)
    trace.agent("a", 0, 1, root, error="Boom")
    trace.agent("b", 1, 2, root, error="Bang")
    fill(store, trace.spans)
    page = render_page(store, "/postmortem?tab=findings")
    assert [row["Finding"] for row in rows(page)] == ["Error", "Error"]
    assert texts(page, "advice", "p") == [f"Error: {KINDS['error'].advice}"]


def test_a_run_without_findings_has_no_advice(store):
    fill(store, job())
    assert texts(render_page(store, "/postmortem?tab=findings"), "advice") == []


def test_a_run_without_findings_gets_no_all_clear(store):
    report = fill(store, swapped_figure(stated="6840")).postmortem()
    page = render_page(store, "/postmortem?tab=findings")
    [verdict] = find(page, "verdict")
    assert verdict.attributes["class"].endswith("plain")
    assert texts(verdict, "h1") == ["No finding. That does not show that the answer is right."]
    coverage, offer = texts(verdict, "coverage")[0], texts(page, "offer")[0]
    assert all(part in coverage for part in report.checked + report.not_checked)
    assert texts(verdict, "p") == [coverage]  # Nothing is said twice, and no command is offered.
    assert "Select text" in offer
    for shown in (page, render_page(store, "/?since=all")):
        assert any("cannot show that the answer" in each for each in texts(shown, "placeholder"))


def test_a_finding_quotes_its_evidence(store):
    fill(store, swapped_figure())
    page = render_page(store, "/postmortem")
    assert texts(page, "table", "excerpt") == ["Team plan: 8640 users."]
    assert texts(page, "opening", "answer") == [ANSWER]


def test_suspects_are_ranked_steps_with_links(store):
    db = fill(store, swapped_figure())
    db.score("correct", 0, run_id=db.runs()["run_id"][0])
    suspects = db.postmortem().suspects.to_dicts()
    items = find(render_page(store, "/postmortem"), "suspects", "li")
    assert len(items) == len(suspects) > 1
    for item, suspect in zip(items, suspects, strict=True):
        [link] = find(item, "reason")
        assert link.attributes["href"].endswith(f"span={suspect['span_id']}")
        assert texts(item, "reason")[0] in (
            suspect["reason"],
            f"{suspect['agent']}: {suspect['reason']}",
        )
        assert texts(item, "tag") == [f"{suspect['confidence']} confidence"]


@pytest.mark.parametrize(("error", "is_beside_suspect"), [(None, False), ("Boom", True)])
def test_waste_is_beside_the_first_suspect_only_if_that_is_a_finding(
    store, error, is_beside_suspect
):
    trace = Trace()
    turn = trace.agent("a", 0, 4, error=error)
    content = {"input.value": "Name a colour.", "output.value": "Teal is one."}
    for at in range(3):
        trace.chat(at, at + 1, turn, more=content)
    db = fill(store, trace.spans)
    db.score("correct", 0, run_id=trace.id, comment='"Teal" is wrong')
    page = render_page(store, "/postmortem")
    [waste] = texts(page, "waste")
    assert (waste in texts(page, "verdict")[0]) == is_beside_suspect


def test_the_turns_tab_tells_what_was_called_and_returned(store):
    fill(store, swapped_figure())
    analyst = find(render_page(store, "/postmortem?tab=turns"), "story")[0]
    *_, called, returned = texts(analyst, "li")
    assert called == 'called sql {"plan": "team"}→ team: 6840 users'
    assert returned == "returned Team plan: 8640 users."
    assert all("span=" in link.attributes["href"] for link in find(analyst, "a"))


def test_a_long_turn_is_told_whole_when_asked(store):
    trace = Trace()
    turn = trace.agent("writer", 0, 60)
    for second in range(60):
        trace.tool(f"search{second}", second, second + 1, turn)
    fill(store, trace.spans)
    [story] = find(render_page(store, "/postmortem?tab=turns"), "story")
    [gap] = find(story, "fold")
    assert (text(gap), "search30" in text(story)) == ("10 more steps", False)
    assert len(find(render_page(store, gap.attributes["href"]), "story", "li")) == 60
