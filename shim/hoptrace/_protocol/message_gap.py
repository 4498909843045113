"""The message that stands in for those that the shim left out of a long conversation."""

import re

ROLE = "hoptrace"
TEXT = re.compile(r"\[cut: (?P<count>\d{1,12}) messages? left out\]")
# Quotes in a JSON string are escaped, so this never matches a message's own words.
PATTERN = re.compile(
    r'\{"role":"hoptrace",(?P<parts>"parts":\[\{"type":"text",)?'
    rf'"content":"{TEXT.pattern}"\}}(?(parts)\]\}})'
)


def message(count: int, has_parts: bool) -> str:
    """Return its JSON. `has_parts` gives it the form of OpenTelemetry's conventions."""
    content = f'"content":"[cut: {count} {"message" if count == 1 else "messages"} left out]"'
    body = f'"parts":[{{"type":"text",{content}}}]' if has_parts else content
    return f'{{"role":"{ROLE}",{body}}}'
