"""Findings about what a model said or asked for: signs of a wrong answer that raised nothing."""

from hoptrace_analysis.findings.answers.ignored_failure import IGNORED_FAILURE
from hoptrace_analysis.findings.answers.invalid_tool_call import INVALID_TOOL_CALL
from hoptrace_analysis.findings.answers.no_evidence import NO_EVIDENCE
from hoptrace_analysis.findings.answers.unsourced_claim import UNSOURCED_CLAIM

__all__ = ["IGNORED_FAILURE", "INVALID_TOOL_CALL", "NO_EVIDENCE", "UNSOURCED_CLAIM"]
