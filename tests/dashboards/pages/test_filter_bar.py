"""The filter that the pages share."""

import pytest

from hoptrace_dashboards.components.navigation import PAGES_WITHOUT_FILTER
from hoptrace_dashboards.router import PAGES, Site
from hoptrace_dashboards.state.url import Address, url
from support.customers import customer_runs
from support.pages import HOSTILE, find, render_page, text, texts, tiles
from support.stores import fill

PROD = "environment=prod"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    fill(store := tmp_path_factory.mktemp("customers") / "store", customer_runs())
    return Site(store)


def nav_filters(page):
    return {tuple(Address.parse(a.attributes["href"]).where) for a in find(page, "nav", "a")}


@pytest.mark.parametrize("name", PAGES)
def test_every_page_applies_the_filter_and_passes_it_on(site, name):
    where = [PROD, "plan=pro", "plan=free"]
    page = render_page(site, url(name, since="all", where=where))
    assert nav_filters(page) == {tuple(where)}
    assert texts(page, "h1") != ["This cannot be shown."]
    assert name == "postmortem" or "tester" not in texts(page, "view")[0]


def test_the_overview_adds_up_the_matching_runs(site):
    assert tiles(render_page(site, url("", since="all", where=PROD)))["Total cost"] == "$0.0140"


@pytest.mark.parametrize(
    ("parameters", "where", "heading"),
    [
        ({"user": "ann", "tag": "plan=pro"}, ("user=ann", "plan=pro"), "1 matching run"),
        ({"tag": "user=x"}, ("tag:user=x",), "1 matching run"),
        ({"tag": "beta"}, (), "1 matching run"),
        ({"status": "error", "where": "status=ok"}, ("status=ok",), "No run matches"),
    ],
)
def test_the_runs_pages_own_parameters_join_the_filter(site, parameters, where, heading):
    page = render_page(site, url("runs", since="all", **parameters))
    assert (nav_filters(page), texts(page, "h1")[0][: len(heading)]) == ({where}, heading)


@pytest.mark.parametrize("name", [name for name in PAGES if name not in PAGES_WITHOUT_FILTER])
def test_a_mistyped_filter_is_named_and_can_be_removed(site, name):
    page = render_page(site, url(name, since="all", where="environment=prd"))
    assert texts(page, "caveats") == ["No run has environment=prd; did you mean 'prod'?"]
    assert "$0" not in text(page)
    for term in (HOSTILE[0], HOSTILE[2], "prod"):
        [chip] = find(render_page(site, url(name, where=[PROD, term])), "filter-bar", "chip")
        assert Address.parse(chip.attributes["href"]).where == [PROD]
