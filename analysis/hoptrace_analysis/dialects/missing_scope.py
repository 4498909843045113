"""Recognises an emitter by its span's name. Phoenix and the console exporter drop the scope."""

import re

from hoptrace._protocol import semconv
from hoptrace_analysis.model.span import Span

_OPENINFERENCE_NAMES = {
    "openinference.instrumentation.dspy": re.compile(r"\w+\.a?forward|LM\.(acall|__call__)"),
    "openinference.instrumentation.llama_index": re.compile(
        r"\w*(Agent|Workflow)\.(setup_agent|run_agent_step|parse_agent_output|call_tool"
        r"|aggregate_tool_results)|(AgentWorkflow|(Function|ReAct|CodeAct)Agent)\.run"
        r"|FunctionTool\.a?call|\w+\.(_prepare_chat_with_tools|a?(stream_)?chat)"
    ),
}


def guess(span: Span) -> str:
    """Return a scope that a dialect needs, or "" if the name is not one of its emitter's."""
    if span.name in ("litellm_request", "raw_gen_ai_request"):
        return "litellm"
    if semconv.OPENINFERENCE_KIND in span.attributes:
        for scope, names in _OPENINFERENCE_NAMES.items():
            if names.fullmatch(span.name):
                return scope
    return ""
