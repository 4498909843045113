"""The buttons that zoom and pan a timeline."""

from hoptrace_dashboards.components.timeline.context import TimelineContext
from hoptrace_dashboards.markup import Node, el


def zoom_controls(context: TimelineContext) -> Node:
    """Zooming in centres on the selected step, if that starts within the window."""
    window, selected = context.window, context.selected
    start, end, length = window.start, window.end, window.length
    centre = start + length / 2
    if selected and window.overlaps(selected.start, selected.start):
        centre = (selected.start + min(selected.end, end)) / 2
    buttons = (
        ("\u2039", "Earlier", start - length / 2, end - length / 2),
        ("\u203a", "Later", start + length / 2, end + length / 2),
        ("\u2212", "Zoom out", start - length, end + length),
        ("+", "Zoom in, or drag across the timeline", centre - length / 6, centre + length / 6),
        ("All", "The whole run", window.run.start, window.run.end),
    )
    links = (
        el(
            "a",
            text,
            href=context.zoom_url(*ends) if text == "+" or not window.covers_run else None,
            aria_label=label,
            tip=label,
        )
        for text, label, *ends in buttons
    )
    return el(".switch.steppers", links)
