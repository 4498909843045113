"""The Streamlit app: it routes URLs, mounts a page's tree in one component, and refreshes it."""

import time
from functools import partial
from importlib.resources import files
from urllib.parse import urlencode

import orjson
import streamlit as st

from hoptrace_collector.client.query import resolve_target
from hoptrace_dashboards.export import downloads
from hoptrace_dashboards.router import PAGES, Page, Site
from hoptrace_dashboards.server import score_routes
from hoptrace_dashboards.state.url import Address

_STATIC = files("hoptrace_dashboards") / "static"
_STYLESHEETS = (
    "theme",
    "base",
    "connection",
    "tables",
    "problems",
    "run_list",
    "charts",
    "timeline",
    "story",
    "run",
    "chat",
)
_SCRIPTS = ("page", "selection", "scores", "connection", "forms", "steps")
_POLL_INTERVAL_S = 2
# A page waits this many times its render time before it refreshes, so that an open tab cannot
# starve a collector.
_COOLDOWN_FACTOR = 15
_MAX_AGE_S = 300  # "The last hour" changes with time, even if the store does not.


def create_app(store: str, has_sign_in: bool) -> st.App:
    site = Site(resolve_target(store), has_sign_in)
    icon = (_STATIC / "icon.svg").read_text("utf-8")
    script = "\n".join((_STATIC / f"{name}.js").read_text("utf-8") for name in _SCRIPTS)
    styles = "\n".join((_STATIC / f"{name}.css").read_text("utf-8") for name in _STYLESHEETS)

    def main() -> None:
        st.set_page_config("hoptrace", icon, "wide")
        pages = [
            st.Page(
                partial(_render_page, site, name), title="hoptrace", url_path=name, default=not name
            )
            for name in PAGES
        ]
        started_at = time.monotonic()
        st.navigation(pages, position="hidden").run()
        # The component is mounted outside the pages, so that it stays in place during navigation.
        page: Page = st.session_state.page
        page_data = {
            "title": page.view.title,
            "tree": page.tree,
            "requested": st.session_state.requested,
            "url": page.view.permalink,
        }
        component = st.components.v2.component("page", js=script, css=styles, isolate_styles=False)
        component(
            key="component",
            data={"json": orjson.dumps(page_data).decode(), "at": started_at},
        )
        st.session_state.checked_at = time.monotonic()
        _refresh_if_stale(site, page, started_at, time.monotonic() - started_at)

    return st.App(main, routes=downloads.routes(site) + score_routes.routes(site.target))


def _render_page(site: Site, name: str) -> None:
    pairs = [(key, value) for key in st.query_params for value in st.query_params.get_all(key)]
    st.session_state.requested = f"/{name}?{urlencode(pairs, errors='replace')}"
    st.session_state.page = site.page(Address.from_pairs(name, pairs))


@st.fragment(run_every=_POLL_INTERVAL_S)
def _refresh_if_stale(site: Site, page: Page, started_at: float, took_s: float) -> None:
    """Rerun the page if a background report has finished, or if the page is out of date."""
    site.background.start_next(page.pending_jobs)
    now = time.monotonic()
    if now - st.session_state.checked_at < _POLL_INTERVAL_S / 2:
        return
    if not all(map(site.background.is_due, page.pending_jobs)):
        st.rerun()
    if now - started_at > _COOLDOWN_FACTOR * took_s:
        st.session_state.checked_at = now
        if site.current_stats() != page.store or now - started_at > _MAX_AGE_S:
            st.rerun()
