"""Agents' colours."""

from hoptrace_dashboards.router import Site
from support.literal import Trace
from support.pages import HOSTILE, find, hostile_run, render_page, text
from support.stores import fill


def test_a_new_agent_does_not_change_existing_colours(store):
    def colours():
        return {
            text(a): a.attributes["style"]
            for a in find(render_page(site, "/agents"), "td", "agent")
        }

    fill(store, hostile_run().spans)
    site, newcomer = Site(store), Trace()
    before = colours()
    newcomer.chat(99, 100, newcomer.agent("a newcomer", 99, 100), (10**6, 0))
    fill(store, newcomer.spans)
    assert colours().items() > before.items()
    assert len({colours()[name] for name in (*HOSTILE, "a newcomer")}) == len(HOSTILE) + 1
