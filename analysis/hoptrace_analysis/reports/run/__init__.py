"""Reports on a single run, which need its spans as well as its facts.

`load_run` loads the run. The reports are `postmortem` (which includes `turn_history`), `inspection`
(one step), `state_history`, `difference` (two runs) and `lanes` (the timeline's layout).
"""
