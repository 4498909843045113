"""Spans imported from a program's transcripts, whose own traces may report the same work."""

from collections.abc import Collection

from hoptrace_analysis.model import Role, Source, Step
from hoptrace_analysis.model.attributes import text
from hoptrace_analysis.model.span import Span

_SCOPES = ("hoptrace.import.claude_code", "hoptrace.import.codex", "hoptrace.import.openclaw")


def applies_to(scope: str, keys: Collection[str]) -> bool:
    return scope in _SCOPES


def read(span: Span, step: Step) -> None:
    if step.role is Role.MODEL:
        step.source = Source.TRANSCRIPT
    elif step.role is Role.AGENT:
        step.source = Source.TRANSCRIPT
        step.agent_id = text(span.attributes, "gen_ai.agent.id", "codex.thread.id")
        step.turn_id = text(span.attributes, "codex.turn.id")
