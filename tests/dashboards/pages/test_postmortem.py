"""The Post-mortem page."""

import json

import pytest

from hoptrace_analysis.dialects.log_records import EVALUATION
from hoptrace_analysis.findings import KINDS
from hoptrace_analysis.model.span import LOG_SCOPE
from support.literal import Trace, job
from support.pages import find, render_page, rows, text, texts
from support.stores import fill, recorded_spans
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


def test_the_scores_tab_counts_an_evaluation_that_names_only_a_response(store):
    trace, judge = Trace(), Trace()
    response = {"gen_ai.response.id": "reply-1"}
    trace.chat(0, 1, trace.agent("writer", 0, 1), more=response)
    rating = {"gen_ai.evaluation.name": "tone", "gen_ai.evaluation.score.value": 0.9}
    judge.span(EVALUATION, 3, 3, None, rating | response, scope=LOG_SCOPE)
    fill(store, trace.spans, judge.spans).score("correct", 1, run_id=trace.id)
    page = render_page(store, "/postmortem?tab=scores")
    assert [row["Applies to"] for row in rows(page)] == ["The whole run", "The response reply-1"]
    assert "Scores2" in texts(page, "tabs", "a")


@pytest.mark.parametrize(
    ("returned", "shown"),
    [(None, "Yes."), ("Blocked.", "Blocked."), ("{}", "{}")],
)
def test_a_step_the_story_and_the_messages_agree_on_a_result(store, returned, shown):
    trace = Trace()
    delegate = trace.agent("checker", 1, 4, trace.agent("lead", 0, 5))
    answer = json.dumps([{"role": "assistant", "content": "Yes."}])
    trace.chat(2, 3, delegate, more={"output.value": answer})
    if returned:
        delegate.attributes["output.value"] = returned
    db, is_assumed = fill(store, trace.spans), returned is None
    [(name, whole)] = db.show(delegate.span_id).produced.select("name", "text").rows()
    assert (whole, name is not None) == (shown, is_assumed)
    [told] = db.postmortem().story["produced"][1]
    assert (told["payload"], told["is_assumed"]) == (shown, is_assumed)
    reply = find(render_page(store, "/postmortem?tab=messages"), "dialogue", "li")[-1]
    assert (texts(reply, "speech"), "last said" in texts(reply, "tag")) == ([shown], is_assumed)


def test_a_result_that_holds_a_whole_loop_is_told_by_its_last_words(store):
    story = fill(store, recorded_spans("vercel_ai_native")).postmortem().story
    [result] = story.filter(agent="researcher")["produced"].item()
    assert result["payload"] == "Sales rose 11 percent in 2025."
