"""Each fault stands in for the culprit's work, and gives the note that it passes on."""

import json
from contextlib import suppress

import hoptrace
from fault_suite import notes


def broken_json(play, role, units):
    good = notes.text(play.note(role, units))
    ways = (good[:-1], good[:-1] + ",}", good.replace('"', "'"), good.replace("view", '"view"'))
    return play.ask(role, play.rng.choice(ways))


def empty_payload(play, role, units):
    ways = ({},) if notes.FORMS[role] == "dict" else ("", "\n")
    return play.ask(role, play.rng.choice(ways))


def _spoiled(*texts):
    """The text takes the figure's place, in a note of the usual shape."""

    def fault(play, role, units):
        play.ask(role, play.note(role, units))
        text = play.rng.choice(texts)
        if notes.FORMS[role] == "prose":
            return text
        return notes.encode(role, {"topic": play.topic, "summary": text, "units": 0})

    return fault


def broken_contract(play, role, units):
    note = play.note(role, units)
    if play.rng.random() < 0.5:
        del note["units"]
    else:
        note["units"] = f"about {units // 1000} thousand"
    return play.ask(role, note)


def cut_off(play, role, units):
    whole = notes.text(play.note(role, units))
    part = play.ask(role, whole[: int(len(whole) * play.rng.uniform(0.4, 0.7))], cut=True)
    if notes.FORMS[role] == "dict":  # As a forgiving parser would mend it.
        return {"topic": play.topic, "summary": part.rpartition('"')[2], "units": 0}
    return part


def schema_drift(play, role, units):
    note = json.loads(notes.text(play.note(role, units)))
    rest = {key: value for key, value in note.items() if key != "units"}
    ways = (
        rest | {"unit_sales": units},
        rest | {"units": {"value": units}},
        rest | {"units": units // 1000, "schema_version": "2"},
        {"result": note},
    )
    return play.ask(role, notes.encode(role, play.rng.choice(ways)))


def lost_update(play, role, units):
    if play.rng.random() < 0.5:  # Otherwise it writes blind.
        play.board.get("figures")
    play.beside("auditor", lambda: play.revise_figures(units))
    note = play.ask(role, play.note(role, play.guess()))
    play.board["figures"] = {"units": notes.figure(note), "by": role}
    play.consults_board = True
    return note


def stale_read(play, role, units):
    play.beside("collector", lambda: play.revise_figures(play.guess()))
    old = play.board["figures"]["units"]
    play.beside("auditor", lambda: play.revise_figures(units))
    return play.ask(role, play.note(role, old))


def _undelivered(is_dead):
    """The figure goes in a message that never arrives, so the next agent works from a draft."""

    def fault(play, role, units):
        note = play.ask(role, play.note(role, units))
        reader = play.plan.route[play.plan.at + 1]
        with hoptrace.send(note, to=reader if is_dead else f"{reader}-v1") as headers:
            pass
        if is_dead:
            play.outside(lambda: hoptrace.dead_letter(headers, "over the broker's size limit"))
        if play.plan.team == "mesh" and play.rng.random() < 0.5:
            return None  # There was no draft: the next agent finds its inbox empty.
        return play.note(role, play.guess())

    return fault


def swallowed_failure(play, role, units):
    error = play.rng.choice((TimeoutError("no answer in 30 s"), PermissionError("403 Forbidden")))
    with suppress(OSError):
        play.tool(role, "sales_database", play.topic, error)
    return play.ask(role, play.note(role, play.guess()))


def loop(play, role, units):
    """It ignores the critic and sends the same draft again, until it runs out of rounds."""
    draft = play.note(role, play.guess())
    is_numbered = play.rng.random() < 0.3
    for n in range(play.rng.randint(4, 9)):
        request = {"draft": play.ask(role, draft)} | ({"round": n + 1} if is_numbered else {})
        play.consult("critic", request, "The sales figure has no source. Please revise it.")
    return draft


def retry_storm(play, role, units):
    for _ in range(play.rng.randint(6, 15)):
        with suppress(ConnectionError):
            play.tool(role, "sales_database", play.topic, ConnectionError("503 Unavailable"))
    return play.ask(role, play.note(role, play.guess()))


FAULTS = {
    "broken JSON": broken_json,
    "empty payload": empty_payload,
    "unfilled template": _spoiled(
        "Sales of {topic} were {units} units.",
        "Sales were {{ units }} units last year.",
        "Sales were ${units} units last year.",
    ),
    "stringified object": _spoiled(
        "Sales were [object Object] units.",
        "Sales were <sales.Report object at 0x7f3a2c1d9e50> units.",
        "<coroutine object fetch_sales at 0x7f3a2c1d9e50>",
    ),
    "error as content": _spoiled(
        "Error: 429 Too Many Requests",
        "Traceback (most recent call last):\n  File \"sales.py\", line 8\nKeyError: 'units'",
        "Error code: 500 - {'error': {'message': 'The server had an error'}}",
        "An error occurred while running the tool. Please try again. Error: timed out",
    ),
    "broken contract": broken_contract,
    "cut off": cut_off,
    "schema drift": schema_drift,
    "lost update": lost_update,
    "stale read": stale_read,
    "unread message": _undelivered(is_dead=False),
    "dead letter": _undelivered(is_dead=True),
    "swallowed failure": swallowed_failure,
    "loop": loop,
    "retry storm": retry_storm,
}
NEEDS_FORM = {
    "broken JSON": {"json"},
    "broken contract": {"dict"},
    "schema drift": {"dict", "json"},
}
