"""The Streamlit app: it routes, mounts a page's tree in one component, and keeps it up to date."""

import time
from functools import partial
from importlib.resources import files

import orjson
import streamlit as st

from hoptrace_collector.client.query import locate
from hoptrace_dashboards.export import downloads
from hoptrace_dashboards.pages.postmortem.scoring import give_score
from hoptrace_dashboards.router import PAGES, Page, Site
from hoptrace_dashboards.state.url import Address

_STATIC = files("hoptrace_dashboards") / "static"
_STYLES = ("base", "tables", "charts", "run")
_WATCH_S = 2
# A page rests this many times as long as it took, so that an open tab cannot starve a collector.
_REST = 15
_STALE_S = 300  # "The last hour" moves on even if the store does not.


def application(store: str) -> st.App:
    site = Site(locate(store))
    icon = (_STATIC / "icon.svg").read_text("utf-8")
    script = (_STATIC / "page.js").read_text("utf-8")
    styles = "\n".join((_STATIC / f"{name}.css").read_text("utf-8") for name in _STYLES)

    def main() -> None:
        st.set_page_config("hoptrace", icon, "wide")
        pages = [
            st.Page(partial(_draw, site, name), title="hoptrace", url_path=name, default=not name)
            for name in PAGES
        ]
        began = time.monotonic()
        st.navigation(pages, position="hidden").run()
        # Mounted out here, it stays in place from one page to the next.
        page: Page = st.session_state.page
        shown = {
            "title": page.view.title,
            "tree": page.tree,
            "url": page.view.lasting_url,
            "said": st.session_state.pop("said", None),
        }
        component = st.components.v2.component("page", js=script, css=styles, isolate_styles=False)
        component(
            key="component",
            data={"json": orjson.dumps(shown).decode(), "at": began},
            on_score_change=partial(_score, site),
        )
        st.session_state.looked_at = time.monotonic()
        _watch(site, page, began, time.monotonic() - began)

    return st.App(main, routes=downloads.routes(site))


def _draw(site: Site, name: str) -> None:
    st.session_state.page = site.page(Address(name, st.query_params.to_dict()))


def _score(site: Site) -> None:
    if form := st.session_state.component.get("score"):
        st.session_state.said = give_score(site.target, form)


@st.fragment(run_every=_WATCH_S)
def _watch(site: Site, page: Page, began: float, took_s: float) -> None:
    site.background.start(page.awaited)
    now = time.monotonic()
    if now - st.session_state.looked_at < _WATCH_S / 2:
        return
    if not all(map(site.background.is_due, page.awaited)):
        st.rerun()
    if now - began > _REST * took_s:
        st.session_state.looked_at = now
        if site.extent() != page.store or now - began > _STALE_S:
            st.rerun()
