"""Amazon Bedrock's client in `botocore`: spending caps, and the summary of each response."""

import gc
import importlib
import inspect
import io
import json
import weakref
from typing import Any

import wrapt
from opentelemetry import trace

from hoptrace._capture.scrub import scrub_value
from hoptrace._guard import Guard, safe_str
from hoptrace._integrations.exchange import Exchange
from hoptrace._tracing import open_runs

_GUARD = Guard("read a response from Bedrock")
_SERVICE = "bedrock-runtime"
_SYSTEM_PROMPT = "gen_ai.system_instructions"
_OPERATIONS = ("Converse", "ConverseStream", "InvokeModel", "InvokeModelWithResponseStream")
# Bedrock's own counts for a model that reports none: each one's name in a stream, and its header.
_METRICS = {
    "inputTokens": ("inputTokenCount", "input"),
    "outputTokens": ("outputTokenCount", "output"),
    "cacheReadInputTokens": ("cacheReadInputTokenCount", "cache-read-input"),
    "cacheWriteInputTokens": ("cacheWriteInputTokenCount", "cache-write-input"),
}


def patch() -> None:
    wrapt.wrap_function_wrapper("botocore.client", "BaseClient._make_api_call", _call)


def instrument_existing_clients(instrumentor: Any) -> None:
    """The instrumentor covers only new clients, but a program often makes its client on import."""
    botocore, module = map(importlib.import_module, ("botocore", type(instrumentor).__module__))
    for client in gc.get_objects():
        kind = type(client)
        is_client = kind.__name__ == "BedrockRuntime" and kind.__module__ == "botocore.client"
        if is_client and "invoke_model" not in vars(client):
            arguments = inspect.signature(lambda service_name: None).bind(_SERVICE)
            is_async = inspect.iscoroutinefunction(client._make_api_call)
            tracer, version = instrumentor._tracer, botocore.__version__
            module._instrument_client(client, arguments, tracer, version, is_async)


def _call(wrapped: Any, client: Any, args: Any, kwargs: Any) -> Any:
    if len(args) != 2 or args[0] not in _OPERATIONS:
        return wrapped(*args, **kwargs)
    exchange = None
    with _GUARD:
        model = str(args[1].get("modelId"))
        exchange = Exchange(f"{client.meta.endpoint_url}/model/", model, None)
        _record_system_prompt(args[1].get("system"))
    try:
        open_runs.check_budget()
        response = wrapped(*args, **kwargs)
    except Exception as error:
        _end_failed_stream(error)
        raise
    if exchange and exchange.is_wanted:
        exchange.begin()
        if args[0].endswith("Stream"):
            with _GUARD:
                _follow_stream(exchange, response.get("stream") or response["body"])
        else:
            _read_response(exchange, response)
    return response


def _record_system_prompt(blocks: Any) -> None:
    """The instrumentor leaves Converse's system prompt out of `input.value`."""
    span = trace.get_current_span()
    if not blocks or not getattr(span, "name", "").startswith("bedrock.converse"):
        return
    text = "\n".join(block["text"] for block in blocks if "text" in block)
    # The instrumentor's own settings, such as OPENINFERENCE_HIDE_INPUTS, may hide the input.
    is_shown = str(getattr(span, "attributes", {}).get("input.value")).startswith("[")
    if is_shown and (scrubbed := scrub_value(_SYSTEM_PROMPT, text)):
        span.set_attribute(_SYSTEM_PROMPT, scrubbed)


def _end_failed_stream(error: Exception) -> None:
    """The instrumentor never ends the span of a `converse_stream` that raises."""
    span = trace.get_current_span()
    if getattr(span, "name", None) == "bedrock.converse_stream" and span.is_recording():
        span.record_exception(error)
        span.set_status(trace.StatusCode.ERROR, f"{type(error).__name__}: {safe_str(error)}")
        span.end()


def _read_response(exchange: Exchange, response: dict[str, Any]) -> None:
    if body := response.get("body"):
        data = body.read()  # The instrumentor would read it all too. An error is the program's.
        response["body"] = type(body)(io.BytesIO(data), len(data))
        with _GUARD:
            document = json.loads(data) if data.startswith(b"{") else {}
            headers = response["ResponseMetadata"]["HTTPHeaders"]
            metrics = {
                name: int(headers[key])
                for name, header in _METRICS.values()
                if (key := f"x-amzn-bedrock-{header}-token-count") in headers
            }
            exchange.add(document if "usage" in document else _as_response(metrics))
    else:
        exchange.add(response)
    exchange.finish()


def _follow_stream(exchange: Exchange, stream: Any) -> None:
    parse, stream_ref = type(stream)._parse_event, weakref.ref(stream)

    def parse_event(raw: Any) -> Any:
        event = parse(stream_ref(), raw)
        with _GUARD:
            document = json.loads(event["chunk"]["bytes"]) if "chunk" in event else event
            metrics = document.get("amazon-bedrock-invocationMetrics")
            is_needed = metrics and not exchange.has_usage and "usage" not in document
            exchange.add(_as_response(metrics) if is_needed else document)
            if metrics or "metadata" in event:
                exchange.finish()
        return event

    stream._parse_event = parse_event
    weakref.finalize(stream, exchange.finish)


def _as_response(metrics: dict[str, Any]) -> dict[str, Any]:
    return {"usage": {field: metrics.get(name) for field, (name, _) in _METRICS.items()}}
