"""Compares two cohorts of runs, such as two versions or two periods.

`comparison` and `trends` are the reports. `cohorts` selects the runs, `samples` measures them, and
`changes` tests each metric with `confidence_intervals`. `cost_split` explains a change in cost from
the `streams` of each agent's calls. `change_text` and `bill_text` put the results into words.
"""
