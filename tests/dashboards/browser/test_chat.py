"""A conversation in the browser, and the messages of a run that is still going."""

import os
import subprocess
import sys
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from support.processes import collector

pytestmark = pytest.mark.browser

# The writer sends each line that the test types, and the run ends with the input.
TEAM = """
import queue, sys, threading
import hoptrace

hoptrace.init()
notes = hoptrace.Queue(queue.Queue(), name="notes")

@hoptrace.agent
def reader():
    while notes.get() != "Goodbye":
        pass

@hoptrace.agent
def writer(question):
    for line in sys.stdin:
        notes.put(line.strip())
    notes.put("Goodbye")
    return "All sent. " + "Really. " * 200 + "The end."

thread = threading.Thread(target=reader)
thread.start()
with hoptrace.run("team", session="s1"):
    writer("Send my notes.")
    thread.join()
"""


@pytest.mark.parametrize("through", ["spool", "collector"])
def test_messages_appear_while_the_run_is_going(page, serve, store, through):
    with ExitStack() as stack:
        target = stack.enter_context(collector(store)).url if through == "collector" else store
        environment = os.environ | {"HOPTRACE_STORE": str(target)}
        team = stack.enter_context(
            subprocess.Popen(
                [sys.executable, "-c", TEAM], stdin=subprocess.PIPE, text=True, env=environment
            )
        )
        print("Note 0", file=team.stdin, flush=True)
        page.goto(serve(target) + "/postmortem")
        page.get_by_role("link", name="Follow the messages").click()
        messages = page.locator(".dialogue .speech")
        expect(messages).to_have_text(["Note 0"])

        print(*(f"Note {n}" for n in range(1, 30)), sep="\n", file=team.stdin, flush=True)
        expect(messages).to_have_count(30)
        page.locator(".following").scroll_into_view_if_needed()
        expect(messages.last).to_be_in_viewport()
        expect(page.locator(".opening .answer")).to_contain_text("No answer has arrived")

        team.stdin.close()
        expect(messages.last).to_have_text("Goodbye")
        expect(page.locator(".following")).to_have_count(0)

        page.get_by_role("link", name="session s1").click()
        expect(page.locator(".exchange .question")).to_have_text("Send my notes.")
        rest = page.locator(".exchange .answer .rest")
        expect(rest).to_be_hidden()
        page.get_by_text("Show all").click()
        expect(rest).to_be_visible()
        expect(rest).to_contain_text("The end.")
