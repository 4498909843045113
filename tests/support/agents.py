"""What traced test programs share."""

import threading
import time

import hoptrace


def think(thousands=1, model="gpt-4.1", seconds=0):
    """A scripted model call that costs $0.002 for each thousand tokens."""
    with hoptrace.llm(model) as call:
        time.sleep(seconds)
        call.usage(input_tokens=1000 * thousands, output_tokens=0)


def started(target, *args):
    thread = threading.Thread(target=target, args=args)
    thread.start()
    return thread


def act(name, action):
    """One turn of an agent with this name."""
    return hoptrace.agent(name)(action)()
