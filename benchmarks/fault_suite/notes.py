"""The notes that agents pass to each other. Each has one sales figure, which a fault loses."""

import json
import re
from typing import TypedDict

# Like a deployed agent, a role always writes in one format, so its handoffs have a usual shape.
FORMAT_BY_ROLE = {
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
# Some of these sound like faults, but are harmless.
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
    if FORMAT_BY_ROLE[role] == "prose":
        return f"{summary} Sales were {units} units."
    return encode(role, {"topic": topic, "summary": summary, "units": units})


def encode(role, fields):
    return json.dumps(fields) if FORMAT_BY_ROLE[role] == "json" else fields


def to_text(note):
    return note if isinstance(note, str) else json.dumps(note)


def read_units(note):
    """Return the figure, or None if it is missing. The agent then makes one up, as models do."""
    if isinstance(note, str):
        if match := re.search(r"Sales were (\d+) units", note):
            return int(match[1])
        try:
            note = json.loads(note)
        except ValueError:
            return None
    units = note.get("units") if isinstance(note, dict) else None
    return units if isinstance(units, int) else None
