"""A run's timeline, for both the Post-mortem page and the HTML export.

`swimlanes` draws it, with handoff arrows from `connections` and the top strip from `critical_path`.
`window` maps time to position.
"""
