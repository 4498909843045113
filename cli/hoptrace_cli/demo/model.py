"""A scripted stand-in for a model's API. It answers in OpenAI's chat completion format."""

import time
import uuid
from typing import Any

# For each model: seconds to answer, system prompt tokens, and how many of those are cached.
_MODELS = {
    "gpt-4.1": (0.12, 1800, 1024),
    "claude-sonnet-4-5": (0.22, 5200, 4096),
    "gpt-4o": (0.14, 900, 0),
    "gpt-4o-mini": (0.10, 600, 0),
}
_TOKENS_PER_WORD = 24  # Each scripted line stands for a paragraph.


def complete(model: str, prompt: str, answer: str) -> dict[str, Any]:
    seconds, system_tokens, cached_tokens = _MODELS[model]
    time.sleep(seconds)
    return {
        "id": f"simulated-{uuid.uuid4().hex}",
        "model": model,
        "choices": [{"message": {"content": answer}, "finish_reason": "stop"}],
        "usage": {
            "prompt_tokens": system_tokens + _TOKENS_PER_WORD * len(prompt.split()),
            "completion_tokens": _TOKENS_PER_WORD * len(answer.split()),
            "prompt_tokens_details": {"cached_tokens": cached_tokens},
        },
    }
