"""Whether a result reports a failure or holds nothing."""

import ast
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import orjson

from hoptrace_analysis.text.phrases import Phrases
from hoptrace_analysis.text.sentences import SENTENCE, without_all_clears
from hoptrace_analysis.text.vocabulary import (
    COUNTED,
    FAILED,
    NEGATION,
    NOTHING,
    PARTS_OF_PHRASES,
    TROUBLE,
    UNABLE,
    UNCHANGED,
)
from hoptrace_analysis.text.words import stems

_FAILURE = re.compile(
    rf"(?<!\b0 )(?<!\bno )(?<!without )\b(?:{FAILED}|{UNABLE})\b"
    r"(?!\W{1,3}(?:0|none|null|false)\b)",
    re.IGNORECASE,
)
_TROUBLE = Phrases(TROUBLE)
_EMPTY = re.compile(rf"\b(?:{NOTHING})", re.IGNORECASE)
_NOT_FOUND = re.compile(r"\bnot (?:been )?(?:found|accessible)\b|\bremains? un(?:confirmed|known)")
_INABILITY = Phrases(UNABLE)
_UNCHANGED = re.compile(rf"\b(?:{UNCHANGED})", re.IGNORECASE)
_NOT_DONE = re.compile(
    rf"\b(?<!\bdo )(?!no \w+s )(?:{NEGATION}) (?:\w+ )?"
    r"(?:has|have|was|were|been|\w+ed|sent|made|done|run|ge\w+|\w+[aiu][dt][oa]s?|\w+ée?s?)\b",
    re.IGNORECASE,
)
# What programs print, which can be trusted at either end of a long result.
_ERROR_LINE = re.compile(
    r"(?:E  )?\W{0,3}(?:(?:Title: )?(?i:error|fatal|fehler|erreur|errore?|fout)\b"
    r"(?: ?[:\[(]| [45A-Z]| (?:when|while|executing))|Traceback \(most|FAIL(?:ED|URE)?\b"
    r"|(?:\w+\.)*[A-Z]\w*(?:Error|Exception)(?:[:(]| while)"
    r"|[a-z][\w.-]+: (?:error:|fatal:|[^:\n]{0,40}(?:failed (?:on|to|with)|cannot |unable to ))"
    r"|(?:HTTP(?:/[\d.]+)? )?[45]\d\d[ :]+(?:[A-Z]\w+\b|\d\.\d)(?<!s))"
)
_ERROR_PHRASE = re.compile(
    r"\b(?:exit(?:ed)?(?: with)?(?: code| status)?|return ?code|rc)\W{1,3}[1-9]\d{0,2}\b"
    r"|\b[1-9]\d* (?:tests? )?(?:failed|failing)\b|\bfail(?:ed|ures)[=:] ?[1-9]|build fail"
    r"|no tests (?:ran|found)|<title>[45]\d\d\b|(?:permission|access) denied"
    r"|connection refused|command not found|\b429 too many|no space left"
)
_ERROR_HINTS = (
    "exit",
    "return",
    "rc=",
    "fail",
    "no tests",
    "<title",
    "denied",
    "refused",
    "found",
    "429",
    "space",
)
_RECOVERY = re.compile(
    r"^(?!.*\b(?:not|0)\b).*\b(?:[1-9]\d* passed|successfully|succeeded)\b.*", re.MULTILINE
)
_OUTAGE = re.compile(
    r"^\w*(?:Connect|Timeout|RateLimit|Unavailable|Overloaded|Authenticat|InternalServer|Cancel)"
    r"|(?i:\b(?:429|50[0234])\b|timed out|rate.limit|connection (?:refused|reset|error))"
)
_DONE_COUNT = re.compile(rf"(?<![a-z])(?:{COUNTED})", re.IGNORECASE)
_NONE_DONE = re.compile(rf"(?<![a-z])(?:{COUNTED})[ :=]{{1,3}}0(?![.,]?\d)", re.IGNORECASE)
_TOKEN = re.compile(r"[^\W\d_]+(?:['’]t)?|(?<![\d.,])0")
# Each of the phrases has one of these words.
_NEGATIVE_WORD = re.compile(
    rf"(?:{FAILED}|{UNABLE}|{NEGATION}|{PARTS_OF_PHRASES})\Z|\w*(?:error|exception)"
)
_TABLE_ROW = re.compile(r"^.*(?:[|;\t].*[|;\t]|[;\t]\s?\d|\S,\S.*\S,\S).*$", re.MULTILINE)
_VERDICT_FIELD = re.compile(r"ok|success\w*|succeeded|found|valid|erfolg\w*|succès|éxito|sucesso")
_ERROR_FIELD = re.compile(r"(?:is_?)?(?:err(?:ors?|eur|ore|o)?|fehler|fout|fault|fail(?:ed|ures?))")
_STATUS_FIELD = re.compile(r".*(?:status|state|result\w*|outcome|code|estado|statut|stato|esito)")
_CAUSE_FIELD = re.compile(r"reason|why|grund|motivo|motif|raison|reden")
_REASON_FIELD = re.compile(rf"{_CAUSE_FIELD.pattern}|message|detail")
_COUNT_FIELDS = ("count", "total", "total_count", "row_count", "hits")
_SHORT_CHARS = 240
_OPENING_CHARS = 60
_END_CHARS = 400


class Failure(NamedTuple):
    quote: str
    is_empty: bool = False  # Nothing went wrong, but nothing was found.
    is_undone: bool = False  # Only another try makes up for it.


def read_failure(result: str, tool: str = "", request: str = "") -> Failure | None:
    """What shows that a tool's result is a failure, if it is."""
    result = result.strip()
    if result.startswith(("{", "[")):
        try:
            return _in_data(orjson.loads(result), tool, request)
        except orjson.JSONDecodeError:
            if record := _python_dict(result):
                return _in_data(record, tool, request)
    ends = result if len(result) <= 2 * _END_CHARS else f"{result[:200]}\n{result[-_END_CHARS:]}"
    ends = since_recovery(ends)
    if line := next(filter(is_error_line, reversed(ends.splitlines())), None):
        # The message may be on the line after "Error:".
        rest = ends.rpartition(line)[2].lstrip().partition("\n")[0] if line.endswith(":") else ""
        return Failure(f"{line} {rest}".strip())
    if len(result) > _SHORT_CHARS or not may_be_negative(result):
        return None
    message = _TABLE_ROW.sub("", ends)
    if match := _UNCHANGED.search(message) or _NONE_DONE.search(message):
        return Failure(_line_at(message, match.start()), is_undone=True)
    if match := _EMPTY.search(message):
        return Failure(_line_at(message, match.start()), is_empty=True)
    match = _FAILURE.search(message) or _NOT_DONE.match(message)
    if match and match.start() < _OPENING_CHARS and not _is_in_passing(match):
        return Failure(_line_at(message, match.start()))
    return None


def read_report(report: str) -> Failure | None:
    """The sentence in which an agent says that it could not do its task, if there is one."""
    opening = without_all_clears(report[: 2 * _END_CHARS])
    for sentence in filter(may_be_negative, SENTENCE.findall(opening)):
        # "I could not open the page, but its archived copy says so" reports no failure.
        unable = _INABILITY.search(sentence)
        if (unable and ", but " not in sentence[unable.end() :]) or is_error_line(sentence):
            return Failure(sentence.strip())
        if _EMPTY.search(sentence) or _NOT_FOUND.search(sentence):
            return Failure(sentence.strip(), is_empty=True)
    return None


def since_recovery(log: str) -> str:
    """The lines after the last one that reports a success and nothing else."""
    if "succe" not in log and "passed" not in log:
        return log
    ends = (line.end() for line in _RECOVERY.finditer(log) if not is_error_line(line[0]))
    return log[max(ends, default=0) :]


def is_outage(error: str | None) -> bool:
    """Whether a service was out of reach, which no request or payload could have caused."""
    return _OUTAGE.search((error or "")[:_SHORT_CHARS]) is not None


def is_error_line(line: str) -> bool:
    if _ERROR_LINE.match(line):
        return True
    line = line.lower()
    is_likely = any(map(line.__contains__, _ERROR_HINTS)) and line.count("|") < 2
    return is_likely and _ERROR_PHRASE.search(line) is not None


def _is_in_passing(word: re.Match[str]) -> bool:
    """Whether it is a noun in the middle of data, as in "mean error 2.4"."""
    before, after = word.string[: word.start()].strip(), word.string[word.end() :]
    is_measured = before and re.match(r"[ :=]+-?\d+\.\d", after)
    return bool(_TROUBLE.fullmatch(word[0]) and (" " in before or is_measured))


def _python_dict(text: str) -> dict[str, Any] | None:
    """What code prints in place of JSON."""
    if not text.startswith("{'") or len(text) > 2 * _END_CHARS:
        return None
    try:
        record: dict[str, Any] = orjson.loads(orjson.dumps(ast.literal_eval(text)))
    except (ValueError, SyntaxError, TypeError):
        return None
    return record


def may_be_negative(text: str) -> bool:
    """A quick test that most results fail, which spares them the slow expressions."""
    return any(map(_has_negative_word, text.split()))


@lru_cache(maxsize=20_000)
def _has_negative_word(token: str) -> bool:
    return any(map(_NEGATIVE_WORD.match, _TOKEN.findall(token.lower())))


def _in_data(data: Any, tool: str, request: str) -> Failure | None:
    if data in ([], {}):
        return Failure(_as_text(data), is_empty=True)
    records = [data] if isinstance(data, dict) else []
    records += [value for each in records for value in each.values() if isinstance(value, dict)]
    for record in records[:5]:
        for name in _failed_fields(record, tool):
            reasons = [key for key in record if _REASON_FIELD.fullmatch(key.lower())]
            return Failure(
                _as_text({key: record[key] for key in (name, *reasons)}), name == "found"
            )
    if not isinstance(data, dict):
        return None
    counts = {key: value for key, value in data.items() if _NONE_DONE.search(f"{key} {value}")}
    if counts and not any(_DONE_COUNT.search(key) and data[key] for key in data):
        return Failure(_as_text(counts), is_undone=True)
    lists = {key: value for key, value in data.items() if isinstance(value, list)}
    lists = {key: value for key, value in lists.items() if not _is_about_problems(key)}
    # Beside an empty list there may be a status or an echo of the query, but no data.
    others = (value for key, value in data.items() if key not in lists and value)
    has_data = any(str(value) not in f"{request} True ok success 200" for value in others)
    if lists and not any(lists.values()) and (not has_data or 0 in map(data.get, _COUNT_FIELDS)):
        return Failure(_as_text(lists), is_empty=True)
    return None


def _is_about_problems(name: str) -> bool:
    return bool(_FAILURE.search(name) or re.search("err|warn|fail|skip|conflict", name.lower()))


def _failed_fields(record: dict[str, Any], tool: str) -> Iterator[str]:
    """The fields that report a failure, in the ways in which APIs do."""
    is_failed: object
    for key, value in record.items():
        name = key.lower()
        if value is False:
            reasons = (record[other] for other in record if _REASON_FIELD.fullmatch(other.lower()))
            has_reason = any(map(_CAUSE_FIELD.fullmatch, record)) or any(
                may_be_negative(str(each)) for each in reasons
            )
            is_verdict = _VERDICT_FIELD.fullmatch(name) or _DONE_COUNT.search(name)
            is_failed = is_verdict or has_reason or stems(key) & stems(tool)
            # `"timed_out": false` is good news, and so is `"published": false` after `unpublish`.
            is_failed = is_failed and not _is_about_problems(key.replace("_", " "))
            is_failed = is_failed and f"un{name[:5]}" not in tool
        elif _ERROR_FIELD.fullmatch(name) or name in ("rejected", "bounced", "timed_out"):
            is_failed = value and value not in ("none", "None", "0")
        elif isinstance(value, str) and _STATUS_FIELD.fullmatch(name):
            is_failed = len(value) < 40 and _FAILURE.search(value.replace("_", " "))
        elif isinstance(value, str) and _REASON_FIELD.fullmatch(name):
            is_failed = _NOT_DONE.match(without_all_clears(value))
        elif type(value) is int:
            is_http = name.startswith(("status", "http", "code")) and 400 <= value < 600
            is_failed = is_http or (value and name.startswith(("exit", "returncode")))
        else:
            is_failed = False
        if is_failed:
            yield key


def _line_at(text: str, position: int) -> str:
    end = text.find("\n", position)
    return text[text.rfind("\n", 0, position) + 1 : end if end >= 0 else None].strip()


def _as_text(value: Any) -> str:
    return orjson.dumps(value).decode()
