"""The Cost page, and the time control that the pages share."""

import itertools

import pytest

from hoptrace_analysis.reports.summary.cost_groupings import GROUPINGS
from hoptrace_dashboards.router import Site
from hoptrace_dashboards.state.url import Address
from support.customers import autumn_runs, run_at
from support.pages import card, find, render_page, rows, text, texts
from support.stores import fill

NOVEMBER = "since=2025-11-01&through=2025-11-30"


@pytest.fixture(scope="module")
def autumn(tmp_path_factory):
    fill(store := tmp_path_factory.mktemp("store"), autumn_runs())
    return Site(store)


def inputs(tree):
    return {i.attributes["name"]: i.attributes.get("value") for i in find(tree, "range", "input")}


def test_a_month_is_beside_the_month_before(autumn):
    tree = render_page(autumn, f"/cost?{NOVEMBER}&tz=Europe/Berlin&by=user")
    assert texts(tree, "h1") == [
        "$14.00 was spent from 1 Nov 2025 to 30 Nov 2025, "
        "$19.00 (58%) less than in the month before."
    ]
    assert [(r["User"], r["Cost"], r["Previous"], r["Change"]) for r in rows(tree)] == [
        ("Müller GmbH", "$10.00", "$1.00", "+$9.00+900%"),
        ("ann", "$4.00", "$0", "+$4.00"),
        ("gone", "$0", "$32.00", "-$32.00-100%"),
    ]
    runs = render_page(autumn, find(tree, "tbody", "a")[0].attributes["href"])
    assert texts(runs, "time") == ["30 Nov 2025 13:00:00", "1 Nov 2025 00:30:00"]


def test_every_grouping_has_the_same_total(autumn):
    names = [*GROUPINGS, "tag:*"]
    for by, then in [*itertools.pairwise(names), *((name, "") for name in names)]:
        tree = render_page(autumn, f"/cost?{NOVEMBER}&by={by}&then={then}&sort=change")
        assert "$28.00$3.00+$25.00+833%" in texts(tree, "tfoot")[0], (by, then)


def test_a_month_without_runs_is_not_called_free(autumn):
    [heading] = texts(render_page(autumn, "/cost?since=2025-12&until=2026-01"), "h1")
    assert heading.startswith("No model or tool call was recorded")


def test_a_partial_cost_has_no_change(partly_priced):
    tree = render_page(partly_priced, "/cost?since=2026-12-01T00:00:15&until=2026-12-01T00:00:30")
    by_agent = {row["Agent"]: (row["Cost"], row["Change"]) for row in rows(tree)}
    assert (by_agent["big"], by_agent["b"]) == (("?", "?"), ("$0.00800", "$0"))
    assert "%" not in texts(tree, "h1")[0]


def test_the_last_day_is_included_and_until_keeps_its_meaning(autumn):
    permalink = autumn.page(Address.parse(f"/?{NOVEMBER}")).view.permalink
    assert permalink == "/?since=2025-11-01&until=2025-12-01"
    assert inputs(render_page(autumn, permalink))["through"] == "2025-11-30"
    for until in ("2025-11-30", "2025-11-30T00:00"):
        [heading] = texts(render_page(autumn, f"/cost?since=2025-11-01&until={until}"), "h1")
        assert heading.startswith("$4.00 was spent from 1 Nov 2025 to 29 Nov 2025")


def test_a_preset_leaves_no_time_of_day_in_the_form(autumn):
    assert inputs(render_page(autumn, "/?since=7d"))["since_time"] is None


def test_steps_are_whole_months_which_compare_takes_too(autumn):
    query = "since=2025-11-01&until=2025-12-01&tz=Europe%2FBerlin"
    steps = find(render_page(autumn, f"/runs?{query}"), "steppers", "a")
    assert [link.attributes["href"] for link in steps] == [
        "/runs?since=2025-10-01&until=2025-11-01&tz=Europe%2FBerlin",
        "/runs?since=2025-12-01&until=2026-01-01&tz=Europe%2FBerlin",
    ]
    pinned = autumn.page(Address.parse(f"/compare?{query}")).view.permalink
    assert Address.parse(pinned).get("before").startswith("2025-09-30T22:00")


@pytest.mark.parametrize(
    "address",
    [
        "/runs?since=2025-11-02&until=2025-11-01",
        "/?since=2025-11-02&through=soon",
        "/compare?since=2025-11-02&tz=Mars",
        "/cost?since=2025-11-02&by=modle",
    ],
)
def test_an_error_page_keeps_the_time_control(autumn, address):
    tree = render_page(autumn, address)
    assert texts(tree, "h1") == ["This cannot be shown."]
    assert "Last month" in texts(tree, "range", "a")
    assert inputs(tree)["since"] == "2025-11-02"


def test_the_top_agents_of_thirty_have_distinct_colours_and_the_rest_a_legend(store):
    runs = (run_at(f"2025-11-01T00:{n:02}", "ann", n + 1, f"agent {n}") for n in range(30))
    fill(store, list(itertools.chain(*runs)))
    for page, title in (("", "Spend by agent"), ("cost", "Over time")):
        tree = render_page(store, f"/{page}?since=all")
        legend = {
            text(e): e.attributes["style"] for e in find(card(tree, title), "legend", "agent")
        }
        assert list(legend) == [*(f"agent {n}" for n in range(29, 22, -1)), "23 others"]
        assert len(set(legend.values())) == 8
        assert "oklch" not in str(legend)
        assert find(tree, "tbody", "agent")[0].attributes["style"] == legend["agent 29"]
