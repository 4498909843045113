"""A post-mortem as one HTML file, which has no script and loads nothing."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from hoptrace_analysis import figures
from hoptrace_collector import Postmortem
from hoptrace_dashboards.timeline import WIDTH, timeline

_MAX_ROWS = 300


def render(report: Postmortem) -> str:
    environment = Environment(
        loader=PackageLoader(__package__ or "", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        {name: getattr(figures, name) for name in ("money", "duration", "share", "count", "plural")}
    )
    page = environment.get_template("postmortem.html")
    return page.render(r=report.to_dict(), timeline=timeline(report), width=WIDTH, most=_MAX_ROWS)
