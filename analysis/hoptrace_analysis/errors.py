"""The error that users are meant to see."""


class HoptraceError(Exception):
    """Its text is one line: the cause, then the remedy."""


class NoRunsError(HoptraceError):
    """The latest run was asked for, and there is none."""
