"""The attributes that hold content: prompts, answers, arguments and results.

This is the only such list. Retention uses it to remove content, and the analysis to find a step's
input and output. To withhold content, the shim lists the opposite in `_capture/known_labels.py`.
"""

from hoptrace._protocol import semconv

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
)
PAYLOAD_KEYS = {
    semconv.INPUT: (semconv.INPUT, *_INPUTS),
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
    "ai.prompt",
    "ai.response.text",
    "ai.response.object",
    "ai.response.toolCalls",
    "ai.toolCall.args",
    "ai.toolCall.result",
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
)
# These are content only under exactly this name: `hoptrace.input.size`, for one, is not.
_NAMES = frozenset(
    (
        semconv.INPUT,
        semconv.OUTPUT,
        semconv.INPUT + semconv.VIOLATION,
        semconv.OUTPUT + semconv.VIOLATION,
        semconv.SCORE_EXPLANATION,
        "body",
        "content",
        "input",
        "message",
        "response",
    )
)
# Text longer than this is treated as content, whatever its attribute is called.
_MAX_LABEL_CHARS = 256


def is_content(key: str, text: str) -> bool:
    return key.startswith(_PREFIXES) or key in _NAMES or len(text) > _MAX_LABEL_CHARS
