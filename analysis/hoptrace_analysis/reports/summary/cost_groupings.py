"""What cost can be grouped by, and the SQL for each grouping."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import date
from difflib import get_close_matches

from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.model import NO_AGENT
from hoptrace_analysis.reports import Query
from hoptrace_analysis.reports.filters import TAG_PREFIX, tag_names

TIME_UNITS = ("day", "week", "month")
HANDOFF_COLUMNS = ("sender", "receiver", "channel")
_OF_CALLS = {
    "agent": {"agent": "c.agent"},
    "model": {"model": "if(c.kind = 'model', coalesce(c.name, '(unknown)'), null)"},
    "handoff": {name: f"c.payer.{name}" for name in HANDOFF_COLUMNS},
    "tool": {"tool": "if(c.kind = 'tool', coalesce(c.name, '(unknown)'), null)"},
    "version": {"version": "c.version"},
}
_OF_RUNS = ("service", "environment", "user", "session")
GROUPINGS = (*_OF_CALLS, *_OF_RUNS, *TIME_UNITS)
# A model call has no tool, and a tool call no model. A previous month may have had more days.
_NULL_LABELS = {"model": "(tools)", "tool": "(models)"} | dict.fromkeys(TIME_UNITS, "(extra days)")
# The first release had no such groupings, and gave a tag's column the tag's bare name.
_LATER_GROUPINGS = ("service", "environment", "week", "month")


@dataclass(frozen=True, slots=True)
class Groupings:
    """Groupings that have been checked against a store. The empty one gives the total.

    Only this module's expressions are put into SQL. A tag's name comes from the user, so it is
    passed as a parameter.
    """

    # Each column of the result, with the grouping that it belongs to. A tag has its prefix.
    columns: dict[str, str] = field(default_factory=dict)

    @property
    def time_columns(self) -> list[str]:
        return [column for column, name in self.columns.items() if name in TIME_UNITS]

    @property
    def has_handoffs(self) -> bool:
        return "handoff" in self.columns.values()

    @property
    def parameters(self) -> dict[str, str]:
        """Tags' names as JSON pointers, in which every special character can be escaped."""
        return {
            f"tag{n}": "/" + name.removeprefix(TAG_PREFIX).replace("~", "~0").replace("/", "~1")
            for n, name in enumerate(self.columns.values())
            if name.startswith(TAG_PREFIX)
        }

    @property
    def run_labels(self) -> list[str]:
        """What to select from `internal.runs`, which `keys` knows as `r`."""
        return [
            f'"{name}" as label{n}' if name in _OF_RUNS else f"tags ->> $tag{n} as label{n}"
            for n, name in enumerate(self.columns.values())
            if name in _OF_RUNS or name.startswith(TAG_PREFIX)
        ]

    def keys(self, local_time: str) -> dict[str, str]:
        """The SQL for each column, given that for the local time of the call `c`."""

        def key(n: int, column: str, name: str) -> str:
            if name in TIME_UNITS:
                return f"date_trunc('{name}', ({local_time})::date)::date"
            return _OF_CALLS[name][column] if name in _OF_CALLS else f"r.label{n}"

        return {item[0]: key(n, *item) for n, item in enumerate(self.columns.items())}


def resolve_groupings(query: Query, by: str | Iterable[str], figures: Iterable[str]) -> Groupings:
    """Read `by`. A tag's column has the prefix if a grouping or one of `figures` has its name."""
    given = [
        name.strip() for item in ([by] if isinstance(by, str) else by) for name in item.split(",")
    ]
    if not given or not all(given):
        raise HoptraceError(f"nothing to group by; give {', '.join(GROUPINGS)} or a tag's name")
    return groupings_of([_resolve(query, name) for name in given], figures)


def groupings_of(names: list[str], figures: Iterable[str]) -> Groupings:
    """Build groupings from names that are each in `GROUPINGS`, or a tag with its prefix."""
    reserved = {*figures, *HANDOFF_COLUMNS, *names, *(set(GROUPINGS) - set(_LATER_GROUPINGS))}
    columns: dict[str, str] = {}
    for name in names:
        tag = name.removeprefix(TAG_PREFIX)
        if name == "handoff":
            columns |= dict.fromkeys(HANDOFF_COLUMNS, name)
        else:
            columns[name if tag in reserved or tag.startswith(TAG_PREFIX) else tag] = name
    return Groupings(columns)


def group_label(grouping: str, value: str | date | None) -> str:
    if value is None:
        return _NULL_LABELS.get(grouping, NO_AGENT)
    return f"{value:%Y-%m}" if grouping == "month" and isinstance(value, date) else str(value)


def _resolve(query: Query, name: str) -> str:
    """Return a grouping's name, or a tag's with its prefix.

    Without the prefix, some run must have the tag. Otherwise a mistyped grouping would be accepted
    as one.
    """
    if name in ("service", "environment"):
        labelled = query(f"select 1 from internal.runs where {name} is not null limit 1", {})
        return TAG_PREFIX + name if labelled.is_empty() and name in tag_names(query) else name
    if name in GROUPINGS or name.startswith(TAG_PREFIX):
        return name
    tags = tag_names(query)
    if name in tags or query("select 1 from internal.runs limit 1", {}).is_empty():
        return TAG_PREFIX + name
    choices = [*GROUPINGS, *tags]
    matches = get_close_matches(name.lower(), choices, 1)
    fix = f"did you mean {matches[0]!r}?" if matches else f"choose from {', '.join(choices[:30])}"
    raise HoptraceError(f"cannot group by {name!r}: it is neither a grouping nor a tag; {fix}")
