"""Sends a history that is too long to record through LiteLLM, Google's client and Bedrock's."""

import json

import boto3
import litellm
from canned_server import canned_server, completion, message
from google import genai

import hoptrace

SYSTEM = "Be brief."
TURNS = [
    ("assistant" if n % 2 else "user", f"Step {n}. sk-{'a1B2' * 10} {'word ' * 6000}")
    for n in range(61)
]
MESSAGES = [{"role": role, "content": text} for role, text in TURNS]
HAIKU = "global.anthropic.claude-haiku-4-5-20251001-v1:0"
GPT = completion("gpt-5", {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2})
CLAUDE = message("claude-haiku-4-5", {"input_tokens": 1, "output_tokens": 1})
GEMINI = {"candidates": [{"content": {"role": "model", "parts": [{"text": "Hi."}]}}]}
CONVERSE = {
    "output": {"message": {"role": "assistant", "content": [{"text": "Hi."}]}},
    "usage": {"inputTokens": 1, "outputTokens": 1, "totalTokens": 2},
}

with canned_server(GPT, GEMINI, CONVERSE, CLAUDE) as server, hoptrace.run():
    keys = {"aws_access_key_id": "none", "aws_secret_access_key": "none"}
    bedrock = boto3.client("bedrock-runtime", "us-east-1", endpoint_url=server.url, **keys)
    google = genai.Client(api_key="none", http_options={"base_url": server.url})
    with hoptrace.agent("litellm"):
        messages = [{"role": "system", "content": SYSTEM}, *MESSAGES]
        litellm.completion(
            model="openai/gpt-5", messages=messages, api_base=server.url, api_key="none"
        )
    with hoptrace.agent("google"):
        roles = {"user": "user", "assistant": "model"}
        google.models.generate_content(
            model="gemini-2.5-flash",
            contents=[{"role": roles[role], "parts": [{"text": text}]} for role, text in TURNS],
            config={"system_instruction": SYSTEM},
        )
    with hoptrace.agent("converse"):
        messages = [{"role": role, "content": [{"text": text}]} for role, text in TURNS]
        bedrock.converse(modelId=HAIKU, system=[{"text": SYSTEM}], messages=messages)
    with hoptrace.agent("invoke"):
        body = {"anthropic_version": "1", "system": SYSTEM, "messages": MESSAGES}
        bedrock.invoke_model(modelId=HAIKU, body=json.dumps(body))
