"""Scripted teams with planted faults, traced by the real shim. `faults.py` runs them."""
