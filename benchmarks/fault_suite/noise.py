"""Harmless events that resemble faults. They occur in both healthy and faulty runs."""

from contextlib import suppress

from fault_suite import notes


def tool_retried(scenario, role):
    query = f"{scenario.topic} news, page {scenario.next_number()}"
    for _ in range(scenario.rng.randint(1, 2)):
        with suppress(TimeoutError):
            scenario.call_tool(role, "search", query, TimeoutError("no answer in 10 s"))
    scenario.call_tool(role, "search", query)


def model_retried(scenario, role):
    prompt = f"Outline part {scenario.next_number()} of the brief."
    with suppress(ConnectionError):
        scenario.call_model(role, None, prompt, error=ConnectionError("429 Too Many Requests"))
    scenario.call_model(role, "Market, prices, outlook.", prompt)


def truncated_answer_retried(scenario, role):
    prompt = f"List the risks in part {scenario.next_number()}."
    scenario.call_model(role, "Subsidies may end, and", prompt, is_truncated=True)
    scenario.call_model(role, "Subsidies may end, and rates may rise.", prompt)


def agent_retried(scenario, role):
    request = {"look_up": f"{scenario.topic}, term {scenario.next_number()}"}
    errors = [ConnectionError("connection reset")]

    def librarian(request):
        if errors:
            raise scenario.record_error("librarian", errors.pop())
        return f"A definition of {request['look_up']}."

    with suppress(ConnectionError):
        scenario.make_agent("librarian", librarian)(request)
    scenario.make_agent("librarian", librarian)(request)


def side_branch_fails(scenario, role):
    def notifier(_):
        scenario.call_tool(
            "notifier", "post_to_chat", scenario.topic, ConnectionError("502 Bad Gateway")
        )

    with suppress(ConnectionError):
        scenario.send_message(
            "notifier", {"progress": f"{role} is at step {scenario.next_number()}"}, notifier
        )


def side_branch_sends_bad_text(scenario, role):
    def archivist(_):
        scenario.send_message("indexer", "Filed under {topic} as [object Object]", lambda _: None)

    scenario.send_message(
        "archivist", {"progress": f"{role} is at step {scenario.next_number()}"}, archivist
    )


def status_overwritten(scenario, role):
    scenario.run_other_agent(
        "monitor", lambda: scenario.board.update(status=f"check {scenario.next_number()} passed")
    )
    scenario.board["status"] = f"{role} is working"


def sources_appended(scenario, role):
    scenario.board["sources"] = [
        *scenario.board.get("sources", []),
        f"source {scenario.next_number()}",
    ]


def draft_improved(scenario, role):
    for n in range(scenario.rng.randint(2, 4)):
        draft = scenario.call_model(
            role, notes.to_text(scenario.write_note(role, scenario.units)), f"Revise, pass {n}."
        )
        scenario.consult(
            "critic", {"draft": draft}, f"Better. Now tighten paragraph {scenario.next_number()}."
        )


def repeated_worker_calls(scenario):
    """A supervisor calls one worker many times, to read pages or to poll. This is not a loop."""
    is_polling = scenario.rng.random() < 0.3
    for n in range(scenario.rng.randint(6, 20)):
        if is_polling:
            scenario.consult(
                "reader", {"task": "Read the next page."}, f"Page {n} lists {n + 3} firms."
            )
        else:
            scenario.consult(
                "reader", {"task": f"Read page {n}."}, "Nothing relevant on this page."
            )


NOISE = (
    tool_retried,
    model_retried,
    truncated_answer_retried,
    agent_retried,
    side_branch_fails,
    side_branch_sends_bad_text,
    status_overwritten,
    sources_appended,
    draft_improved,
)
