"""The Overview page in Chromium, and the clicks that lead from it to a fault."""

import re

import pytest
from playwright.sync_api import expect

from hoptrace_analysis.formatting.humanize import duration, money
from hoptrace_collector import connect
from support.browsing import click, open_page, tile
from support.processes import REPOSITORY, collector, report, script

pytestmark = pytest.mark.browser


def test_three_clicks_lead_from_the_overview_to_the_offending_message(page, serve, store):
    for example in ("quickstart.py", "garbled_task.py"):
        source = (REPOSITORY / "examples" / example).read_text().replace("else 7", "else 0.2")
        script(store.parent, source, HOPTRACE_STORE=store)
    runs, agents = report("runs", "--store", store), report("agents", "--store", store)
    failed = report("postmortem", "--store", store)

    open_page(page, serve(store))
    expect(tile(page, "Total cost")).to_have_text(money(sum(run["cost_usd"] for run in runs)))
    expect(tile(page, "Failure rate")).to_have_text("50%")
    click(page, ".shares tbody tr")
    expect(page.locator("h1 .agent")).to_have_text(agents[0]["agent"])
    expect(tile(page, "Cost")).to_have_text(money(agents[0]["cost_usd"]))
    expect(tile(page, "Self time")).to_have_text(duration(agents[0]["self_s"]))
    click(page, ".worst tbody tr")
    expect(page.locator("h1")).to_have_text(failed["verdict"])
    expect(page.locator(".heading .amount")).to_have_text(money(failed["cost_usd"]))
    click(page, ".mark.send.suspect")
    assert f"span={failed['chain'][0]['span_id']}" in page.url
    expect(page.locator(".step .payload").first).to_contain_text("Find subsidies for {topic}")
    expect(page.locator(".step")).to_contain_text("researcher")


def test_the_demo_leads_from_its_most_expensive_agent_to_its_worst_run(page, site, demo):
    [most_expensive, *_] = report("agents", "--since", "7d", "--store", demo)
    open_page(page, site)
    click(page, "h1 .agent")
    expect(tile(page, "Cost")).to_have_text(money(most_expensive["cost_usd"]))
    click(page, ".worst tbody tr")
    run_id = re.search(r"run=(\w+)", page.url)[1]
    expect(page.locator("h1")).to_have_text(
        report("postmortem", run_id, "--store", demo)["verdict"]
    )


def test_a_collectors_page_shows_the_first_trace_without_a_reload(page, store):
    with collector(store, ui=True) as server:
        page.goto(page.request.get(server.url).url)
        expect(page.locator("h1")).to_contain_text("No runs yet")
        expect(page.locator(".view")).to_contain_text(f"OTEL_EXPORTER_OTLP_ENDPOINT={server.url}")
        example = page.locator("pre").first.inner_text()
        script(store.parent, example)
        expect(tile(page, "Total cost")).to_have_text("$0.00480")
        click(page, "nav >> text=Post-mortem")
        first = connect(store).runs()["run_id"][0]
        expect(page).to_have_url(re.compile(f"run={first}"))
        click(page, "nav >> text=Runs")
        page.locator("input[name=user]").fill("half typed")
        script(store.parent, example)
        expect(page.locator("tbody tr")).to_have_count(2)
        expect(page.locator("input[name=user]")).to_have_value("half typed")
