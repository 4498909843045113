"""The verdict's card: the headline, the ranked suspects, and what was and was not checked."""

from hoptrace_analysis.formatting.humanize import truncate
from hoptrace_dashboards.components import labels, verdict_text
from hoptrace_dashboards.components.folds import Folds, fold_key
from hoptrace_dashboards.components.layout import Row
from hoptrace_dashboards.components.payloads import one_line, quotation
from hoptrace_dashboards.markup import Content, Node, el, join_parts
from hoptrace_dashboards.state.page_context import PageContext
from hoptrace_dashboards.state.run_cache import RunDetails

_MAX_HOPS = 6
_MAX_READ_FIRST = 3


def verdict_card(context: PageContext, run: RunDetails) -> Node:
    report = run.report
    details = verdict_text.details(report)
    coverage: list[Content] = [
        [el("b", name, ": "), text] for name, text in verdict_text.coverage(report).items()
    ]
    return el(
        "section.card.verdict",
        el("h1", Folds(context.address).cut(report.verdict_parts.headline, 600)),
        el("p", details) if details else None,
        el("p.note.coverage", join_parts(coverage, " ")) if coverage else None,
        _suspects(context, run),
        _read_first(context, run),
        _symptom_note(context),
        kind=labels.verdict_tone(report.verdict_parts.kind),
    )


def _suspects(context: PageContext, run: RunDetails) -> Node | None:
    def item(row: Row, is_first: bool) -> Node:
        url = run.step_url(context.address, row["span_id"])
        reason = verdict_text.after_agent(row["agent"], row["reason"])
        return el(
            "li",
            el(
                "a.reason",
                labels.agent(context, row["agent"], False),
                truncate(reason, 240),
                href=url,
            ),
            " ",
            el("span.tag", f"{row['confidence']} confidence"),
            _evidence(context, run, row) if is_first else None,
        )

    items = [item(row, not rank) for rank, row in enumerate(run.report.suspects.to_dicts())]
    return el("div", el("h3", "Suspects"), el("ol.suspects", items)) if items else None


def _evidence(context: PageContext, run: RunDetails, first: Row) -> Content:
    """The first suspect's text, as a link to the step that carried it, and what it led to."""
    report = run.report
    carrier_id = next(iter(report.chain["span_id"]), None)
    url = run.step_url(context.address, carrier_id or first["span_id"])
    chain = _chain(context, run)
    is_finding = verdict_text.rests_on_finding(report)
    waste = verdict_text.waste(report, run.unpriced_waste) if is_finding else None
    return [
        quotation(first["excerpt"], url),
        el(".chain", chain, waste and el("span.note", waste)) if chain or waste else None,
    ]


def _chain(context: PageContext, run: RunDetails) -> Content:
    """The handoffs that carried the fault from the first suspect to the symptom."""
    hops = run.report.chain.to_dicts()
    if not hops:
        return None

    def link(hop: Row) -> Content:
        url = run.step_url(context.address, hop["span_id"])
        channel = el("a.hop", hop["channel"], href=url, tip=one_line(hop["payload"], 300) or None)
        return [channel, labels.agent(context, hop["receiver"], False)]

    links = [link(hop) for hop in hops]
    if len(links) > _MAX_HOPS:
        folds, key, middle = Folds(context.address), fold_key("chain"), links[2:-3]
        toggle = folds.toggle(key, f"{len(middle):,} more")
        links[2:-3] = [toggle, middle if folds.is_open(key) else None]
    return [labels.agent(context, hops[0]["sender"], False), links]


def _read_first(context: PageContext, run: RunDetails) -> Node | None:
    """The handoffs that led to the symptom. Several suspects already say what to read."""
    report = run.report
    if report.read_first.is_empty() or report.suspects.height > 1:
        return None

    def item(hop: Row) -> Node:
        route = labels.route(context, hop["sender"], hop["receiver"])
        payload = el("span.faint", one_line(hop["payload"], 90))
        url = run.step_url(context.address, hop["span_id"])
        return el("li", el("a", route, " ", payload, href=url))

    hops = report.read_first.head(_MAX_READ_FIRST).iter_rows(named=True)
    return el("ul.read-first", el("li.faint", "Read first:"), map(item, hops))


def _symptom_note(context: PageContext) -> Node | None:
    if not context.address.get("symptom"):
        return None
    undo = el("a.link", "Analyse the whole run", href=context.address.link_with(symptom=None))
    return el("p.note", "Traced back from the selected step. ", undo)
