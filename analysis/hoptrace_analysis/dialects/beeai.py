"""BeeAI, as traced by OpenInference. Each event of an agent is a numbered span of kind AGENT."""

import re
from collections.abc import Collection

from hoptrace_analysis.model import Role, Step
from hoptrace_analysis.model.span import Span

_EVENT = re.compile(r"agent\.[\w.]+-\d+")


def applies_to(scope: str, keys: Collection[str]) -> bool:
    return scope == "openinference.instrumentation.beeai"


def read(span: Span, step: Step) -> None:
    if step.role is Role.AGENT and _EVENT.fullmatch(span.name):
        step.role, step.agent = Role.OTHER, None
