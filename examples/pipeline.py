"""Direct calls. Even without `hoptrace.run`, passing a returned value continues the trace."""

import hoptrace


@hoptrace.agent
def researcher(topic):
    return {"topic": topic, "facts": ["Sales rose 11 percent."]}


@hoptrace.agent
def checker(sentence):
    return sentence.endswith(".")


@hoptrace.agent
def writer(notes):
    return " ".join(fact for fact in notes["facts"] if checker(fact))


print(writer(researcher("heat pumps")))
