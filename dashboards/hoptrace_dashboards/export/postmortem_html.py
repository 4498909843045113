"""A post-mortem as one HTML file, which has no script and loads nothing."""

import re
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined

from hoptrace_analysis import gc_pause
from hoptrace_analysis.formatting import humanize
from hoptrace_analysis.reports import Query
from hoptrace_analysis.reports.run.call_log import call_log
from hoptrace_analysis.reports.run.load_run import run_of_span
from hoptrace_analysis.reports.summary.agent_details import agents_by_first_seen
from hoptrace_dashboards.components import verdict_text
from hoptrace_dashboards.components.labels import finding_advice, verdict_tone
from hoptrace_dashboards.components.speech import labelled_exchange
from hoptrace_dashboards.components.story import tell_turn
from hoptrace_dashboards.components.timeline.context import TimelineContext
from hoptrace_dashboards.components.timeline.swimlanes import draw_timeline
from hoptrace_dashboards.export.postmortem_sections import calls_section, scores_section
from hoptrace_dashboards.export.serialise import to_html
from hoptrace_dashboards.markup import el
from hoptrace_dashboards.palette import Palette
from hoptrace_dashboards.state.run_cache import RunDetails

_MAX_ROWS = 300
_SHARED_STYLESHEETS = ("theme.css", "timeline.css", "story.css", "chat.css")
_CONTROL_CHARACTER = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


@gc_pause.gc_paused()
def load_and_render(query: Query, run_id: str | None = None, from_span: str | None = None) -> str:
    """Render the run that `Client.postmortem` would report on, in the store's agent colours."""
    if run_id is None and from_span:
        run_id = run_of_span(query, from_span)
    run = RunDetails.load(query, run_id, from_span)
    return render(query, run, Palette(agents_by_first_seen(query)))


def render(query: Query, run: RunDetails, palette: Palette) -> str:
    """Render a run that is already loaded. The result is pure ASCII."""
    environment = Environment(
        loader=PackageLoader(__package__ or "", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        money=humanize.money,
        duration=humanize.duration,
        share=humanize.share,
        count=humanize.count,
        plural=humanize.plural,
        html=to_html,
    )
    report, static = run.report, files("hoptrace_dashboards") / "static"
    html = environment.get_template("postmortem.html").render(
        report=report.to_dict(),
        opening=el(".opening", labelled_exchange(run.exchange)),
        calls=calls_section(run, call_log(query, run.loaded.run)),
        scores=scores_section(query, run),
        tone=verdict_tone(report.verdict_parts.kind),
        headline=report.verdict_parts.headline,
        details=verdict_text.details(report),
        coverage=verdict_text.coverage(report),
        waste=verdict_text.waste(report, report.unpriced_calls),
        rests_on_finding=verdict_text.rests_on_finding(report),
        after_agent=verdict_text.after_agent,
        anchors=_suspect_anchors(run),
        tell_turn=lambda turn: to_html(tell_turn(turn)),
        advice=finding_advice(report.findings["kind"][:_MAX_ROWS]),
        timeline=to_html(draw_timeline(TimelineContext(run, palette))),
        shared_css="".join((static / name).read_text("utf-8") for name in _SHARED_STYLESHEETS),
        max_rows=_MAX_ROWS,
    )
    # The file may be printed to a terminal, or saved in any encoding.
    html = _CONTROL_CHARACTER.sub(lambda match: ascii(match[0])[1:-1], html)
    return html.encode("ascii", "xmlcharrefreplace").decode()


def _suspect_anchors(run: RunDetails) -> dict[str, str]:
    """The id of each suspect's row in the table of turns, if the file has that row."""
    listed = set(run.report.story["span_id"][:_MAX_ROWS])
    steps = filter(None, map(run.steps.get, run.report.suspects["span_id"]))
    return {
        step.span.span_id: f"turn-{start.span.span_id}"
        for step in steps
        if (start := step.turn.start_step) and start.span.span_id in listed
    }
