"""An analyst's model swaps two digits, and nothing fails. Run it, then `hoptrace why 86K`."""

import hoptrace


def ask(prompt, scripted_answer):
    """Stands in for a model call."""
    with hoptrace.llm("gpt-4.1", prompt=prompt) as call:
        message = {"role": "assistant", "content": scripted_answer}
        usage = {"prompt_tokens": 900, "completion_tokens": 40}
        call.record({"choices": [{"message": message}], "usage": usage})
    return scripted_answer


@hoptrace.tool
def count_users(plan):
    return f"{plan}: 68,340 users"


@hoptrace.agent
def analyst(question):
    return ask(f"{question}\n{count_users('Team')}", "The Team plan has 86,340 users.")


@hoptrace.agent
def writer(notes):
    return ask(f"Write a headline.\n{notes}", "Team reaches 86K users")


with hoptrace.run("headline"):
    print(writer(analyst("How big is the Team plan?")))
