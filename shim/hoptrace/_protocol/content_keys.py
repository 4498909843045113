"""The attributes that hold content: prompts, answers, arguments and results.

This is the only such list. Retention uses it to remove content, and the analysis to find a step's
input and output. To withhold content, the shim lists the opposite in `_capture/known_labels.py`.
"""

import re

from hoptrace._protocol import semconv

_HAYSTACK_SPANS = (
    *("haystack.agent", "haystack.agent.step.llm", "haystack.agent.step.tool"),
    "haystack.component",
)
# Where emitters put a step's complete input or output, in order of preference.
_INPUTS = (
    "gen_ai.input.messages",
    "gen_ai.tool.call.arguments",
    "input.value",
    "traceloop.entity.input",
    "langfuse.observation.input",
    "gcp.vertex.agent.tool_call_args",
    "tool_arguments",
    "gen_ai.prompt",
    "mlflow.spanInputs",
    "ai.prompt.messages",
    "ai.toolCall.args",
    "ai.prompt",
    *(f"{span}.input" for span in _HAYSTACK_SPANS),
    "mastra.agent_run.input",
    "openclaw.content.input_messages",
    "openclaw.content.tool_input",
)
_OUTPUTS = (
    "gen_ai.output.messages",
    "gen_ai.tool.call.result",
    "output.value",
    "traceloop.entity.output",
    "langfuse.observation.output",
    "gcp.vertex.agent.tool_response",
    "tool_response",
    "final_result",
    "gen_ai.completion",
    "mlflow.spanOutputs",
    "ai.response.text",
    "ai.response.object",
    "ai.response.toolCalls",
    "ai.toolCall.result",
    *(f"{span}.output" for span in _HAYSTACK_SPANS),
    "mastra.agent_run.output",
    "openclaw.content.output_messages",
    "openclaw.content.tool_output",
    "response.model_output",
)
# Claude Code's inputs. They are not prefixes: `user_prompt_length`, for one, is not content.
_EXACT_INPUTS = ("user_prompt", "tool_input", "full_command")
PAYLOAD_KEYS = {
    semconv.INPUT: (semconv.INPUT, *_INPUTS, *_EXACT_INPUTS),
    semconv.OUTPUT: (semconv.OUTPUT, *_OUTPUTS),
}

# Any attribute whose name starts with one of these is content.
_PREFIXES = (
    *_INPUTS,
    *_OUTPUTS,
    "llm.input_messages",
    "llm.output_messages",
    "llm.prompt",
    "llm.invocation_parameters",
    "embedding.embeddings",
    "retrieval.documents",
    "gen_ai.input",
    "gen_ai.system_instructions",
    "gen_ai.task.input",
    "gen_ai.task.output",
    "gen_ai.tool.args",
    "gen_ai.memory.query",
    "gen_ai.memory.records",
    "gen_ai.retrieval.query",
    "gen_ai.retrieval.documents",
    "reranker.query",
    "reranker.input_documents",
    "reranker.output_documents",
    "haystack.pipeline.input_data",
    "haystack.pipeline.output_data",
    "mlflow.chunk",
    "all_messages_events",
    "tool.result",
    "tool_calls",
    "langfuse.trace.input",
    "langfuse.trace.output",
    "gcp.vertex.agent.llm_",
    "gcp.vertex.agent.tool_",
    "pydantic_ai.all_messages",
    "pydantic_ai.instructions",
    "crew_inputs",
    "exception.message",
    "exception.stacktrace",
    "system_prompt",
    "openclaw.content.",
)
# A store adds this to a span whose prompt it keeps apart. It quotes that prompt.
PROMPT_NOTE = "hoptrace.prompt_note"
# These are content only under exactly this name: `hoptrace.input.size`, for one, is not.
_NAMES = frozenset(
    (
        semconv.INPUT,
        semconv.OUTPUT,
        semconv.INPUT + semconv.VIOLATION,
        semconv.OUTPUT + semconv.VIOLATION,
        semconv.SCORE_EXPLANATION,
        PROMPT_NOTE,
        "body",
        "content",
        "input",
        "message",
        "output",
        "response",
        *_EXACT_INPUTS,
        # Claude Code's and Codex's other copies of prompts, arguments, results and errors.
        *("new_context", "system_reminders", "user_system_prompt", "response.thinking_output"),
        *("prompt", "arguments", "tool_parameters", "bash_command", "file_path"),
        *("diff", "error", "error.message"),
    )
)
# Mastra's input and output for each kind of span, LiteLLM's copies of a provider's fields, and
# OpenInference's reasons for a score.
_PATTERN = re.compile(
    r"mastra\.\w+\.(input|output)|llm\.\w+\.(messages|choices|content|system|input|output)"
    r"|(\w+\.)?(annotation|evaluation)s\.\d+\.\w+\.explanation"
)
# Text longer than this is treated as content, whatever its attribute is called.
_MAX_LABEL_CHARS = 256


def key_pattern() -> str:
    """A regular expression for the whole of any key that is content by its name."""
    prefixes = (f"{re.escape(prefix)}.*" for prefix in _PREFIXES)
    return "|".join((*prefixes, *map(re.escape, sorted(_NAMES)), _PATTERN.pattern))


def is_content(key: str, text: str) -> bool:
    if key in (semconv.RESPONSE_SUMMARY, semconv.QUOTED_RESPONSE):
        return False
    is_named = key.startswith(_PREFIXES) or key in _NAMES or _PATTERN.fullmatch(key)
    return bool(is_named) or len(text) > _MAX_LABEL_CHARS
