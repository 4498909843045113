import hoptrace

@hoptrace.agent
def researcher(topic):
    with hoptrace.llm("gpt-4.1") as call:  # your model call goes here
        call.usage(input_tokens=1200, output_tokens=300)
    return f"notes on {topic}"

@hoptrace.agent
def writer(notes):
    with hoptrace.llm("gpt-4o-mini") as call:
        call.usage(input_tokens=900, output_tokens=400)

writer(researcher("heat pumps"))
