"""Calls through the `openai` and `anthropic` clients are recorded with no further code.

Needs both packages, and their usual keys in the environment.
"""

import anthropic
import openai

import hoptrace


@hoptrace.agent
def researcher(topic):
    messages = [{"role": "user", "content": f"List three facts about {topic}."}]
    response = openai.OpenAI().chat.completions.create(model="gpt-4o-mini", messages=messages)
    return response.choices[0].message.content


@hoptrace.agent
def writer(facts):
    messages = [{"role": "user", "content": f"Write a short brief from: {facts}"}]
    client = anthropic.Anthropic()
    with client.messages.stream(
        model="claude-haiku-4-5", max_tokens=300, messages=messages
    ) as stream:
        return "".join(stream.text_stream)


print(writer(researcher("heat pumps")))
