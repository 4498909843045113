"""Builds a script's agents, and runs them as an application would."""

import inspect

import httpx2
import openai
import smolagents

from code_agents.script import TOOLS

_BROWSER = [*TOOLS][:8]
_MANAGER_TOOLS = ["visualizer", "inspect_file_as_text"]
_IMPORTS = ["ast", "csv", "decimal", "difflib", "fractions", "io", "json", "pathlib", "textwrap"]
_PLANNING_INTERVAL = 4
_REFORMULATE = (
    "Read the conversation above, and give a final answer to this question:\n\n{task}\n\n"
    "Write it as FINAL ANSWER: [your answer]. Give a number or as few words as you can, with no "
    "units unless they were asked for. If you cannot tell, write FINAL ANSWER: Unable to determine"
)


def run_team(script, scripted, tracer):
    model = _model(scripted)
    with tracer.start_as_current_span("main"), tracer.start_as_current_span("answer_question"):
        with tracer.start_as_current_span("create_agents"):
            agent = _team(script, scripted, model)
        task = script["task"]
        if "preview" in script:
            scripted.results.append((0, script["preview"]))
            preview = _tool("visualizer", scripted, model)(image_path="attachment.png")
            task += f"\n     -> Description of the attachment: {preview}"
        agent.run(task)
        if scripted.calls and "reformulated" in scripted.calls[0][1]:
            scripted.aside = lambda: scripted.take("reformulated")["reformulated"]
            memory = map(_text_of, agent.write_memory_to_messages(summary_mode=True))
            opening = f"You were asked this:\n\n{task}\n\nYour team's work on it follows."
            _ask(model, opening, *memory, _REFORMULATE.format(task=task))


def _model(scripted):
    model = smolagents.OpenAIServerModel("o3-mini", api_key="unused")
    client = httpx2.Client(transport=httpx2.MockTransport(scripted.respond))
    model.client = openai.OpenAI(api_key="unused", http_client=client, max_retries=0)
    return model


def _ask(model, system, *texts):
    roles = ["system", *["user"] * len(texts)]
    messages = [
        {"role": role, "content": [{"type": "text", "text": text}]}
        for role, text in zip(roles, (system, *texts), strict=True)
    ]
    return model(messages).content


def _text_of(message):
    content = message["content"] if isinstance(message, dict) else message.content
    return "\n".join(part.get("text", "") for part in content)


def _team(script, scripted, model):
    def settings(tools, max_steps):
        return {
            "tools": [_tool(name, scripted, model) for name in tools],
            "model": model,
            "max_steps": script.get(max_steps, 40),
            "planning_interval": _PLANNING_INTERVAL if script.get("planning") else None,
            "verbosity_level": -1,
        }

    if script["team"] == "tool_calling":
        return smolagents.ToolCallingAgent(**settings(script.get("tools", _BROWSER), "max_steps"))
    delegates, tools = [], []
    if script["team"] == "research":
        searcher = smolagents.ToolCallingAgent(
            name="search_agent",
            description="A team member who searches the web. Ask it in whole sentences.",
            provide_run_summary=True,
            **settings(_BROWSER, "delegate_max_steps"),
        )
        delegates, tools = [searcher], _MANAGER_TOOLS
    return smolagents.CodeAgent(
        managed_agents=delegates,
        additional_authorized_imports=_IMPORTS,
        **settings(script.get("tools", tools), "max_steps"),
    )


def _tool(name, scripted, model):
    def forward(self, *args, **kwargs):
        try:
            given = signature.bind(self, *args, **kwargs).arguments
        except TypeError as error:
            raise TypeError(f"{type(self).__name__}.forward() {error}") from None
        result = scripted.result(name)
        if name != "inspect_file_as_text" or not given.get("question"):
            return result
        # This tool has a model read the file.
        scripted.aside = lambda: result
        return _ask(model, f"Here is the file:\n{result}", given["question"])

    inputs, parameters = {}, [_parameter("self")]
    for argument in TOOLS[name]:
        key, is_optional = argument.rstrip("?"), argument.endswith("?")
        inputs[key] = {"type": "string", "description": f"The {key.replace('_', ' ')}."}
        inputs[key] |= {"nullable": True} if is_optional else {}
        parameters.append(_parameter(key, None) if is_optional else _parameter(key))
    forward.__signature__ = signature = inspect.Signature(parameters)
    members = {"name": name, "description": f"Runs {name.replace('_', ' ')}.", "inputs": inputs}
    members |= {"output_type": "string", "forward": forward}
    return type(f"{name.title().replace('_', '')}Tool", (smolagents.Tool,), members)()


def _parameter(name, default=inspect.Parameter.empty):
    return inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD, default=default)
