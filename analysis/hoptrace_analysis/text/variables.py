"""Masks the parts of a message that vary from one occurrence to the next, such as ids and paths.

What says which fault it is stays: a status code, or the name of a key, a column or a module.
"""

import re

MASK = "<*>"
_LOOK_BACK = 60

_STATUSES = r"30[1-8]|4[01]\d|42[1-9]|431|451|499|50\d|51[01]|52\d"
# How the phrase after an HTTP status begins.
_REASONS = (
    "Bad|Unauthorized|Payment Required|Forbidden|Not|Method Not|Request|Conflict|Gone|Payload Too"
    "|Unprocessable|Too Many|Internal Server|Service Unavailable|Gateway|Client Error|Server Error"
)
_CODE = (
    rf"(?:{_STATUSES}) (?:{_REASONS})\b"
    r"|(?i:\b(?:errno|winerror|sqlstate|signal|exit(?:ed with)?(?: code| status)?|status(?:.?code)?"
    r"|(?:error|return|with).?code|http(?:/[\d.]+)?(?: error)?))\W{1,3}\d[\dA-Z]{0,4}\b"
    r"|(?:^|(?<=: )|(?i:\b(?:error|code|with|got|gave|return(?:ed|s)|respon\w+|received|answered"
    r"|replied|said|sent|threw|raised|api|server|upstream|provider)\W{1,3})"
    rf"|[(\[])(?:{_STATUSES})(?![\w%-]|[.,]\d| [a-z]+s\b)"
    r"|\(\d{4}(?=, ['\"])|\b(?:ORA|PLS|SQL)-?\d{4,5}\b"
)
_QUOTE = (
    r"(?<!\w)b?(?:'(?:[^'\\]|\\.|(?<=\w)'(?=\w))*(?:'|$)|\"(?:[^\"\\]|\\.)*(?:\"|$)|`[^`]*`)"
    r"|“[^”]*”|\u2018[^\u2019]*\u2019|«[^»]*»"
)
_URL = r"\b[a-z][a-z\d+.-]{1,20}://[^\s'\"<>]*[^\s'\"<>.,;:)]"
_HOST = r"\b(?:[\w-]{1,63}\.){1,6}(?:com|org|net|io|ai|dev|gov|edu|co|uk|de|fr|example)\b(?!\.\w)"
_PATH = (
    r"(?<![\w<>/])(?:[A-Za-z]:\\|~?\.{0,2}/|\\\\)[^\s'\"]*[^\s'\".,;:)]"
    r"|\barn:\S+|(?<![\w./-])[\w.-]+/(?:[\w.-]+/[\w./-]*\w|[\w-]+\.\w+)"
    r"|(?<![\w./-])[\w./-]+\.(?:pdf|csv|txt|md|json|jsonl|ya?ml|xlsx?|docx?|png|jpe?g|html?|zip)\b"
)
_PARTS = re.compile(
    rf"(?P<address>{_URL})|(?P<code>{_CODE})|(?P<quote>{_QUOTE})"
    rf"|(?P<value>(?<![\w.+-])[\w.+-]+@[\w.-]*\w|{_PATH}|<[^<>]*(?:<\w+>[^<>]*)? at 0x\w+>)"
    rf"|(?P<host>{_HOST})|(?P<word>[$€£#+-]?[\w*]+(?:(?:[.-]|(?<=\d)[,:/+](?=\d))[\w*]+)*%?)"
)
# A record, a list that has a number in it, a web page, or the text that a parser refused.
_DATA = re.compile(
    r"\{[^{}]*\}|(?<= )\[\d[^\[\]]*,[^\[\]]*\]|(?i:<(?:!doctype|html)\b.*)"
    r"|(?i:(?<=json output: )|(?<=llm output: ))(?!<\*>$).+"
)
_WEEKDAY_OR_MONTH = re.compile(
    r"\b(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,? |(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov"
    r"|Dec)[a-z]* )+(?=<\*>)"
)
_REPEATED = re.compile(r"<\*>(?:(?:[ ,;:/]*| and | or )<\*>)+")
# Letters that no word or name in code has: hexadecimal, a masked secret, or a random mix of cases.
_RANDOM = re.compile(
    r"(?:\A|[_-])[a-f]{7,}\Z|\*\*|[_-](?=[A-Za-z]{10})(?:[a-z]*[A-Z]){4}[A-Za-z]*\Z"
)
_TERM = re.compile(
    r"(?i:utf-?\d+|latin-?1|sha-?\d+|md5|base64|u?int\d+|float\d+|s3|oauth2|ipv[46])"
)
_NAME_PART = re.compile(r"[^\W_]+")
_NUMBERED_NAME = re.compile(r"(?:[A-Z]|[A-Za-z]{2,})\d")
_UUID = re.compile(r"(?i)[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")

_PEOPLE = "user|username|customer|client|tenant|account|member|patient|employee|author|owner"
_THINGS = (
    f"{_PEOPLE}|company|organi[sz]ation|org|vendor|supplier|city|country|location|product|item"
    "|order|document|file|project|topic|title|ticker|symbol|query|session|id"
)
# The words before a quotation that show whether it is a name in the program, or a piece of data.
_LISTED = rf"\W*(?:(?:{_QUOTE})(?:,? and |,? or |, ?))*$"
_BEFORE_NAME = re.compile(
    r"(?:\b(?:key|attribute|column|table|relation|constraint|index|module|module named|argument"
    r"|param(?:eter)?|field|property|model|tool|agent|function|method|type|class|variable|header"
    r"|reading|missing|required|import name|scope|permission|setting|option|command)s?"
    r"|\b(?:has no|lacks|without|needs|requires)"
    rf"|KeyError|NameError: name|\(s\) for [^ ]+|instances of|not iterable){_LISTED}",
    re.IGNORECASE,
)
_AFTER_NAME = re.compile(
    r" (?:object|codec|is (?:a required|required|missing|not (?:defined|set))|not supported"
    r"|field|key|column|delimiter)\b|\]? not in index|(?<=[a-z]') not found in"
)
_BEFORE_DATA = re.compile(
    rf"(?:\b(?:{_THINGS}|value|entry|input|got|float|near"
    rf"|api.?key|token)s?|\d:|type \w+:){_LISTED}",
    re.IGNORECASE,
)
_AFTER_DATA = re.compile(r" is not (?:a valid|in list|one of|of type)")
_ASSIGNED = re.compile(
    r"\b((?!\w*(?:type|kind|code|status|reason|error|field|key|column|model|tool)=)\w+=)\w[\w.-]*"
)
_IDENTIFIER = re.compile(r"[A-Za-z]+(?:_[A-Za-z]+)+|[a-z]+(?:[A-Z][a-z]+)+")
_NAME = re.compile(r"[\w$][\w .:/$\[\]-]{0,60}|[^\w\s]{1,2}")

_PROPER = r"[A-ZÀ-ÞĀ-Ž][^\W\d_]*(?:['\u2019.&-][^\W\d_]+)*"
_PROPER_NAME = (
    rf"(?!(?:{_REASONS}|Error|ID)\b){_PROPER}(?: (?:(?:van|von|de|der|da|&) )*{_PROPER})*"
)
_NAMED_THING = re.compile(rf"\b((?i:{_THINGS})(?: named| called)?(?::? |=)){_PROPER_NAME}(?!\w)")
_NAMED_OBJECT = re.compile(
    r"\b((?:for|to|in|from|of|by|at|about|find|named) )"
    rf"(?![A-Z]{{2}}\w*\b(?! [A-Z][a-z])){_PROPER_NAME}(?!\w)"
)
_NAMED_PERSON = re.compile(
    rf"\b((?i:{_PEOPLE})(?:=|: (?=[\w.-]+$)| (?=[\w.-]+ (?:not found|does not|is not|has no)))"
    rf"|(?:for|find|unknown|such) (?:{_PEOPLE}) )"
    r"(?!(?:id|name|key|token|profile|record|data|input|session)\b)[a-z][\w.-]*"
)
_NAME_FIRST = re.compile(rf"(^|: ){_PROPER}(?: {_PROPER})+(?= (?:is|has|was|does|cannot) )")
# In such a message, a proper name is that of a service or of a type.
_ABOUT_A_SYSTEM = re.compile(
    r"connect|reach|respon[sd]|authenticat|credential|api key|unavailable"
    r"|\b(?:type|convert|cast)\b",
    re.IGNORECASE,
)


def mask_variables(message: str) -> str:
    """The message on one line, with `<*>` for each of its variable parts."""
    text = " ".join(message.split())
    while (shorter := _DATA.sub(MASK, text)) != text:
        text = shorter
    text = _PARTS.sub(_mask_part, text)
    text = _WEEKDAY_OR_MONTH.sub("", text)
    patterns = [_ASSIGNED, _NAMED_THING, _NAMED_PERSON]
    if not _ABOUT_A_SYSTEM.search(text):
        patterns += (_NAMED_OBJECT, _NAME_FIRST)
    for pattern in patterns:
        text = pattern.sub(_mask_unless_quoted, text)
    return _REPEATED.sub(MASK, text)


def mask_ids(name: str) -> str:
    """The name of a key or a tool without the ids in it, so `draft:81` becomes `draft:<*>`."""

    if _TERM.fullmatch(name):
        return name

    def mask(part: re.Match[str]) -> str:
        return MASK if _is_variable(part[0]) and not _NUMBERED_NAME.fullmatch(part[0]) else part[0]

    return _NAME_PART.sub(mask, _UUID.sub(MASK, name))


def _is_variable(word: str) -> bool:
    if word == "*" or _TERM.fullmatch(word):
        return False
    return any(map(str.isdigit, word)) or _RANDOM.search(word) is not None


def _mask_part(part: re.Match[str]) -> str:
    match part.lastgroup:
        case "code":
            return part[0]
        case "quote":
            return _mask_quotation(part)
        case "address" | "host":
            return _service_at(part[0])
        case "word":
            return MASK if _is_variable(part[0]) else part[0]
    return MASK


def _service_at(address: str) -> str:
    """An API's host says which service failed. Any other is a page that happened to be fetched."""
    host = re.split(r"[/:?#]", address.split("://")[-1].rpartition("@")[2])[0]
    is_api = re.search(r"(?:^|[.-])api[.-]|apis\.", host) and not any(map(str.isdigit, host))
    return host if is_api else MASK


def _mask_quotation(quotation: re.Match[str]) -> str:
    whole, start = quotation.string, quotation.start()
    inner = quotation[0].removeprefix("b")[1:-1]
    before = whole[max(start - _LOOK_BACK, 0) : start]
    if re.fullmatch(rf"(?:{_STATUSES}) [A-Za-z' -]*", inner):
        return quotation[0]
    if re.fullmatch(f"{_URL}|{_HOST}", inner):
        return _service_at(inner)
    # Some errors quote their whole message, as in `(1062, "Duplicate entry ...")`.
    if inner.count(" ") > 1 and re.search(r"(?:Error|Exception)(?:\(|: )$|\(\d+, $", before):
        return f"'{mask_variables(inner)}'"
    if not _NAME.fullmatch(inner):
        return MASK
    if re.search(r"(?i)\bmodel\W*$", before):
        return f"'{inner}'"
    is_name = _AFTER_NAME.match(whole, quotation.end()) or (
        (_BEFORE_NAME.search(before) or _IDENTIFIER.fullmatch(inner))
        and not (_BEFORE_DATA.search(before) or _AFTER_DATA.match(whole, quotation.end()))
    )
    name = _REPEATED.sub(MASK, mask_ids(inner))
    return f"'{name}'" if is_name and name != MASK else MASK


def _mask_unless_quoted(name: re.Match[str]) -> str:
    """A quotation that is still there was kept on purpose."""
    is_quoted = re.search(r"(?<!\w)'[^']*$", name.string[: name.start()]) and (
        "'" in name.string[name.end() :]
    )
    return name[0] if is_quoted else name[1] + MASK
