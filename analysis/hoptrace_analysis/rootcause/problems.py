"""Assigns each of a run's findings to a problem: its own, or that of the finding that caused it."""

import hashlib
import re
from functools import lru_cache

from hoptrace_analysis.findings.answers import INVALID_TOOL_CALL
from hoptrace_analysis.findings.errors import ERROR
from hoptrace_analysis.findings.repeats import RETRY_STORM
from hoptrace_analysis.model import Finding, Problem, Run, Step

_PLURAL = re.compile(r"(<\*> [a-z]+?)s\b")
_ID_CHARS = 12


def problems_of(run: Run) -> list[Problem]:
    """The problem of each of `run.findings`, in order."""
    storms = {
        (s, f.signature): f for f in run.findings if f.kind is RETRY_STORM for s in f.evidence
    }
    requests: dict[Step, Finding] = {}
    for finding in run.findings:
        if finding.kind is INVALID_TOOL_CALL:
            requests |= dict.fromkeys((finding.cause, *finding.evidence), finding)
    own: dict[Finding, Problem] = {}
    for finding in run.findings:
        # An error is only how an invalid request, or one attempt of a storm, showed.
        behind = requests.get(finding.cause) or storms.get((finding.step, finding.signature))
        own[finding] = (behind if behind and finding.kind is ERROR else finding).problem
    merged = {finding.problem: problem for finding, problem in own.items()}
    return [merged.get(f.caused_by, f.caused_by) if f.caused_by else own[f] for f in run.findings]


@lru_cache(maxsize=2048)
def problem_id(problem: Problem) -> str:
    """A digest of the problem alone, so no other run can change it."""
    # "1 row" and "2 rows" have the same cause.
    parts = problem.kind, problem.agent, _PLURAL.sub(r"\1", problem.signature)
    return hashlib.sha256("\0".join(parts).encode(errors="replace")).hexdigest()[:_ID_CHARS]
