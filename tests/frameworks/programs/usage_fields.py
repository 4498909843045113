"""Prints the path of each number in the usage types of the installed clients."""

import json
import typing

import anthropic.types.beta
import botocore.session
import cohere
import litellm.types.utils
import openai.types.responses
from google.genai import interactions, types

TYPES = {
    "openai chat": openai.types.CompletionUsage,
    "openai responses": openai.types.responses.ResponseUsage,
    "openai images": openai.types.images_response.Usage,
    "anthropic": anthropic.types.Usage,
    "anthropic beta": anthropic.types.beta.BetaUsage,
    "gemini": types.GenerateContentResponseUsageMetadata,
    "gemini interactions": interactions.Usage,
    "cohere": cohere.UsageBilledUnits,
    "litellm": litellm.types.utils.Usage,
}


def paths(kind, path):
    if hasattr(kind, "model_fields"):
        kind.model_rebuild()
        for name, field in kind.model_fields.items():
            yield from paths(field.annotation, f"{path}.{name}")
    elif arguments := typing.get_args(kind):
        for each in arguments:
            yield from paths(each, path)
    elif kind in (int, float):
        yield path[1:]


def shape_paths(shape, path):
    if shape.type_name == "structure":
        for name, member in shape.members.items():
            yield from shape_paths(member, f"{path}.{name}")
    elif shape.type_name == "list":
        yield from shape_paths(shape.member, path)
    elif shape.type_name != "string":
        yield path[1:]


found = {name: sorted(set(paths(kind, ""))) for name, kind in TYPES.items()}
bedrock = botocore.session.get_session().get_service_model("bedrock-runtime")
found["bedrock"] = sorted(shape_paths(bedrock.shape_for("TokenUsage"), ""))
print(json.dumps(found))
