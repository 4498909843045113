"""Says why calls missed the cache, and quotes the place where a prompt changed."""

from hoptrace_analysis.content import outlines, prompt_notes
from hoptrace_analysis.content.outlines import SYSTEM, TOOLS
from hoptrace_analysis.findings.cache.misses import Cause, Miss
from hoptrace_analysis.findings.cache.rules import HOUR_S, MINUTE_S
from hoptrace_analysis.formatting.humanize import duration, plural, truncate
from hoptrace_analysis.model import Step

_BEFORE, _AFTER = 40, 30  # The characters that are quoted around a change.
_MAX_TOOL_CHARS = 60


def reason(miss: Miss) -> str:
    match miss.cause:
        case Cause.EXPIRED:
            is_hour = miss.lifetime_s == HOUR_S
            lifetime = "1 hour" if is_hour else plural(miss.lifetime_s // MINUTE_S, "minute")
            return f"a gap of {duration(miss.gap_s)} outlived the cache's lifetime of {lifetime}"
        case Cause.NOT_ASKED if miss.request.read:
            return f"caching was never asked for beyond the first {miss.request.read:,} tokens"
        case Cause.NOT_ASKED:
            return "caching was never asked for (no cache_control)"
        case Cause.NEVER_READ:
            is_late = miss.overlap is not None and miss.overlap.changed is not None
            hint = ", as the breakpoint comes after the part that differs" if is_late else ""
            return f"what was written to the cache was never read{hint}"
        case Cause.TOOLS_REORDERED:
            old, new = (truncate(", ".join(each), _MAX_TOOL_CHARS) for each in _tool_names(miss))
            return f"the tools changed order, from “{old}” to “{new}”"
    usage = miss.earlier.usage
    is_unasked = miss.is_opt_in and usage.cache_read == usage.cache_write == 0
    return _change(miss) + (", and caching was never asked for" if is_unasked else "")


def _tool_names(miss: Miss) -> tuple[list[str], list[str]]:
    earlier = miss.earlier.opening or miss.earlier
    old, new = (list(prompt_notes.tools_of(each.prompt_step)) for each in (earlier, miss.request))
    return old, new


def _change(miss: Miss) -> str:
    old = miss.earlier.opening and miss.earlier.opening.outline
    new, overlap = miss.request.outline, miss.overlap
    if not old or not new or not overlap or overlap.changed is None:
        read = miss.request.read
        return "the prefix probably changed" + (f" after {read:,} tokens" if read else "")
    section = old.sections[overlap.changed]
    if section.role == TOOLS or new.sections[0].role == TOOLS != old.sections[0].role:
        names, new_names = map(set, _tool_names(miss))
        if differing := truncate(", ".join(sorted(names ^ new_names)), _MAX_TOOL_CHARS):
            return f"the prefix changed, as tools were added or removed: “{differing}”"
    place = _name([each.role for each in old.sections], overlap.changed)
    head = "".join(each.head for each in new.sections[overlap.changed : overlap.changed + 1])
    if head and section.head and head != section.head:
        _, was, now = _difference(section.head, head)
        return f"the prefix changed at the start of {place}, from “{was}” to “{now}”"
    after = f", after its first {overlap.offset:,} characters" if overlap.offset else ""
    return f"the prefix changed in {place}{after}"


def show_change(earlier: Step, later: Step) -> str | None:
    """Quote the first difference between two prompts, which must not be abridged."""
    old, new = outlines.sections_of(earlier), outlines.sections_of(later)
    for index, (before, after) in enumerate(zip(old, new, strict=False)):
        if before != after:
            offset, was, now = _difference(before[1], after[1])
            place = _name([role for role, _ in old], index)
            return f"In {place}, at character {offset + 1:,}:\n- {was}\n+ {now}"
    return None


def _name(roles: list[str], index: int) -> str:
    if roles[index] == TOOLS:
        return "the tools' definitions"
    if roles[index] == SYSTEM and SYSTEM not in roles[:index]:
        return "the system prompt"
    return f"message {index + (roles[0] != TOOLS)} ({truncate(roles[index], 20)})"


def _difference(old: str, new: str) -> tuple[int, str, str]:
    """Where two texts first differ, and each one around that place."""
    pairs = enumerate(zip(old, new, strict=False))
    offset = next((index for index, (a, b) in pairs if a != b), min(len(old), len(new)))
    start, end = max(offset - _BEFORE, 0), offset + _AFTER

    def quote(text: str) -> str:
        shown = text[start:end].replace("\n", "\\n")
        return f"{'…' if start else ''}{shown}{'…' if len(text) > end else ''}"

    return offset, quote(old), quote(new)
