"""Errors that are shown to users as they are, without a traceback."""

from hoptrace._errors import HoptraceError, did_you_mean

__all__ = ["HoptraceError", "NoRunsError", "did_you_mean"]


class NoRunsError(HoptraceError):
    """The latest run was requested, but the store has no runs."""

    other_traces = 0  # How many traces it has that are not runs.
