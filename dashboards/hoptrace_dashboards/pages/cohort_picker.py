"""The Compare page's controls, which choose two versions or two periods."""

from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.reports.compare.cohorts import versions
from hoptrace_analysis.reports.compare.comparison import Comparison
from hoptrace_analysis.reports.scope import Scope, parse_time_ns
from hoptrace_dashboards.components.controls import form, select, switch
from hoptrace_dashboards.components.time_picker import range_fields, range_note
from hoptrace_dashboards.markup import Content, Node, el
from hoptrace_dashboards.state.page_context import PageContext
from hoptrace_dashboards.state.time_range import FORM_FIELDS

_PERIODS = {"Day on day": "24h..", "Week on week": "7d..", "Month on month": "30d.."}
_COHORT_PARAMETERS = ("before", "after")
_MAX_OPTIONS = 100


def cohort_picker(
    context: PageContext, comparison: Comparison | None, note: str = "", tools: Content = None
) -> Node:
    address = context.address
    requested = [cohort for cohort in map(address.get, _COHORT_PARAMETERS) if cohort]
    # A single cohort is the "after" one, whichever parameter names it.
    before, after = ["", "", *requested][-2:]
    is_by_version = not comparison.cohorts.periods if comparison else ".." not in after
    # Without `by`, a URL that names no cohorts compares the time range that it has.
    of_versions = context.with_params(by="versions")
    version_picker = _version_picker(of_versions, comparison) if is_by_version else None
    urls = {"Versions": address.link_to("compare", by="versions")}
    urls |= {text: address.link_to("compare", after=cohort) for text, cohort in _PERIODS.items()}
    matching_presets = (text for text, cohort in _PERIODS.items() if [cohort] == requested)
    mode = "Versions" if version_picker else next(matching_presets, None)
    periods = _period_picker(context, before, after, mode is None and ".." in after)
    controls = el(".actions", switch(urls, mode, "What to compare"), periods, version_picker)
    return el(".cohort-picker", controls, el(".actions", el("span.note", note), tools))


def _version_picker(context: PageContext, comparison: Comparison | None) -> Node | None:
    address = context.address
    all_versions = versions(context.query, Scope("true", {}).filtered(context.filter))
    if all_versions.is_empty():
        return None
    with_several_versions = all_versions.filter(all_versions["agent"].is_duplicated())
    owners = {
        name or "": name or "The whole run"
        for name in with_several_versions["agent"][:_MAX_OPTIONS]
    }
    agent = address.get("agent") or min(owners, default="")
    agent_versions = all_versions.filter(all_versions["agent"].fill_null("") == agent)
    options = {
        name: f"{name} ({runs:,} runs)"
        for name, runs in agent_versions.head(_MAX_OPTIONS).select("version", "runs").rows()
    }

    def version_select(name: str) -> Node:
        selected = comparison.cohorts.pinned[name] if comparison else address.get(name)
        return select(name, options if selected else {"": "Choose"} | options, selected)

    agent_form = form(
        address, ("agent", *_COHORT_PARAMETERS, "split"), select("agent", owners, agent), live=True
    )
    versions_form = form(
        address,
        _COHORT_PARAMETERS,
        version_select("before"),
        el("span.faint", "→"),
        version_select("after"),
        live=True,
    )
    return el(".actions.versions", agent_form if len(owners) > 1 else None, versions_form)


def _period_ends(cohort: str) -> list[int | None]:
    """Parse `since..until`. An open end is None, and both are None if the text is not a period."""
    since, dots, until = cohort.partition("..")
    try:
        return [parse_time_ns(end) if dots and end else None for end in (since, until)]
    except HoptraceError:
        return [None, None]


def _period_picker(context: PageContext, before: str, after: str, is_selected: bool) -> Node:
    """A form for two periods. The router turns its fields into `before` and `after`."""
    zone = context.time.zone

    def fields(name: str, cohort: str) -> Content:
        since_ns, until_ns = _period_ends(cohort)
        names = [f"{name}_{field}" for field in FORM_FIELDS]
        return range_fields(names, since_ns, until_ns, zone, name.title())

    period_form = form(
        context.address,
        ("agent", *_COHORT_PARAMETERS),
        map(fields, _COHORT_PARAMETERS, (before, after)),
        range_note(zone),
        el("button.primary", "Compare"),
    )
    summary = el("summary.button", "Other periods", kind="selected" if is_selected else None)
    return el("details.menu.left", summary, el(".popover.dates", period_form))
