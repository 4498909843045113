"""The simulated team of agents behind `hoptrace demo`.

`newsroom` is the team, written as a user would write it, and `model` stands in for a model's API.
`history` generates weeks of earlier runs, each from `simulated_run`, which writes spans with
`recorder`.
"""
