"""The data model: dialects turn spans into steps, and attribution builds runs from steps."""

from hoptrace._pricing.usage import ModelRequest, Usage
from hoptrace_analysis.model.finding import Finding, FindingKind, Severity
from hoptrace_analysis.model.role import Channel, Role
from hoptrace_analysis.model.run import Repair, Run, Segment, Trace
from hoptrace_analysis.model.step import (
    ENTRY,
    NO_AGENT,
    BudgetStop,
    Call,
    CostSum,
    Handoff,
    Link,
    MessageInfo,
    StateAccess,
    Step,
    Turn,
)

__all__ = [
    "ENTRY",
    "NO_AGENT",
    "BudgetStop",
    "Call",
    "Channel",
    "CostSum",
    "Finding",
    "FindingKind",
    "Handoff",
    "Link",
    "MessageInfo",
    "ModelRequest",
    "Repair",
    "Role",
    "Run",
    "Segment",
    "Severity",
    "StateAccess",
    "Step",
    "Trace",
    "Turn",
    "Usage",
]
