"""The post-mortem as one HTML file."""

import re

from hoptrace_collector import connect
from hoptrace_dashboards.export.postmortem_html import render
from support.pages import LONG_NAME


def test_partial_costs_are_marked_and_long_names_are_complete(partly_priced):
    html = render(connect(partly_priced).postmortem())
    assert f"<title>{LONG_NAME}: 3.00 s, $0.00200+" in html
    assert "$0.00200+" in html[html.index("<h2>Story") : html.index("<h2>Money")]
    assert LONG_NAME in " ".join(re.findall("<tspan[^>]*>([^<]*)", html))
