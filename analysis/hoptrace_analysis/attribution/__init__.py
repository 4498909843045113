"""Attribution: finds each run's turns, calls and handoffs, and their cost and time.

Start at `pipeline.py`, which lists the stages in order.
"""
