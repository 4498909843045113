"""DSPy, as traced by OpenInference. Its agents are the application's own modules."""

import re
from collections.abc import Collection

from hoptrace_analysis.model import Role, Step
from hoptrace_analysis.model.span import Span

_MODULE = re.compile(r"(\w+)\.a?forward")
_BUILT_IN_MODULES = frozenset(
    str.split(
        "Predict ChainOfThought ChainOfThoughtWithHint ReAct ReActV2 ProgramOfThought CodeAct "
        "RLM MultiChainComparison BestOfN Refine Parallel Retrieve Avatar Module"
    )
)


def applies_to(scope: str, keys: Collection[str]) -> bool:
    return scope == "openinference.instrumentation.dspy"


def read(span: Span, step: Step) -> None:
    step.has_cache = step.role is Role.MODEL
    if step.role is Role.TOOL:
        step.label = re.sub(r"\.(__call__|acall)$", "", step.label or "")
    elif (module := _MODULE.fullmatch(span.name)) and module[1] not in _BUILT_IN_MODULES:
        # A module that calls no model, such as a pipeline of other modules, is not an agent.
        step.role, step.fallback_role, step.agent = Role.AGENT, Role.OTHER, module[1]
