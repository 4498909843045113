"""The dashboards in Chromium."""

import csv
import re
import sys
from datetime import date, timedelta

import pytest
from playwright.sync_api import expect

from hoptrace_analysis.formatting.humanize import duration, money
from hoptrace_collector import connect
from hoptrace_collector.server.access import Access
from hoptrace_dashboards.server.launch import run_dashboards
from hoptrace_dashboards.state.url import url
from support.customers import autumn_runs, customer_runs
from support.literal import Trace
from support.pages import HOSTILE, hostile_run
from support.processes import REPOSITORY, collector, hoptrace, needed, report, run, script
from support.stores import fill
from support.swapped_figure import ANSWER, swapped_figure

pytestmark = pytest.mark.browser
PAGES = (
    "/",
    "/cost",
    "/agents",
    "/handoffs",
    "/problems",
    "/runs",
    "/conversation",
    "/postmortem",
    "/compare",
    "/doctor",
)


@pytest.fixture(scope="module")
def site(demo):
    with run_dashboards(demo, Access(), 0) as port:
        yield f"http://127.0.0.1:{port}"


def wait_until_rendered(page):
    expect(page.locator(".root")).to_have_attribute("aria-busy", "false")


def open_page(page, address):
    page.goto(address)
    wait_until_rendered(page)


def click(page, target):
    (page.locator(target) if isinstance(target, str) else target).first.click()
    wait_until_rendered(page)


def tile(page, label):
    return page.locator(".tile", has=page.get_by_text(label, exact=True)).locator(".value")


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


def test_the_filter_stays_from_page_to_page(page, serve, store):
    fill(store, customer_runs())
    open_page(page, f"{serve(store)}/?since=all")
    page.locator("select[name=where-environment]").select_option("prod")
    expect(tile(page, "Total cost")).to_have_text("$0.0140")
    for count, term in enumerate(("plan=pro", "plan=pro+"), 1):
        page.get_by_placeholder("name=value").fill(term)
        page.keyboard.press("Enter")
        expect(page.locator(".chip")).to_have_count(count)
        expect(page.get_by_placeholder("name=value")).to_have_value("")
    expect(tile(page, "Total cost")).to_have_text("$0.00600")
    click(page, "nav >> text=Runs")
    page.locator("select[name=where-environment]").select_option("")
    expect(page.locator("tbody tr")).to_have_count(2)
    page.reload()
    expect(page.locator("tbody tr")).to_have_count(2)
    with page.expect_download() as download:
        page.get_by_role("link", name="CSV").click()
    assert len(download.value.path().read_text().splitlines()) == 3
    page.locator("input[name=user]").fill("bob")
    click(page, "nav >> text=Agents")
    expect(page).to_have_url(re.compile("/agents.*user%3Dbob"))
    expect(page.locator("h1")).to_contain_text("No run matches")
    click(page, "text=Clear filter")
    expect(page.locator("h1")).to_contain_text("tester")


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


def test_the_demo_leads_from_a_problem_to_the_faulty_message(page, site):
    open_page(page, f"{site}/problems?since=all")
    click(page, page.locator("tbody tr", has_text="unfilled template"))
    click(page, "a.row-link[href^='/postmortem']")
    click(page, ".excerpt")
    expect(page.locator(".step .kind")).to_have_text("Message")
    expect(page.locator(".step .payload").first).to_contain_text("Find sources on {topic}")


def test_every_view_has_a_url_that_restores_it(page, site):
    history = []

    def remember():
        wait_until_rendered(page)
        history.append((page.url, page.locator(".view").inner_text()))

    open_page(page, f"{site}/runs?since=all")
    page.locator("select[name=finding]").select_option("malformed_payload")
    remember()
    page.locator(".filters [name=text]").fill("template")
    page.keyboard.press("Enter")
    remember()
    expect(page.locator(".filters [name=text]")).to_be_focused()
    for target in ("th >> text=Cost", "tbody tr", ".mark.work", ".tabs >> text=State"):
        click(page, target)
        remember()
    box = page.locator(".lanes .track").first.bounding_box()
    page.mouse.move(box["x"] + 20, box["y"] + 3)
    page.mouse.down()
    page.mouse.move(box["x"] + 300, box["y"] + 3)
    page.mouse.up()
    remember()
    assert re.search(r"from=[\d.]+&to=[\d.]+", page.url)
    assert len({shown for _, shown in history}) == len(history)

    for address, shown in reversed(history[:-1]):
        page.go_back()
        expect(page.locator(".view")).to_have_text(shown, use_inner_text=True)
        assert page.url == address
    for address, shown in history:
        open_page(page, address)
        assert page.locator(".view").inner_text() == shown


def test_the_time_range_is_kept_from_page_to_page(page, site, demo):
    open_page(page, site)
    click(page, ".range >> text=30d")
    click(page, "nav >> text=Runs")
    runs = len(report("runs", "--since", "30d", "--store", demo))
    expect(page.locator("h1")).to_contain_text(f"{runs} runs in the last 30 days")
    page.get_by_text("Custom").click()
    page.get_by_label("From", exact=True).fill("2001-02-03")
    page.locator("[name=since_time]").fill("04:05")
    page.get_by_label("To", exact=True).fill("2001-02-04")
    click(page, "text=Apply")
    expect(page.locator("h1")).to_have_text("No run started from 3 Feb 2001 04:05 to 4 Feb 2001.")


def test_compare_pins_its_versions_and_cuts_no_figure_on_a_phone(page, site):
    page.set_viewport_size({"width": 390, "height": 800})
    open_page(page, f"{site}/compare")
    expect(page).to_have_url(f"{site}/compare?before=1.4&after=1.5")
    overflows = "cards => cards.map(card => card.scrollWidth - card.clientWidth)"
    assert set(page.locator(".scroll-x").evaluate_all(overflows)) == {0}


def test_the_cost_of_a_month_is_found_in_a_time_zone_and_downloaded(page, serve, store):
    fill(store, autumn_runs())
    open_page(page, f"{serve(store)}/cost?since=2025-11-30&until=2025-11-01")
    expect(page.get_by_role("alert")).to_contain_text("ends before it begins")
    page.get_by_text("Custom").click()
    page.get_by_label("From", exact=True).fill("2025-11-01")
    page.get_by_label("To", exact=True).fill("2025-11-30")
    click(page, "text=Apply")
    expect(page).to_have_url(re.compile("since=2025-11-01&until=2025-12-01$"))
    expect(page.locator("h1")).to_contain_text("$28.00 was spent from 1 Nov")
    wait_until_rendered(page)
    page.locator(".range summary", has_text="UTC").click()
    page.locator("[name=tz]").select_option("Europe/Berlin")
    expect(page.locator("h1")).to_contain_text("$14.00 was spent from 1 Nov")
    page.get_by_label("Group by").select_option("user")
    expect(page.locator("tbody tr").first).to_contain_text("Müller GmbH")
    with page.expect_download() as download:
        page.get_by_role("link", name="CSV").click()
    assert download.value.suggested_filename == "cost-2025-11-01-to-2025-11-30.csv"
    click(page, "[aria-label='Previous period']")
    click(page, "nav >> text=Runs")
    expect(page.locator("h1")).to_contain_text("2 runs from 1 Oct 2025 to 31 Oct 2025")


def test_two_versions_or_periods_can_be_chosen(page, site, demo):
    open_page(page, f"{site}/compare")
    page.locator("select[name=agent]").select_option("researcher")
    expect(page.locator(".cohort-picker")).to_contain_text("version 1 of researcher")
    days = [str(date.today() - timedelta(days)) for days in (20, 11, 10, 1)]
    page.get_by_text("Other periods").click()
    for field, day in zip(page.locator(".popover [type=date]").all(), days, strict=True):
        field.fill(day)
    click(page, ".popover button")
    # The form includes each period's last day, and the command leaves it out.
    periods = f"{days[0]}..{days[2]}", f"{days[2]}..{date.today()}"
    comparison = report("compare", *periods, "--store", demo)
    expect(page.locator(".cohort-picker")).to_contain_text(
        re.compile(f"{comparison['runs_before']} runs → .*, {comparison['runs_after']} runs")
    )


def test_an_agent_has_one_colour_everywhere_in_light_and_dark(page, site):
    swatch = "agent => getComputedStyle(agent, '::before').backgroundColor"
    colours, text_colours = set(), set()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        for path in ("/", "/agents?since=1h", "/handoffs", "/compare", "/postmortem"):
            open_page(page, site + path)
            colours.add(page.locator(".agent", has_text="researcher").first.evaluate(swatch))
            text_colours.add(page.locator("h1").evaluate("h1 => getComputedStyle(h1).color"))
        bar = page.locator(".lane", has_text="researcher").locator(".mark.work:not(.tool)").first
        colours.add(bar.evaluate("bar => getComputedStyle(bar).backgroundColor"))
    assert (len(colours), len(text_colours)) == (1, 2)


def test_a_run_of_twenty_spans_opens_in_view_and_no_page_is_wider_than_a_phone(page, site, demo):
    scroller = page.get_by_test_id("stMain")
    [run_id] = connect(demo).sql("select min(run_id) from runs where spans = 20 and errors = 0")
    open_page(page, f"{site}/postmortem?run={run_id[0]}")
    for part in (".opening", ".verdict", ".timeline", ".step", ".tabs"):
        expect(page.locator(part)).to_be_in_viewport(ratio=1)
    page.set_viewport_size({"width": 400, "height": 800})
    for path in PAGES:
        open_page(page, site + path)
        assert scroller.evaluate("main => main.scrollWidth <= main.clientWidth"), path


def test_trace_text_stays_text(page, serve, store):
    db = fill(store, hostile_run().spans, hostile_run(60).spans)
    call = db.sql("select min(span_id), arg_min(run_id, span_id) from calls").row(0)
    address = serve(store)
    for path in (*PAGES, url("postmortem", span=call[0], run=call[1], why=HOSTILE[0])):
        open_page(page, address + path)
        assert page.locator(".view :is(img, script, strong, em, .katex)").count() == 0
    expect(page.locator(".chat-message .chat-text")).to_have_text(list(HOSTILE))
    expect(page.locator(".lanes .name")).to_have_text(list(HOSTILE))
    open_page(page, f"{address}/agents")
    with page.expect_download() as download:
        page.get_by_role("link", name="CSV").click()
    names = [
        row["agent"] for row in csv.DictReader(download.value.path().open(encoding="utf-8-sig"))
    ]
    assert f"'{HOSTILE[2]}" in names
    for name in HOSTILE:
        click(page, page.locator("tbody tr", has_text=name))
        expect(page.locator("h1 .agent")).to_have_text(name)
        click(page, "text=All agents")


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


def give_score(page, subject, value):
    page.get_by_text("Give a score").click()
    page.locator("select[name=subject]").select_option(label=subject)
    page.locator("input[name=value]").fill(value)
    page.locator("input[name=comment]").fill("**wrong** year")
    click(page, "text=Save the score")


def test_a_score_given_on_the_page_is_stored_and_changes_the_verdict(page, serve, store):
    trace = Trace()
    call = trace.chat(0, 1, trace.agent("writer", 0, 1))
    db = fill(store, trace.spans)
    open_page(page, f"{serve(store)}/postmortem?tab=scores&span={call.span_id}")
    expect(page.locator("h1")).to_contain_text("No finding")
    give_score(page, "This step: chat gpt-4.1", "0.2")
    expect(page.locator(".toast")).to_have_text("Saved: quality = 0.2")
    expect(page.locator("h1")).to_have_text(db.postmortem().verdict_parts.headline)
    expect(page.locator("tbody")).to_contain_text("**wrong** year")
    give_score(page, "The whole run", "1")
    expect(page.locator("tbody tr")).to_have_count(2)
    stored = db.sql("select value, agent, step_id from scores order by value").rows()
    assert stored == [(0.2, "writer", call.span_id), (1, None, None)]

    with page.expect_download() as download:
        page.get_by_role("link", name="HTML").click()
    assert download.value.suggested_filename == f"postmortem-{trace.id[:8]}.html"
    assert "scored 0.2" in download.value.path().read_text()


def drag_across(page, element, words):
    """Select these words, which must be in one text node of the element, with the mouse."""
    element.scroll_into_view_if_needed()
    first, last = element.evaluate(
        """(element, words) => {
            const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
            while (walker.nextNode() && !walker.currentNode.data.includes(words));
            const [node, range] = [walker.currentNode, new Range()];
            range.setStart(node, node.data.indexOf(words));
            range.setEnd(node, node.data.indexOf(words) + words.length);
            const boxes = [...range.getClientRects()];
            return [boxes[0].toJSON(), boxes.at(-1).toJSON()];
        }""",
        words,
    )
    page.mouse.move(first["left"] + 1, first["top"] + first["height"] / 2)
    page.mouse.down()
    page.mouse.move(last["right"] - 1, last["top"] + last["height"] / 2, steps=5)
    page.mouse.up()
    return last


def test_words_selected_with_the_mouse_are_traced_to_their_origin(page, serve, store):
    db = fill(store, swapped_figure())
    open_page(page, f"{serve(store)}/postmortem")
    expect(page).to_have_url(re.compile("run="))
    button = page.get_by_role("button", name="Trace this")
    drag_across(page, page.locator("h1"), "answer may be wrong")
    expect(button).to_be_hidden()

    # The drag starts and ends inside a word.
    words = drag_across(page, page.locator(".opening .answer .speech"), "640 us")
    box = button.bounding_box()
    assert box["x"] < words["right"] < box["x"] + box["width"]
    assert 0 < box["y"] - words["bottom"] < 20
    click(page, button)
    expect(page).to_have_url(re.compile(r"why=8640\+users$"))
    expect(page.locator(".why .lead")).to_have_text(db.why("8640 users").summary)
    expect(page.locator(".origin mark").first).to_contain_text("8640")
    expect(page.locator(".step > header .agent")).to_have_text("analyst")
    expect(button).to_be_hidden()
    click(page, page.locator(".trail a").last)
    expect(page.locator(".step > header .agent")).to_have_text("writer")

    drag_across(page, page.locator(".step .chat-message.assistant"), "January")
    click(page, button)
    expect(page.locator(".why .lead")).to_contain_text("“January” came from")
    page.go_back()
    expect(page.locator(".why .lead")).to_contain_text("8640")
    click(page, "text=Close")
    expect(page.locator(".why")).to_have_count(0)

    # A suspect's excerpt is a link, and selecting in it does not follow it.
    db.score("correct", 0, run_id=db.runs()["run_id"][0], comment='"8640" is wrong')
    open_page(page, page.url.split("&")[0])
    drag_across(page, page.locator(".suspects a.excerpt"), "8640")
    expect(button).to_be_visible()
    assert "span=" not in page.url


def test_words_can_be_typed_on_a_phone(page, serve, store):
    fill(store, swapped_figure())
    page.set_viewport_size({"width": 400, "height": 600})
    open_page(page, f"{serve(store)}/postmortem?tab=turns")
    expect(page).to_have_url(re.compile("run="))
    wait_until_rendered(page)
    page.get_by_label("Text to trace").press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("There is nothing to trace")
    page.get_by_label("Text to trace").fill(ANSWER)
    page.keyboard.press("Enter")
    expect(page.locator(".why .lead")).to_be_in_viewport()
    assert page.get_by_test_id("stMain").evaluate("main => main.scrollWidth <= main.clientWidth")


def test_a_lake_is_shown_and_rejects_a_score_with_a_message(page, serve, store):
    lake = store.parent / "lake"
    fill(store, hostile_run().spans)
    hoptrace("export", lake, "--store", store)
    hoptrace("attribute", lake)
    fill(store, hostile_run(60).spans)
    hoptrace("export", lake, "--store", store)
    address = serve(lake)
    for path in ("/", "/agents", "/handoffs", "/runs", "/doctor", "/postmortem"):
        open_page(page, address + path)
        expect(page.locator(".caveats")).to_contain_text("hoptrace attribute")
        expect(page.locator("h1")).not_to_contain_text("cannot be shown")
    give_score(page, "The whole run", "1")
    expect(page.get_by_role("alert")).to_contain_text("The score was not saved")


def test_signing_in_with_a_token_leads_to_the_requested_page(page, serve, demo):
    address = serve(demo, token="open-sesame")
    assert page.request.get(f"{address}/download/runs.csv").status == 401
    page.goto(f"{address}/agents?agent=writer")
    page.locator("input").fill("open-sesame")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_contain_text("writer cost")


def test_a_run_of_35000_spans_stays_usable(page, serve, store):
    source = """
        import hoptrace
        from large_run import JOBS, planner, researcher, writer

        with hoptrace.run("large"):
            planner()
            for _ in range(JOBS):
                researcher()
            writer()
    """
    script(
        store.parent,
        source,
        check=False,
        PYTHONPATH=REPOSITORY / "benchmarks",
        HOPTRACE_STORE=store,
    )
    address = serve(store)
    open_page(page, f"{address}/postmortem?tab=steps")
    expect(page.locator("h1")).to_contain_text("unfilled template")
    expect(page.locator(".pager")).to_contain_text("1 to 50 of 35,004")
    assert page.locator(".view *").count() < 3000
    lane = page.locator(".lane", has_text="researcher")
    while lane.locator(".density").count():
        click(page, lane.locator(".density").nth(lane.locator(".density").count() // 2))
    click(page, lane.locator(".mark.work").last)  # Its neighbours may cover any other.
    expect(page.locator(".chat-message")).to_contain_text("Research job")

    html = page.request.get(f"{address}/download/postmortem.html", timeout=120_000).text()
    assert len(html) < 1_000_000
    page.goto("about:blank")
    page.set_content(html)
    expect(page.locator(".lanes .name")).to_have_text(["planner", "researcher", "writer"])
    expect(page.locator(".arrow.fault")).to_have_count(2)
    expect(page.locator(".mark.send.suspect")).to_be_visible()


def test_the_script_makes_the_readmes_screenshots(tmp_path):
    needed("chromium")
    run([sys.executable, REPOSITORY / "docs" / "screenshots.py", tmp_path])
    screenshots = sorted(path.name for path in tmp_path.iterdir())
    assert screenshots == sorted(path.name for path in (REPOSITORY / "docs").glob("*.png"))
