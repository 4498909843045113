"""Scripted agent teams with planted faults, traced by the real shim. `../faults.py` runs them.

In each run, agents pass along a note that contains a sales figure. A fault in one agent, the
culprit, loses the figure, and the last agent then fails or gets a low score.

- `plans` draws the ground truth for each run, and `play` executes one plan.
- `teams` defines how the agents are connected, and `notes` what they pass to each other.
- `faults` has the faults, and `noise` has harmless events that look like faults.
- `results` scores the post-mortems against the plans.
"""
