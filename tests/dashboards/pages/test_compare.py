"""What the Compare and Overview pages say about a change in the bill, and their links."""

import re

import pytest

from hoptrace_analysis.reports.periods import store_stats
from hoptrace_collector.client.query import open_query
from hoptrace_dashboards.export.downloads import _FILES
from hoptrace_dashboards.router import Site
from hoptrace_dashboards.state.time_range import with_form_applied
from hoptrace_dashboards.state.url import Address
from support.pages import card, find, render_page, text, texts
from support.stores import fill
from support.teams import HOUR, big_and_small, call, run_of, spans_of

SECOND_WEEK = "since=2026-12-08&until=2026-12-15"


@pytest.fixture(scope="module")
def weeks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("store")
    fill(folder, spans_of(big_and_small()))
    return folder


def permalink(store, address):
    return Site(store).page(Address.parse(address)).view.permalink


def test_the_overview_names_who_moved_and_links_to_why(weeks):
    page = render_page(weeks, f"/?{SECOND_WEEK}")
    assert texts(page, "h1")[0].endswith("small moved most: +$0.308, through more runs.")
    assert texts(card(page, "Trends"), "li") == [
        "small moved the bill most, through more runs+$0.308"
    ]
    for link in (*find(page, "h1", "link"), *find(card(page, "Trends"), "li", "a")):
        why = card(render_page(weeks, link.attributes["href"]), "Why the bill moved")
        assert texts(why, "tbody", "tr")[:2] == ["More runs+$0.308", "Number of calls0"]


def test_compare_takes_the_period_that_the_user_came_with(weeks):
    overview = render_page(weeks, f"/?{SECOND_WEEK}")
    [address] = [a.attributes["href"] for a in find(overview, "nav", "a") if text(a) == "Compare"]
    page = render_page(weeks, address)
    assert texts(page, "h1") == ["The total cost rose $0.308, from $1.23 to $1.54."]
    assert texts(card(page, "Who moved the bill"), "tbody", "tr") == [
        "smallmore runs+$0.308",
        "big0",
    ]
    assert permalink(weeks, address).endswith(
        "before=2026-12-01..2026-12-08&after=2026-12-08..2026-12-15"
    )


@pytest.mark.parametrize("has_versions", [True, False])
def test_the_default_view_is_pinned_so_that_later_runs_do_not_change_it(store, has_versions):
    def release(n):
        runs = range(n * 3, n * 3 + 3)
        return spans_of(
            run_of(i * HOUR + 0.1234567, f"v{n}" * has_versions, a=[call(1000 * n)]) for i in runs
        )

    fill(store, release(1), release(2))
    shown, pinned = texts(render_page(store, "/compare"), "headline"), permalink(store, "/compare")
    fill(store, release(3))
    assert texts(render_page(store, "/compare"), "headline") != shown
    assert texts(render_page(store, pinned), "headline") == shown
    assert permalink(store, pinned) is None


def test_periods_are_named_in_the_time_zone_with_their_last_day(weeks):
    address = "since=2026-12-08&through=2026-12-14&tz=America/New_York"
    [note] = texts(render_page(weeks, f"/compare?{address}"), "cohort-picker", "note")[-1:]
    assert re.findall(r"\d+ Dec", note) == ["1 Dec", "7 Dec", "8 Dec", "14 Dec"]
    assert ":" not in note
    assert note.endswith("(America/New_York)")
    site = Site(weeks)
    with open_query(weeks) as query:
        applied = with_form_applied(Address.parse(f"/?{address}"))
        suffix, _ = _FILES["compare.csv"](site.build_context(query, applied, store_stats(query)))
    assert suffix == "-2026-12-01-to-2026-12-07-vs-2026-12-08-to-2026-12-14"


def test_a_mover_with_no_earlier_runs_links_to_a_page_that_can_be_shown(store):
    old = [run_of(hours * HOUR, "v1", a=[call()]) for hours in (0, 1)]
    new = [run_of((200 + n) * HOUR, "v2", b=[call(90_000)]) for n in range(3)]
    fill(store, spans_of([*old, *new]))
    address = f"{SECOND_WEEK}&where=version=v2"
    [link] = find(render_page(store, f"/?{address}"), "h1", "link")
    assert " was spent " in texts(render_page(store, link.attributes["href"]), "h1")[0]
    assert "where version=v2" in texts(render_page(store, f"/compare?{address}"), "headline")[0]
