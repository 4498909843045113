"""The commands, each in a module of its own name. They are thin wrappers around the library.

`summary/` has the commands that aggregate many runs, `run/` those that examine a single run, and
`store/` those that add, remove or move data. `options` and `report_scope` are shared helpers. A
command imports what it needs when it runs, so that `--help` stays fast.
"""
