"""What agents hand each other. Every note carries one figure, which a fault loses."""

import json
import re
from typing import TypedDict

# A role always writes in one form, as a deployed agent does, so its handoffs have a usual shape.
FORMS = {
    "planner": "dict",
    "researcher": "prose",
    "analyst": "json",
    "checker": "dict",
    "writer": "prose",
    "editor": "dict",
    "translator": "json",
    "publisher": "prose",
    "supervisor": "dict",
}
TOPICS = ("heat pumps", "rail freight", "olive oil", "solar glass", "e-bikes", "cold storage")
# Some of these sound like faults and are not.
_REMARKS = (
    "Demand is strongest in the north.",
    "Two suppliers left the market.",
    "Error rates in the survey were low.",
    "The merger failed, with one exception: its retail arm.",
    "None of the sources disagree [1].",
    "Prices are expected to hold...",
)


class Note(TypedDict):
    topic: str
    summary: str
    units: int


def write(rng, role, topic, units):
    summary = f"The {role}'s view of {topic}, from {rng.randrange(2, 900)} sources. "
    summary += " ".join(rng.sample(_REMARKS, 2))
    if FORMS[role] == "prose":
        return f"{summary} Sales were {units} units."
    return encode(role, {"topic": topic, "summary": summary, "units": units})


def encode(role, fields):
    return json.dumps(fields) if FORMS[role] == "json" else fields


def text(note):
    return note if isinstance(note, str) else json.dumps(note)


def figure(note):
    """None where a reader cannot find it. A model then makes one up, and does not raise."""
    if isinstance(note, str):
        if found := re.search(r"Sales were (\d+) units", note):
            return int(found[1])
        try:
            note = json.loads(note)
        except ValueError:
            return None
    units = note.get("units") if isinstance(note, dict) else None
    return units if isinstance(units, int) else None
