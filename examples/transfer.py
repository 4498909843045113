"""An agent that passes control to another, with a task and its context."""

import hoptrace


@hoptrace.agent
def triage(question):
    hoptrace.transfer("billing", task="Refund the second charge.", context={"question": question})
    return "billing"


@hoptrace.agent
def billing(question):
    print("refunded")


agent = triage
while name := agent("Why was I charged twice?"):
    agent = {"billing": billing}[name]
