"""A post-mortem as one HTML file, which has no script and loads nothing."""

import re

from jinja2 import Environment, PackageLoader, StrictUndefined

from hoptrace_analysis.formatting import humanize
from hoptrace_collector import Postmortem
from hoptrace_dashboards.components.labels import finding_advice, verdict_tone
from hoptrace_dashboards.export.timeline import WIDTH, timeline
from hoptrace_dashboards.palette import Palette

_MAX_ROWS = 300
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def render(report: Postmortem, palette: Palette | None = None) -> str:
    environment = Environment(
        loader=PackageLoader(__package__ or "", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        {
            name: getattr(humanize, name)
            for name in ("money", "duration", "share", "count", "plural")
        }
    )
    page = environment.get_template("postmortem.html")
    drawn = timeline(report, palette or Palette(report.story["agent"]))
    html = page.render(
        r=report.to_dict(),
        tone=verdict_tone(report.verdict_kind),
        advice=finding_advice(report.findings["kind"][:_MAX_ROWS]),
        timeline=drawn,
        width=WIDTH,
        most=_MAX_ROWS,
    )
    # The page may well be printed to a terminal, or saved in any encoding.
    html = _CONTROL.sub(lambda match: ascii(match[0])[1:-1], html)
    return html.encode("ascii", "xmlcharrefreplace").decode()
