"""The little that the detectors need to know about a model call's prompt.

A store keeps long prompts apart, so it writes this note on the span when that arrives. For any
other span the note is worked out on demand. It holds observations and no verdicts, so that a better
detector also applies to old runs.
"""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import orjson

from hoptrace._protocol.content_keys import PROMPT_NOTE
from hoptrace_analysis.content import answers, call_messages, outlines, payloads, tools
from hoptrace_analysis.content.message_formats import ChatMessage
from hoptrace_analysis.model import Answer, Step
from hoptrace_analysis.model.attributes import parse_json, parse_object
from hoptrace_analysis.model.span import ABRIDGED
from hoptrace_analysis.text import claims

_FIGURE = re.compile(
    r"(?:(?<![\w.)%+-])[-−])?(?:[$€£] ?)?\d(?:[\d:]|[.,'’\u00a0\u202f/-](?=\d)| (?=\d{3}\b))*"
    r"(?: ?[^\W\d_]{1,12}| ?[%€°]\w?)?"
)
_RECORD_ID = re.compile(r'"([A-Z]{2,6}[-_]?\d{3,12})"')
_QUESTION = re.compile(r"(?:\A|(?<=[.!?\n]))[^.!?\n]{0,300}\?")
_WORD = re.compile(r"[^\W\d_]{4,}")
_RESULT_LABEL = re.compile(r"\s*(?:Call id: \S+\s*)?(?:Observation|Error|Tool (?:result|output)):")
_FIRST_FIGURES, _LAST_FIGURES = 100, 200
_MAX_RESULTS = 6
_RESULT_CHARS = 600
_QUESTION_CHARS = 300
_PROSE_SPACES = 5


class Sources(NamedTuple):
    """How a call's answer relates to its prompt."""

    is_whole: bool = False  # All of the prompt was recorded, and it is all text.
    new_claims: tuple[str, ...] = ()  # The answer's specifics that the prompt lacks word for word.
    on_new_subjects: tuple[str, ...] = ()  # Those in a clause whose other words it lacks too.
    figures: str = ""  # The prompt's figures, one on each line, if there are new claims.
    has_more_figures: bool = False
    results: tuple[tuple[str, str], ...] = ()  # Its last tool results: the request, and the start.
    earlier_results: int = 0
    question: str = ""  # The start of the user's last message.
    given_share: float = 0.0  # Of the answer's words, those in the system and user messages.


def write(call: Step, prompt: str | None, others: Mapping[str, Any]) -> str:
    """`prompt` is the call's input, as it was recorded, and `others` its other attributes."""
    offered, answer = tools.offered_to_call(call), answers.answer_of(call)
    requested = {request.name for request in answer.requests}
    sources = _read_sources(call)._asdict()
    note: dict[str, Any] = {
        "tools": {name: offered[name] if name in requested else None for name in offered},
        "sources": {key: value for key, value in sources.items() if value},
    }
    if outline := outlines.outline_of(call, prompt, others):
        note["outline"] = outlines.encode(outline)
    return orjson.dumps(note).decode()


def tools_of(call: Step) -> tools.Tools:
    """The tools on offer. Only those that the answer asks for are sure to have their schemas."""
    if ABRIDGED in call.span.attributes:
        return parse_object(_stored(call).get("tools"))
    return tools.offered_to_call(call)


def sources_of(call: Step) -> Sources:
    if ABRIDGED not in call.span.attributes:
        return _read_sources(call)
    stored = parse_object(_stored(call).get("sources"))
    return Sources(**{name: stored[name] for name in Sources._fields if name in stored})


def outline_of(call: Step) -> outlines.Outline | None:
    if ABRIDGED in call.span.attributes:
        return outlines.decode(_stored(call).get("outline"))
    return outlines.outline_of(call, payloads.input_of(call).text, call.span.attributes)


def prompt_step(call: Step) -> Step:
    """Of the nested spans that report a call, the one with its prompt."""
    others = [step for step in (call.parent, *call.children) if step and _reports_a_call(step)]
    return next(filter(_has_prompt, (call, *others)), call) if others else call


def _reports_a_call(step: Step) -> bool:
    attributes = step.span.attributes
    return (
        step.request is not None
        or ABRIDGED in attributes
        or call_messages.ADK_REQUEST in attributes
    )


def _has_prompt(step: Step) -> bool:
    attributes = step.span.attributes
    is_marked = ABRIDGED in attributes or call_messages.ADK_REQUEST in attributes
    return is_marked or payloads.input_of(step).text is not None


def may_have_new_claims(call: Step) -> bool:
    """A quick test, which most calls fail."""
    if ABRIDGED in call.span.attributes:
        return '"new_claims"' in str(call.span.attributes.get(PROMPT_NOTE))
    return (
        claims.has_claims(prose_of(answers.answer_of(call)))
        and payloads.input_of(call).text is not None
    )


def prose_of(answer: Answer) -> str:
    """What the answer says, in its text, or in a tool's arguments that are sentences or ids."""
    texts = [answer.text]
    for request in answer.requests:
        texts += _RECORD_ID.findall(request.arguments)
        if request.arguments.count(" ") >= _PROSE_SPACES:
            values = parse_object(request.arguments).values()
            texts += (v for v in values if isinstance(v, str) and v.count(" ") >= _PROSE_SPACES)
    return "\n".join(texts)


def tool_results(prompt: list[ChatMessage]) -> list[tuple[int, str, str]]:
    """Each tool result in a prompt: the index of its message, its request, and its text."""
    found, requests = [], []
    for index, message in enumerate(prompt):
        text = "\n".join(part.text for part in message.parts)
        if message.role == "assistant":
            calls = [f"{part.name} {part.text}" for part in message.parts if part.kind == "call"]
            requests = calls or [text]
        elif message.role == "tool" or (requests and _RESULT_LABEL.match(text)):
            request = requests.pop(0) if len(requests) > 1 else "".join(requests)
            found.append((index, request, answers.without_labels(text)))
    return found


def _stored(call: Step) -> dict[str, Any]:
    return parse_object(call.span.attributes.get(PROMPT_NOTE))


def _read_sources(call: Step) -> Sources:
    answer = answers.answer_of(call)
    prose = prose_of(answer)
    stated = claims.find_claims(prose)
    # Most calls of a loop only ask for a tool, and reading their prompts would slow ingestion.
    if not prose.strip() or (answer.requests and not stated):
        return Sources()
    recorded = payloads.input_of(call)
    if answer.requests and all(claim.text in (recorded.text or "") for claim in stated):
        return Sources()
    prompt = call_messages.prompt(call)
    parts = [part for message in prompt for part in message.parts]
    text = "\n".join(answers.plain(part.text) for part in parts) or recorded.text or ""
    has_media = any(part.name == "data" and not _is_data(part.text) for part in parts)
    is_cut = recorded.is_truncated or any(message.left_out for message in prompt)
    new_claims = claims.not_quoted_in(stated, text)
    minor = [] if answer.requests else claims.not_quoted_in(claims.find_minor_claims(prose), text)
    on_new_subjects = claims.on_new_subjects([*new_claims, *minor], prose, text)
    new_claims += (claim for claim in minor if claim in on_new_subjects)
    figures = list(dict.fromkeys(_FIGURE.findall(text))) if new_claims else []
    count = len(figures)
    del figures[_FIRST_FIGURES:-_LAST_FIGURES]
    results = tool_results(prompt)
    indexes = {index for index, _, _ in results}
    given = [m for i, m in enumerate(prompt) if m.role != "assistant" and i not in indexes]
    texts = ["\n".join(part.text for part in message.parts) for message in given]
    return Sources(
        bool(text) and not is_cut and not has_media,
        tuple(claim.text for claim in new_claims),
        tuple(claim.text for claim in on_new_subjects),
        "\n".join(figures),
        count > len(figures),
        tuple(
            (_shorten(request), _shorten(result)) for _, request, result in results[-_MAX_RESULTS:]
        ),
        max(len(results) - _MAX_RESULTS, 0),
        (texts[-1] if texts else text)[:_QUESTION_CHARS],
        0.0 if results else _share_in(answers.without_code(prose), "\n".join(texts) or text),
    )


def _is_data(text: str) -> bool:
    """Whether a part that is not text is JSON data, rather than an image or a file."""
    value = parse_json(text)
    kinds = ("image", "file", "audio", "document", "blob", "uri", "inline")
    return isinstance(value, dict) and not any(k in f"{value.get('type')}{[*value]}" for k in kinds)


def _shorten(text: str) -> str:
    """Keep both ends, as a log reports its outcome last."""
    half = _RESULT_CHARS // 2
    return text if len(text) <= _RESULT_CHARS else f"{text[:half]}\n…\n{text[-half:]}"


def _share_in(answer: str, given: str) -> float:
    given = _QUESTION.sub("", given).casefold()  # A question gives no answer to itself.
    words = sorted(set(_WORD.findall(answer.casefold())))[:200]
    return round(sum(word[:5] in given for word in words) / len(words), 2) if words else 0.0
