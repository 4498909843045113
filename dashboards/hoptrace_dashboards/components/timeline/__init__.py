"""A run's timeline, for both the Post-mortem page and the HTML export.

`swimlanes.draw_timeline` takes a `TimelineContext`, and assembles the timeline from `bars`,
`connections` and `critical_path`. `window` maps time to position, and `zoom` has the buttons.
"""
