"""Exceptions that frameworks raise to steer a program. They are not errors.

The shim matches the classes of live exceptions, and the analysis the names that spans record.
"""

# Why a span ended early. These are the values of `semconv.STOP_REASON`.
SIGNAL = "signal"  # The run goes on elsewhere.
PAUSE = "pause"  # The run waits to be resumed.
BUDGET = "budget"  # The run has reached its spending cap.

# By top-level package and class name. A subclass counts as its nearest listed base.
EXCEPTIONS = {
    ("agno", "RetryAgentRun"): SIGNAL,
    ("agno", "StopAgentRun"): SIGNAL,
    ("celery", "Ignore"): SIGNAL,
    ("celery", "Retry"): SIGNAL,
    ("haystack", "BreakpointException"): PAUSE,
    ("hoptrace", "BudgetExceeded"): BUDGET,
    ("langgraph", "GraphBubbleUp"): SIGNAL,
    ("langgraph", "GraphDrained"): PAUSE,
    ("langgraph", "GraphInterrupt"): PAUSE,
    ("langgraph", "NodeInterrupt"): PAUSE,
    ("langgraph", "ParentCommand"): SIGNAL,
    ("pydantic_ai", "ApprovalRequired"): PAUSE,
    ("pydantic_ai", "CallDeferred"): PAUSE,
    ("pydantic_ai", "ModelRetry"): SIGNAL,
    ("pydantic_ai", "RetryModelRequest"): SIGNAL,
    ("pydantic_ai", "SkipModelRequest"): SIGNAL,
    ("pydantic_ai", "SkipToolExecution"): SIGNAL,
    ("pydantic_ai", "SkipToolValidation"): SIGNAL,
    ("strands", "InterruptException"): PAUSE,
    ("workflows", "WaitingForEvent"): PAUSE,  # LlamaIndex.
}
# Some spans record a class without its module. Only these packages' names are distinctive enough.
_BY_NAME = {
    name: reason
    for (package, name), reason in EXCEPTIONS.items()
    if package in ("hoptrace", "langgraph")
}


def reason_for_name(type_name: str) -> str | None:
    """Return the stop reason for an exception's dotted or bare name, or None if it is an error."""
    module, _, name = type_name.rpartition(".")
    return EXCEPTIONS.get((module.partition(".")[0], name)) if module else _BY_NAME.get(name)
