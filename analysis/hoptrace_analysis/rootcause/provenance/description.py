"""Says in a sentence where a quote came from."""

from hoptrace_analysis.formatting.humanize import one_line, plural
from hoptrace_analysis.model import Role
from hoptrace_analysis.rootcause.provenance.origin import Provenance

_QUOTE_CHARS = 100
_MAX_NAMES = 3


def describe(quote: str, found: Provenance) -> str:
    quoted, first = _quoted(quote), found.path[0]
    agent = found.step.turn.subject
    if drop := found.drop:
        missed = _names((drop.receiver.agent, *drop.also_missed))
        kept = f", and passed it only to {_names(drop.kept_for)}" if drop.kept_for else ""
        return f"{quoted} was asked for, but {agent} left it out for {missed}{kept}"
    subject = (
        f"{quoted} probably" if any(hop.is_loose or hop.is_guess for hop in found.path) else quoted
    )
    if found.kind == "model":
        return f"{subject} began with {agent}'s model{_how(quote, found)}"
    if found.kind == "request":
        places = {"instructions": f"{agent}'s system prompt", "history": "an earlier conversation"}
        return f"{subject} came from {places.get(first.entry.kind, 'the request')}"
    if found.kind == "state":
        verb = "read" if found.step.role is Role.STATE_READ else "wrote"
        return f"{subject} came from {found.step.label}, which {agent} {verb}"
    if found.step.role is Role.MODEL:
        return f"{subject} came back to {agent} from a tool that has no span of its own"
    if first.entry.kind != "tool":
        return f"{subject} came from {agent}'s code, with no model call or tool behind it"
    return f"{subject} came from {found.step.label or found.step.span.name}, which {agent} ran"


def _how(quote: str, found: Provenance) -> str:
    stated = "it" if found.stated in (None, quote) else _quoted(found.stated or "")
    if found.change == "changed":
        return f", which changed it: {found.nearest} became {found.stated}"
    if found.change == "computed":
        return f", which seems to have computed {stated} as {found.nearest}"
    if found.change is None:
        return ", as far as the spans show: its prompt is not recorded in full"
    if found.path[0].claim.values and found.is_new:
        return f", whose prompt has no source for {stated}"
    return ", which did not take it from its prompt"


def _names(agents: tuple[str, ...]) -> str:
    rest = len(agents) - _MAX_NAMES
    *first, last = [*agents[:_MAX_NAMES], plural(rest, "other")] if rest > 0 else agents
    return f"{', '.join(first)} and {last}" if first else last


def _quoted(text: str) -> str:
    return f"“{one_line(text, _QUOTE_CHARS)}”"
