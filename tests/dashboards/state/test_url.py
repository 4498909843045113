"""Older spellings of URL parameters keep working."""

import orjson
import pytest

from hoptrace_collector import connect
from hoptrace_dashboards.state.url import Address
from support.pages import find, render_page, texts


@pytest.mark.parametrize(
    ("prefix", "alias"),
    [
        ("/runs?since=all&sort=", "dearest"),
        ("/agents?since=all&agent=writer&runs=", "dearest"),
        ("/postmortem?tab=", "money"),
    ],
)
def test_an_alias_gives_the_same_page_as_its_plain_value(demo, prefix, alias):
    def content(value):
        return find(render_page(demo, prefix + value), "view")[0]

    page = content(alias)
    assert texts(page, "table") == texts(content("cost"), "table") != texts(content(""), "table")
    assert f"={alias}" not in orjson.dumps(page).decode()


@pytest.mark.parametrize("order", ["cost", "dearest"])
def test_runs_are_sorted_by_cost(demo, order):
    most_expensive = connect(demo).runs().sort("cost_usd", descending=True)["run_id"][0]
    page = render_page(demo, f"/runs?since=all&sort={order}")
    assert texts(page, "tbody", "id")[0] == most_expensive[:8]


def test_the_overview_links_to_the_plain_value(demo):
    assert find(render_page(demo, "/"), "tile")[0].attributes["href"] == "/runs?sort=cost"


def test_an_alias_applies_only_to_its_own_parameter():
    assert Address.parse("/runs?text=dearest&agent=money").parameters == {
        "text": "dearest",
        "agent": "money",
    }
