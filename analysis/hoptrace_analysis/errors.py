"""Errors that are shown to users as they are, without a traceback."""


class HoptraceError(Exception):
    """An error whose message is one line: the cause, then the fix."""


class NoRunsError(HoptraceError):
    """The latest run was requested, but the store has no runs."""
