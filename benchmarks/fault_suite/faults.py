"""The faults. Each replaces the culprit's normal work, and returns the note that it passes on."""

import json
from contextlib import suppress

import hoptrace
from fault_suite import notes


def broken_json(scenario, role, units):
    valid = notes.to_text(scenario.write_note(role, units))
    variants = (
        valid[:-1],
        valid[:-1] + ",}",
        valid.replace('"', "'"),
        valid.replace("view", '"view"'),
    )
    return scenario.call_model(role, scenario.rng.choice(variants))


def empty_payload(scenario, role, units):
    variants = ({},) if notes.FORMAT_BY_ROLE[role] == "dict" else ("", "\n")
    return scenario.call_model(role, scenario.rng.choice(variants))


def _bad_text_fault(*texts):
    """Make a fault that puts one of these texts in place of the figure, in a well-formed note."""

    def fault(scenario, role, units):
        scenario.call_model(role, scenario.write_note(role, units))
        text = scenario.rng.choice(texts)
        if notes.FORMAT_BY_ROLE[role] == "prose":
            return text
        return notes.encode(role, {"topic": scenario.topic, "summary": text, "units": 0})

    return fault


def broken_contract(scenario, role, units):
    note = scenario.write_note(role, units)
    if scenario.rng.random() < 0.5:
        del note["units"]
    else:
        note["units"] = f"about {units // 1000} thousand"
    return scenario.call_model(role, note)


def truncated_answer(scenario, role, units):
    complete = notes.to_text(scenario.write_note(role, units))
    truncated = scenario.call_model(
        role, complete[: int(len(complete) * scenario.rng.uniform(0.4, 0.7))], is_truncated=True
    )
    if notes.FORMAT_BY_ROLE[role] == "dict":  # As a lenient parser would repair it.
        return {"topic": scenario.topic, "summary": truncated.rpartition('"')[2], "units": 0}
    return truncated


def schema_drift(scenario, role, units):
    note = json.loads(notes.to_text(scenario.write_note(role, units)))
    other_fields = {key: value for key, value in note.items() if key != "units"}
    variants = (
        other_fields | {"unit_sales": units},
        other_fields | {"units": {"value": units}},
        other_fields | {"units": units // 1000, "schema_version": "2"},
        {"result": note},
    )
    return scenario.call_model(role, notes.encode(role, scenario.rng.choice(variants)))


def lost_update(scenario, role, units):
    if scenario.rng.random() < 0.5:  # Otherwise it writes without reading first.
        scenario.board.get("figures")
    scenario.run_other_agent("auditor", lambda: scenario.revise_figures(units))
    note = scenario.call_model(role, scenario.write_note(role, scenario.guess_units()))
    scenario.board["figures"] = {"units": notes.read_units(note), "by": role}
    scenario.reads_from_board = True
    return note


def stale_read(scenario, role, units):
    scenario.run_other_agent("collector", lambda: scenario.revise_figures(scenario.guess_units()))
    old = scenario.board["figures"]["units"]
    scenario.run_other_agent("auditor", lambda: scenario.revise_figures(units))
    return scenario.call_model(role, scenario.write_note(role, old))


def _undelivered_message_fault(is_dead_lettered):
    """Make a fault whose message never arrives, so that the next agent works from a draft."""

    def fault(scenario, role, units):
        note = scenario.call_model(role, scenario.write_note(role, units))
        recipient = scenario.plan.route[scenario.plan.culprit_index + 1]
        with hoptrace.send(
            note, to=recipient if is_dead_lettered else f"{recipient}-v1"
        ) as headers:
            pass
        if is_dead_lettered:
            scenario.run_outside_agents(
                lambda: hoptrace.dead_letter(headers, "over the broker's size limit")
            )
        if scenario.plan.team == "mesh" and scenario.rng.random() < 0.5:
            return None  # There was no draft: the next agent finds its inbox empty.
        return scenario.write_note(role, scenario.guess_units())

    return fault


def swallowed_failure(scenario, role, units):
    error = scenario.rng.choice(
        (TimeoutError("no answer in 30 s"), PermissionError("403 Forbidden"))
    )
    with suppress(OSError):
        scenario.call_tool(role, "sales_database", scenario.topic, error)
    return scenario.call_model(role, scenario.write_note(role, scenario.guess_units()))


def loop(scenario, role, units):
    """The agent ignores the critic and resends the same draft until it runs out of rounds."""
    draft = scenario.write_note(role, scenario.guess_units())
    is_numbered = scenario.rng.random() < 0.3
    for n in range(scenario.rng.randint(4, 9)):
        request = {"draft": scenario.call_model(role, draft)} | (
            {"round": n + 1} if is_numbered else {}
        )
        scenario.consult("critic", request, "The sales figure has no source. Please revise it.")
    return draft


def retry_storm(scenario, role, units):
    for _ in range(scenario.rng.randint(6, 15)):
        with suppress(ConnectionError):
            scenario.call_tool(
                role, "sales_database", scenario.topic, ConnectionError("503 Unavailable")
            )
    return scenario.call_model(role, scenario.write_note(role, scenario.guess_units()))


FAULTS = {
    "broken JSON": broken_json,
    "empty payload": empty_payload,
    "unfilled template": _bad_text_fault(
        "Sales of {topic} were {units} units.",
        "Sales were {{ units }} units last year.",
        "Sales were ${units} units last year.",
    ),
    "stringified object": _bad_text_fault(
        "Sales were [object Object] units.",
        "Sales were <sales.Report object at 0x7f3a2c1d9e50> units.",
        "<coroutine object fetch_sales at 0x7f3a2c1d9e50>",
    ),
    "error as content": _bad_text_fault(
        "Error: 429 Too Many Requests",
        "Traceback (most recent call last):\n  File \"sales.py\", line 8\nKeyError: 'units'",
        "Error code: 500 - {'error': {'message': 'The server had an error'}}",
        "An error occurred while running the tool. Please try again. Error: timed out",
    ),
    "broken contract": broken_contract,
    "cut off": truncated_answer,
    "schema drift": schema_drift,
    "lost update": lost_update,
    "stale read": stale_read,
    "unread message": _undelivered_message_fault(is_dead_lettered=False),
    "dead letter": _undelivered_message_fault(is_dead_lettered=True),
    "swallowed failure": swallowed_failure,
    "loop": loop,
    "retry storm": retry_storm,
}
# These faults can only be planted in an agent that writes its notes in one of these formats.
REQUIRED_FORMATS = {
    "broken JSON": {"json"},
    "broken contract": {"dict"},
    "schema drift": {"dict", "json"},
}
