"""Runs before each request of the `openai`, `anthropic` and Google clients, to enforce caps."""

import importlib
import inspect
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import wrapt
from opentelemetry import context

from hoptrace._guard import Guard
from hoptrace._integrations.exchange import SUPPRESSED_BY_HOPTRACE
from hoptrace._tracing import open_runs

_GUARD = Guard("look at a model request")
# For each client: the classes whose `request` sends everything, and the paths that run a model.
_CLIENTS = {
    "openai": (
        ("openai", "OpenAI", "AsyncOpenAI"),
        r"/(completions|responses(/compact)?|embeddings|decisions|batches|images/\w+|videos"
        r"|audio/(speech|transcriptions|translations)|threads/([^/]+/)?runs)",
    ),
    "anthropic": (
        ("anthropic._base_client", "SyncAPIClient", "AsyncAPIClient"),
        r"/v1/(messages(/batches)?|complete)",
    ),
}
_GOOGLE_PATH = re.compile(r":((stream)?[gG]enerateContent|(batchE|e)mbedContents?|predict)")


def patch(client: str) -> None:
    (module_name, sync_class, async_class), paths = _CLIENTS[client]
    model_path = re.compile(rf"{paths}(\?|\Z)")

    def request(wrapped: Any, _: object, args: Any, kwargs: Any) -> Any:
        with _around_request(model_path, args, kwargs):
            return wrapped(*args, **kwargs)

    async def async_request(wrapped: Any, _: object, args: Any, kwargs: Any) -> Any:
        with _around_request(model_path, args, kwargs):
            return await wrapped(*args, **kwargs)

    module = importlib.import_module(module_name)
    wrapt.wrap_function_wrapper(module, f"{sync_class}.request", request)
    wrapt.wrap_function_wrapper(module, f"{async_class}.request", async_request)


@contextmanager
def _around_request(
    model_path: re.Pattern[str], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Iterator[None]:
    runs_model, wants_span = False, True
    with _GUARD:
        named = dict(zip(("cast_to", "options"), args, strict=False)) | kwargs
        options, cast_to = named["options"], named["cast_to"]
        runs_model = options.method.lower() == "post" and bool(model_path.search(options.url))
        is_raw = (options.headers or {}).get("X-Stainless-Raw-Response") == "stream"
        # OpenInference makes a model call of any request, and reads the whole of a download.
        wants_span = runs_model and not (is_raw and _is_binary(cast_to) and not named.get("stream"))
    if runs_model:
        open_runs.check_budget()
    if wants_span or context.get_value(context._SUPPRESS_INSTRUMENTATION_KEY):
        yield
        return
    token = context.attach(
        context.set_value(context._SUPPRESS_INSTRUMENTATION_KEY, SUPPRESSED_BY_HOPTRACE)
    )
    try:
        yield
    finally:
        context.detach(token)


def patch_google() -> None:
    def check(wrapped: Any, _: object, args: Any, kwargs: Any) -> Any:
        path = args[1] if len(args) > 1 else kwargs.get("path")
        if isinstance(path, str) and _GOOGLE_PATH.search(path):
            open_runs.check_budget()
        return wrapped(*args, **kwargs)

    def check_always(wrapped: Any, _: object, args: Any, kwargs: Any) -> Any:
        open_runs.check_budget()
        return wrapped(*args, **kwargs)

    for name in ("request", "request_streamed", "async_request", "async_request_streamed"):
        wrapt.wrap_function_wrapper("google.genai._api_client", f"BaseApiClient.{name}", check)
    # The Interactions API has a client of its own, which the instrumentor finds in any version.
    with Guard("apply spending caps to Google's Interactions API"):
        instrumentation = importlib.import_module("openinference.instrumentation.google_genai")
        for resource in instrumentation._import_interactions_resources()[:2]:
            wrapt.wrap_function_wrapper(resource, "create", check_always)


def _is_binary(cast_to: Any) -> bool:
    return inspect.isclass(cast_to) and (cast_to is bytes or hasattr(cast_to, "iter_bytes"))
