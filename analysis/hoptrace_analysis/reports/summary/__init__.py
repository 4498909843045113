"""Reports that aggregate many runs.

`cost`, `doctor`, `messages`, `scores` and `whatif` serve the commands of the same names.
`overview`, `search`, `agent_details` and `handoff_details` hold the dashboards' queries.
"""
