"""Giving and removing scores in Chromium, also while the server is away or has a new token."""

import pytest
from playwright.sync_api import expect

from hoptrace_collector.server.access import Access
from hoptrace_dashboards.server.launch import run_dashboards
from support.browsing import fill_score, open_page, save_score, wait_until_rendered
from support.literal import Trace
from support.stores import fill

pytestmark = pytest.mark.browser


@pytest.fixture
def db(store):
    trace = Trace()
    turn = trace.agent("writer", 0, 2)
    trace.chat(0, 1, turn)
    trace.chat(1, 2, turn)
    return fill(store, trace.spans)


def sign_in(page, token):
    page.get_by_label("token").fill(token)
    page.keyboard.press("Enter")
    wait_until_rendered(page)


def stored(db):
    return db.sql("select value, comment from scores").rows()


def test_a_score_keeps_its_history_and_can_be_removed(page, serve, store, db):
    page.goto(f"{serve(store)}/postmortem?run={db.runs()['run_id'][0]}&tab=scores")
    rows = page.locator("tbody tr")
    for count, score in enumerate((("0.9", "Clear."), ("0.499", "Wrong year.")), 1):
        fill_score(page, *score)
        save_score(page)
        expect(rows).to_have_count(count)
        expect(page.locator("input[name=value]")).to_have_value("")
    expect(rows.first).to_contain_text("quality 0.499The whole runWrong year.")
    expect(rows.last).to_contain_text("quality 0.90replacedClear.")
    rows.first.get_by_text("Remove").click()
    expect(rows).to_have_count(1)
    assert stored(db) == [(0.9, "Clear.")]
    rows.first.get_by_text("Remove").click()
    expect(page.get_by_text("No scores yet")).to_be_visible()


def test_a_score_for_one_step_is_not_aimed_at_the_next(page, serve, store, db):
    page.goto(f"{serve(store)}/postmortem?run={db.runs()['run_id'][0]}")
    bars, comment = page.locator(".mark.work"), page.locator("input[name=comment]")
    fill_score(page, "0.1", "About the run")
    page.keyboard.press("Escape")
    bars.first.click()
    wait_until_rendered(page)
    expect(comment).to_have_value("About the run")
    fill_score(page, "0.1", "About the first call", "This step: chat gpt-4.1")
    page.keyboard.press("Escape")
    bars.last.click()
    expect(comment).to_have_value("")
    expect(page.locator("select[name=subject]")).to_have_value("")


def test_a_score_outlives_a_restart_and_a_new_token_asks_for_a_sign_in(page, store, db):
    with run_dashboards(store, Access(token="first"), 0) as port:
        page.goto(f"http://127.0.0.1:{port}/postmortem?run={db.runs()['run_id'][0]}&tab=scores")
        sign_in(page, "first")
    expect(page.locator(".offline")).to_contain_text("The server cannot be reached")
    fill_score(page, "0.2", "Typed while it was down")
    save_score(page)
    expect(page.get_by_role("alert")).to_contain_text("not saved: the server did not answer")

    with run_dashboards(store, Access(token="first"), port):
        expect(page.locator(".offline")).to_have_count(0, timeout=90_000)
        save_score(page)
        expect(page.locator("tbody")).to_contain_text("Typed while it was down")
        fill_score(page, "0.3", "Not yet saved")

    with run_dashboards(store, Access(token="second"), port):
        expect(page.locator(".offline")).to_contain_text("You are signed out")
        expect(page.locator("input[name=comment]")).to_have_value("Not yet saved")
        for field in ("value", "comment"):
            page.locator(f"input[name={field}]").fill("")
        expect(page.get_by_text("The token has changed since you signed in")).to_be_visible()
        sign_in(page, "second")
        expect(page.locator("tbody")).to_contain_text("Typed while it was down")
    assert stored(db) == [(0.2, "Typed while it was down")]


def test_signing_out_signs_out_every_tab(page, serve, store, db):
    address = serve(store, token="first")
    page.goto(f"{address}/runs")
    sign_in(page, "first")
    other = page.context.new_page()
    other.goto(f"{address}/agents")
    expect(other.get_by_text("Sign out")).to_be_visible()
    page.get_by_text("Sign out").click()
    for tab in (page, other):
        expect(tab.get_by_text("Enter the collector's token.")).to_be_visible()
    assert page.request.get(f"{address}/download/runs.csv").status == 401
    assert page.request.post(f"{address}/_score", data="{}").status == 401


def test_a_score_given_on_the_page_is_stored_and_changes_the_verdict(page, serve, store):
    trace = Trace()
    call = trace.chat(0, 1, trace.agent("writer", 0, 1))
    db = fill(store, trace.spans)
    open_page(page, f"{serve(store)}/postmortem?tab=scores&span={call.span_id}")
    expect(page.locator("h1")).to_contain_text("No finding")
    fill_score(page, "0.2", "**wrong** year", "This step: chat gpt-4.1")
    save_score(page)
    expect(page.locator(".toast")).to_have_text("Saved: quality = 0.2")
    expect(page.locator("h1")).to_have_text(db.postmortem().verdict_parts.headline)
    expect(page.locator("tbody")).to_contain_text("**wrong** year")
    fill_score(page, "1", "**wrong** year", "The whole run")
    save_score(page)
    expect(page.locator("tbody tr")).to_have_count(2)
    stored = db.sql("select value, agent, step_id from scores order by value").rows()
    assert stored == [(0.2, "writer", call.span_id), (1, None, None)]

    with page.expect_download() as download:
        page.get_by_role("link", name="HTML").click()
    assert download.value.suggested_filename == f"postmortem-{trace.id[:8]}.html"
    assert "scored 0.2" in download.value.path().read_text()
