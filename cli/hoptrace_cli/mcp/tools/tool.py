"""The declaration of a tool, and the check of its arguments."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from jsonschema import Draft202012Validator

from hoptrace_analysis.errors import HoptraceError
from hoptrace_cli.mcp.answer import Answer

Schema = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Tool:
    # It takes the store's query function, and then the arguments by name.
    function: Callable[..., Answer]
    description: str
    parameters: dict[str, Schema]
    required: tuple[str, ...] = ()
    needs_traces: bool = True

    @property
    def name(self) -> str:
        return self.function.__name__

    @property
    def schema(self) -> Schema:
        return {
            "type": "object",
            "properties": self.parameters,
            "required": list(self.required),
            # If a misspelt `run` were ignored, the answer would be about another run.
            "additionalProperties": False,
        }

    def checked(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Validate the arguments. Some models send null or "" for those that they do not use."""
        given = {name: value for name, value in arguments.items() if value not in (None, "")}
        # They also send a figure to trace, or a user's id, as a number.
        texts = (name for name, schema in self.parameters.items() if schema["type"] == "string")
        given |= {name: str(given[name]) for name in texts if type(given.get(name)) in (int, float)}
        if error := next(Draft202012Validator(self.schema).iter_errors(given), None):
            where = "".join(f"{name}: " for name in error.path)
            takes = ", ".join(self.parameters)
            raise HoptraceError(f"{where}{error.message}; {self.name} takes {takes}")
        # JSON Schema counts 2.0 as an integer.
        return {name: int(v) if isinstance(v, float) else v for name, v in given.items()}


def string(description: str) -> Schema:
    return {"type": "string", "description": description}


def choice(description: str, values: Iterable[str]) -> Schema:
    return string(description) | {"enum": list(values)}


def boolean(description: str) -> Schema:
    return {"type": "boolean", "description": description}


def integer(description: str, minimum: int = 0, maximum: int = 10**9) -> Schema:
    return {"type": "integer", "description": description, "minimum": minimum, "maximum": maximum}


OFFSET = integer("How many rows to skip. An answer that has more gives the next offset.")
WHERE = {
    "type": "object",
    "description": "Only runs with this service, environment, version, user, session, status, "
    'agent or tag, as in {"environment": "prod", "plan": ["pro", "team"]}.',
    "additionalProperties": {
        "anyOf": [{"type": "string"}, {"type": "array", "items": {"type": "string"}}]
    },
}
PERIOD = {
    "since": string("Only runs that started since then: an age (30m, 12h, 7d) or a UTC date."),
    "until": string("Only runs that started before then."),
}
