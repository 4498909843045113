"""Which parts of a span's attributes a search reads, as patterns for both RE2 and Python.

A search reads what people, models and tools said, and the user's own attributes. It skips what an
emitter or a provider adds to every call, since that would match every run.
"""

from hoptrace._protocol.content_keys import key_pattern
from hoptrace_analysis.content.prompts import PROMPT_KEY

# These are read whoever wrote them, unless they are labels.
CONTENT_KEY = f"{key_pattern()}|(?:{PROMPT_KEY.pattern}).*|(?:.*\\.)?(?:description|instructions)"
# An attribute of an emitter is read only if it is content, or is too long to be a label.
EMITTER_KEY = (
    r"(?:gen_ai|llm|ai|openinference|traceloop|langfuse|langsmith|mlflow|haystack|mastra|gcp|ag2"
    r"|agno|anthropic|openai|litellm|logfire|hoptrace|openclaw|codex|monocle_apptrace|entity|span"
    r"|agent|tool|graph|workflow|embedding|input|output|exception|error|event|session|scope|code"
    r"|messaging|server|network|rpc|mcp|telemetry|otel|thread|service|deployment|operation"
    r"|smolagents|sk|executor|edge_group|message|crew|task|recipient|sender)[._].*"
    r"|model|model_name|role|type|finish_type|.*_tokens|(?:end)?user\.id"
)
# Of an emitter's attributes, these are never read, even as part of a message.
LABEL_KEY = (
    r".*[._](?:role|type|kind|id|finish_reason)"
    r"|hoptrace\.(?:abridged|expired|prompt_note|.*response.*)|logfire\.json_schema"
    r"|.*\.(?:usage|cost)(?:_details)?|model_request_parameters"
)
METADATA_KEY = r"(?:.*\.)?metadata(?:\..*)?|hidden_params"

_QUOTE = r"""\\*["']"""
# Fields of messages, tool definitions and responses, with the values that the formats give them.
_FIELDS = {
    "role|author": "system|developer|user|human|assistant|ai|model|tool|function|tool-[a-z]+",
    "type|kind|object|part_kind|block_type|event_type": (
        r"system|human|user|assistant|ai|tool|function|constructor|not_implemented|message|text"
        r"|object|string|integer|number|boolean|array|null|request|response|thinking|reasoning"
        r"|(?:tool|function|input|output|chat|user|system|json)[._-][a-z._-]+|[A-Z]\w+Message\w*"
        r"|ChatGeneration\w*|LLMResult"
    ),
    r"\w*finish_?[rR]eason|stop_reason|tool_choice|service_tier|model_provider|_type": r"[\w-]+",
    r"\w*[iI]d|system_fingerprint": r"(?:chatcmpl|call|toolu|msg|resp|fc|fp|lc_run)[_-][\w-]+",
    "model|model_name|model_?[iI]d|model_?[vV]ersion": r"[a-z][a-z./:_]{2,}-[a-z./:_-]*\d[\w./:-]*",
}
_PAIRS = (
    rf"""(?:{_QUOTE}|\b)(?:{names})(?:{_QUOTE}: ?|=)(?:<[\w.]+: )?"""
    rf"""{_QUOTE}(?:{values}){_QUOTE}(?:, ?)?"""
    for names, values in _FIELDS.items()
)
_CLASS_PATH = rf"{_QUOTE}langchain\w*{_QUOTE}(?:, ?{_QUOTE}\w+{_QUOTE})+"
# Matches such a field with its value, in JSON that is nested to any depth or in a Python repr.
FORMAT_FIELD = "|".join((*_PAIRS, _CLASS_PATH))
