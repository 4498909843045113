"""`llm`: records a model call manually."""

from collections.abc import Iterator
from contextlib import contextmanager

from opentelemetry import trace

from hoptrace._capture import responses
from hoptrace._capture.prompts import capture_prompt
from hoptrace._capture.serialize import capture, encodable
from hoptrace._guard import Guard, warn_once
from hoptrace._protocol import semconv
from hoptrace._tracing import open_runs, spans, turns

_GUARD = Guard("record a model call")


class ModelCall:
    """The call that `llm` yields. If its usage is never recorded, it is unpriced, not free."""

    def __init__(self, span: trace.Span) -> None:
        self._span = span
        self._has_summary = False

    def usage(
        self,
        input_tokens: int | None = None,
        output_tokens: int | None = None,
        cache_read_tokens: int | None = None,
        cache_write_tokens: int | None = None,
        reasoning_tokens: int | None = None,
    ) -> None:
        """Record token counts. Input includes cache reads and writes; output includes reasoning."""
        counts = {
            semconv.INPUT_TOKENS: input_tokens,
            semconv.OUTPUT_TOKENS: output_tokens,
            semconv.CACHE_READ_TOKENS: cache_read_tokens,
            semconv.CACHE_WRITE_TOKENS: cache_write_tokens,
            semconv.REASONING_TOKENS: reasoning_tokens,
        }
        for name, count in counts.items():
            if count is not None:
                with _GUARD:
                    if count < 0 or count != int(count):
                        raise ValueError(f"{count!r} is not a number of tokens")
                    self._span.set_attribute(name, int(count))
                    if self._has_summary:  # These counts now overrule the response's.
                        self._span.set_attribute(semconv.RESPONSE_SUMMARY, "{}")

    def record(self, response: object) -> None:
        """Record the usage, model and output of a response, which is an object or a dict.

        It understands the responses of OpenAI, Anthropic, Gemini, Bedrock, Cohere, Ollama and
        LangChain, and any other whose usage has the usual words in its names.
        """
        with _GUARD:
            attributes = responses.read_attributes(response)
            self._has_summary |= semconv.RESPONSE_SUMMARY in attributes
            if semconv.RESPONSE_SUMMARY not in attributes:
                type_name = type(response).__name__
                warn_once("record", f"found no usage in a {type_name}; pass it to call.usage(...)")
            if (output := responses.read_output(response)) is not None:
                attributes |= capture(semconv.OUTPUT, output)
            self._span.set_attributes(attributes)


@contextmanager
def llm(model: str, *, provider: str | None = None, prompt: object = None) -> Iterator[ModelCall]:
    """Trace one request to a model, for clients that no instrumentor covers.

    If the run has reached its `max_cost_usd`, this raises `BudgetExceeded` before the block runs.

    Args:
        model: The model's name, as its provider knows it.
        provider: Who bills the call, such as `groq`; by default the model's maker.
        prompt: What was sent, to show in post-mortems.
    """
    open_runs.check_budget()
    span: trace.Span = trace.INVALID_SPAN
    with _GUARD:
        attributes = {semconv.OPERATION: "chat", semconv.REQUEST_MODEL: encodable(str(model))}
        if provider:
            attributes[semconv.PROVIDER] = str(provider)
        if prompt is not None:
            attributes |= capture_prompt(prompt)
        span = spans.start(
            f"chat {model}", attributes | turns.owner_attributes(), kind=trace.SpanKind.CLIENT
        )
    with spans.use(span):
        yield ModelCall(span)
