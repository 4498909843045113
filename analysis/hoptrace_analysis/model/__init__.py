"""The data model: dialects turn spans into steps, and attribution builds runs from steps."""

from hoptrace._pricing.usage import ModelRequest, Usage
from hoptrace_analysis.model.finding import Finding, FindingKind, Problem, Severity
from hoptrace_analysis.model.role import Channel, Coverage, Placement, Role, Source
from hoptrace_analysis.model.run import Caveat, Repair, Run, Segment, Trace
from hoptrace_analysis.model.step import (
    ENTRY,
    NO_AGENT,
    Answer,
    BudgetStop,
    Call,
    CostSum,
    Handoff,
    Link,
    MessageInfo,
    Result,
    StateAccess,
    Step,
    ToolRequest,
    Turn,
)

__all__ = [
    "ENTRY",
    "NO_AGENT",
    "Answer",
    "BudgetStop",
    "Call",
    "Caveat",
    "Channel",
    "CostSum",
    "Coverage",
    "Finding",
    "FindingKind",
    "Handoff",
    "Link",
    "MessageInfo",
    "ModelRequest",
    "Placement",
    "Problem",
    "Repair",
    "Result",
    "Role",
    "Run",
    "Segment",
    "Severity",
    "Source",
    "StateAccess",
    "Step",
    "ToolRequest",
    "Trace",
    "Turn",
    "Usage",
]
