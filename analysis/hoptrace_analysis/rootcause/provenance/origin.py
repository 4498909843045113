"""Says where a quote entered a run, and in what way."""

from dataclasses import dataclass, field, replace

from hoptrace_analysis.content import answers
from hoptrace_analysis.findings.answers.evidence import is_made_up
from hoptrace_analysis.model import Role, Run, Step
from hoptrace_analysis.rootcause.provenance.copies import producer_of
from hoptrace_analysis.rootcause.provenance.dropped import Drop, find_drop
from hoptrace_analysis.rootcause.provenance.hop import Hop, locate, with_whole_values
from hoptrace_analysis.rootcause.provenance.restatements import given_to
from hoptrace_analysis.rootcause.provenance.transcript import Entry, Transcript
from hoptrace_analysis.rootcause.provenance.walk import walk_back
from hoptrace_analysis.text import matching, passages
from hoptrace_analysis.text.passages import best_match, sentence_at
from hoptrace_analysis.text.words import WORD, squash

_KINDS = {"instructions": "request", "history": "request", "model": "model", "state": "state"}
_CHANGED_LIKENESS = 0.74
_SHORT_PROMPT = 2000
_NAME_LIKENESS = 75


@dataclass(slots=True)
class Provenance:
    kind: str  # "request", "tool", "state", "model" or "dropped".
    step: Step
    path: list[Hop]  # From the origin to the answer. For a dropped requirement, up to the drop.
    drop: Drop | None = None
    given: list[Entry] = field(default_factory=list)  # For a model call, what it had been given.
    # For a model call: "changed", "computed" or "unsourced", or None if its prompt is unknown.
    change: str | None = None
    stated: str | None = None  # The words in which the origin put it.
    is_new: bool = False  # Its prompt has no such value, in any form.
    nearest: str | None = None
    nearest_excerpt: str | None = None


def trace_quote(transcript: Transcript, run: Run, quote: str) -> Provenance | None:
    """None if the quote is not in the run."""
    entries = [entry for entry in transcript.entries if entry.step.span.trace_id in run.trace_ids]
    said = [e for e in entries if e.kind not in ("request", "input") and not e.is_conversation]
    if (start := locate(quote, said)) is None and (whole := with_whole_values(quote, entries)):
        quote, start = whole, locate(whole, said)
    requested = locate(quote, _requests(transcript, run, entries))
    if requested and not _is_in_answer(quote, start, requested, said):
        if drop := find_drop(transcript, requested):
            carried = [hop for e in said if e.at_ns < drop.step.start and (hop := _kept(quote, e))]
            given = transcript.prompt(drop.step)[0] if drop.step.role is Role.MODEL else []
            return Provenance("dropped", drop.step, [requested, *carried[-5:]], drop, given)
        start = start if start and _is_exact(quote, start) else requested
    start = start or locate(quote, entries) or _in_history(transcript, run, quote)
    if start is None:
        return None
    path = walk_back(transcript, start)
    origin = path[0].entry
    result = Provenance(_kind(origin), origin.step, path)
    typed = (
        r.asked_by for r in origin.step.turn.results if r.step is origin.step and is_made_up(r)
    )
    if call := next(typed, None):
        result.kind, result.step, result.change = "model", call, "computed"
        result.nearest = "the output of code in which it had typed the figures"
    elif origin.kind == "model":
        _explain(transcript, result)
    elif origin.arguments and origin.arguments.text:
        result.given = [replace(origin, kind="arguments", document=origin.arguments)]
    return result


def _in_history(transcript: Transcript, run: Run, quote: str) -> Hop | None:
    """The words may be only in the conversation that the run's last prompt repeats."""
    last = next((call.step for call in reversed(run.calls) if call.request), None)
    if last is None or (hop := locate(quote, transcript.prompt(last)[0])) is None:
        return None
    return producer_of(transcript, hop, last) or hop


def _requests(transcript: Transcript, run: Run, entries: list[Entry]) -> list[Entry]:
    requests = [entry for entry in entries if entry.kind == "request"]
    if first_call := next((call.step for call in run.calls if call.request), None):
        requests += (each for each in transcript.prompt(first_call)[0] if each.kind == "request")
    return requests[::-1]


def _is_exact(quote: str, hop: Hop) -> bool:
    return squash(quote) in hop.entry.document.squashed


def _is_in_answer(quote: str, start: Hop | None, requested: Hop, said: list[Entry]) -> bool:
    """Whether the quote was taken from the answer, rather than from the request."""
    if start is None:
        return False
    answer = next((entry for entry in reversed(said) if not entry.is_secondary), said[-1])
    if start.entry.at_ns < answer.at_ns:
        return not _is_exact(quote, requested) and start.match.score > requested.match.score
    return _is_exact(quote, start) or not _is_exact(quote, requested)


def _kept(quote: str, entry: Entry) -> Hop | None:
    return None if entry.is_secondary else locate(quote, [entry])


def _kind(origin: Entry) -> str:
    if origin.kind in ("result", "message", "input"):
        # No model call that was recorded said it. One that was not recorded may have.
        turn = (origin.kind == "input" and origin.step.turn.caller) or origin.step.turn
        calls = (call.step for call in turn.calls if call.request)
        if any(not answers.whole_text(answers.answer_of(call)) for call in calls):
            return "model"
        return "request" if origin.kind == "input" and not turn.start_step else "tool"
    return _KINDS.get(origin.kind, origin.kind)


def _explain(transcript: Transcript, result: Provenance) -> None:
    """Say how a model came by the claim: by changing or computing a value, or from nothing."""
    from hoptrace_analysis.text import arithmetic

    entry, match, claim, _ = result.path[0]
    result.given = given_to(transcript, entry)
    result.stated = entry.document.text[match.start : match.end].strip()
    if not transcript.prompt(entry.step)[1]:
        return
    result.change = "unsourced"
    documents = [each.document for each in result.given]
    new = passages.missing_values(claim, documents)
    if not new:
        _nearest_words(result)
        return
    value, result.is_new = new[0], True
    written = entry.document.text[value.start : value.end].strip() or value.text
    result.stated = value.sign_text + written
    sources = {source: document for document in documents for source in document.values}
    near = matching.nearest(value, sources)
    is_typo = near is not None and near[1] >= 0.85
    earlier = [each for each in entry.document.values if each.key not in value.key]
    # The figures beside it in the answer are the likeliest operands.
    # A system prompt's examples are full of numbers, so it counts only if it is short.
    material = (
        e.document
        for e in result.given
        if e.kind != "instructions" or len(e.document.text) < _SHORT_PROMPT
    )
    operands = [source for document in material for source in document.values]
    attempts = () if is_typo else (earlier, operands, [*operands, *earlier])
    formulas = (arithmetic.explain(value, each, is_strict=True) for each in attempts)
    formula = next(filter(None, formulas), None)
    if formula:
        result.change, result.nearest = "computed", formula
    elif near:
        text = sources[near[0]].text
        result.change = "changed" if near[1] >= _CHANGED_LIKENESS else "unsourced"
        result.nearest = near[0].sign_text + text[near[0].start : near[0].end].strip()
        result.nearest_excerpt = sentence_at(text, near[0].start)
    else:
        _nearest_words(result)


def _nearest_words(result: Provenance) -> None:
    """Find a name that is spelled almost the same, or else the passage with most of its words."""
    from rapidfuzz import fuzz

    claim, stated = result.path[0].claim, result.stated or ""
    texts = [entry.document.text for entry in result.given]
    if not claim.values and stated[:1].isupper():
        alignments = ((fuzz.partial_ratio_alignment(stated, text), text) for text in texts)
        found = [(a.score, a.dest_start, a.dest_end, text) for a, text in alignments if a]
        score, start, end, text = max(found, default=(0, 0, 0, ""))
        if _NAME_LIKENESS <= score < 100:
            rest = WORD.match(text, end - 1)
            result.change, result.nearest = (
                "changed",
                text[start : rest.end() if rest else end].strip(" \"'*,.:"),
            )
            result.nearest_excerpt = sentence_at(text, start)
            return
    words = claim._replace(values=[], words=dict.fromkeys(claim.context, 0.5) | claim.words)
    matches = ((best_match(words, entry.document), entry) for entry in reversed(result.given))
    scored = [(match.score, match.start, entry) for match, entry in matches if match]
    if scored:
        _, start, entry = max(scored, key=lambda each: each[0])
        result.nearest = result.nearest_excerpt = sentence_at(entry.document.text, start)
