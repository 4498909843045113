"""Alerts: `monitor` decides when a budget breaks or recovers, and `message` says so.

`state` keeps the breaches and the unsent messages across restarts, and `webhook` posts them.
"""
