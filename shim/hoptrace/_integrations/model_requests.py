"""Runs before each request of the `openai` and `anthropic` clients, to enforce spending caps."""

import importlib
import inspect
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import wrapt
from opentelemetry import context

from hoptrace._guard import Guard
from hoptrace._tracing import open_runs
from hoptrace._tracing.llm import llm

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
    runs_model = is_download = False
    model = "unknown"
    with _GUARD:
        named = dict(zip(("cast_to", "options"), args, strict=False)) | kwargs
        options, cast_to = named["options"], named["cast_to"]
        runs_model = options.method.lower() == "post" and bool(model_path.search(options.url))
        is_raw = (options.headers or {}).get("X-Stainless-Raw-Response") == "stream"
        has_usage = runs_model and (named.get("stream") or not _is_binary(cast_to))
        if is_download := is_raw and not has_usage:
            model = str((options.json_data or {}).get("model", model))
    if runs_model:
        open_runs.check_budget()
    with ExitStack() as stack:
        if is_download:
            if runs_model:  # Such as speech. It is billed, so it must still show as a call.
                stack.enter_context(llm(model))
            # OpenInference would read the whole body before the program got its first chunk.
            suppressed = context.set_value(context._SUPPRESS_INSTRUMENTATION_KEY, True)
            stack.callback(context.detach, context.attach(suppressed))
        yield


def _is_binary(cast_to: Any) -> bool:
    return inspect.isclass(cast_to) and (cast_to is bytes or hasattr(cast_to, "iter_bytes"))
