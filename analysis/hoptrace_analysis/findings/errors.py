"""Detects `error`, at the step where each exception began, and `incomplete_trace`."""

import re
from collections import defaultdict
from collections.abc import Iterator

from hoptrace_analysis.content import answers, payloads, results
from hoptrace_analysis.content.turn_payloads import last_model_call
from hoptrace_analysis.dialects import otel
from hoptrace_analysis.findings.defects import find_defect
from hoptrace_analysis.findings.signatures import error_signature
from hoptrace_analysis.model import Finding, FindingKind, Role, Run, Severity, Step, Turn
from hoptrace_analysis.model.attributes import parse_object
from hoptrace_analysis.text import outcomes

_PARSE_ERROR = re.compile(
    r"JSON|Pars|Decode|Validation|ModelBehavior|SyntaxError|YAML", re.IGNORECASE
)
_BAD_VALUE_ERROR = re.compile(r"(?:Key|Value|Type|Index|Attribute|Lookup|Assertion)Error")
_MAX_CAUSES = 10  # Any further repeats of an error are counted with the last of these.
_MIN_QUOTE_CHARS = 8
_QUOTED = re.compile(r"""['"]([^'"]{2,})['"]""")


def detect_errors(run: Run) -> Iterator[Finding]:
    for cause, (first, *repeats) in _by_cause(run):
        where = "" if first.role is Role.AGENT else f" (in {first.span.name})"
        times = f", {len(repeats) + 1} times" if repeats else ""
        why = "" if cause is first else f", on the answer of {cause.span.name}"
        yield Finding(
            ERROR,
            first,
            cause,
            f"{first.error}{where}{times}{why}",
            first.end,
            fails_run=run.errors[first],
            evidence=repeats,
            excerpt=None if cause is first else _excerpt(cause),
            signature=error_signature(first),
        )


def _by_cause(run: Run) -> Iterator[tuple[Step, list[Step]]]:
    """Equal errors are one finding, unless each came from another model call."""
    groups: dict[object, list[Step]] = defaultdict(list)
    for origin, is_fatal in run.errors.items():
        if origin.role is not Role.SETTLE:
            groups[origin.turn.agent, origin.span.name, origin.error, is_fatal].append(origin)
    for same in groups.values():
        causes: dict[Step | None, list[Step]] = defaultdict(list)
        for failed in same[:_MAX_CAUSES]:
            cause = _answer_that_broke(run, failed) or _request_behind(run, failed)
            causes[cause].append(failed)
        causes[cause] += same[_MAX_CAUSES:]
        yield from ((cause or failed[0], failed) for cause, failed in causes.items())


def _excerpt(call: Step) -> str | None:
    return answers.whole_text(answers.answer_of(call)) or payloads.answer_of(call).text


def _request_behind(run: Run, failed: Step) -> Step | None:
    """The model call whose request the failed step was carrying out."""
    call = _call_before(run, failed)
    if call is None or _is_outage(failed, call) or _had_bad_input(run, failed.turn):
        return None
    return call


def _is_outage(failed: Step, call: Step) -> bool:
    """An error may quote the request, in which a 500 or a "timed out" means nothing."""
    if not outcomes.is_outage(failed.error):
        return False
    answer, error = answers.answer_of(call), otel.whole_error(failed.span)
    values = (v for each in answer.requests for v in parse_object(each.arguments).values())
    for quote in map(str.strip, (*answer.text.splitlines(), *map(str, values))):
        error = error.replace(quote, "") if len(quote) >= _MIN_QUOTE_CHARS else error
    return outcomes.is_outage(error)


def _call_before(run: Run, failed: Step) -> Step | None:
    if failed.role is Role.TOOL:
        return results.request_behind(failed.turn, failed.start, failed.label)
    # A step of an agent's loop makes one model call, and then acts on the answer.
    calls = [child for child in failed.children if child.role is Role.MODEL]
    is_loop_step = failed.role is Role.OTHER and len(calls) == 1 and failed.turn.start_step
    if not is_loop_step or calls[0].error is not None:
        return None
    answer = answers.answer_of(calls[0])
    is_request = answer.requests or answers.has_code(answer)
    return calls[0] if is_request or not run.errors[failed] else None


def _had_bad_input(run: Run, turn: Turn, other_than: Step | None = None) -> bool:
    flagged = {f.step for f in run.findings if f.cause is not other_than}
    return any(h.payload_step in flagged or h.target in flagged for h in turn.inbound)


def _answer_that_broke(run: Run, failed: Step) -> Step | None:
    """The model call whose answer made this step fail, if the error itself points to one."""
    turn = failed.turn
    is_call = failed.role in (Role.TOOL, Role.MODEL)
    call = last_model_call(turn, failed.start - 1 if is_call else failed.end)
    if call is None or failed.role is Role.MODEL:
        return None
    kind, _, message = (failed.error or "").partition(":")
    answer = payloads.answer_of(call).text
    if answer and find_defect(answer):
        return call
    # If the turn received a bad payload, that is the more likely cause.
    if _had_bad_input(run, turn, call):
        return None
    if _PARSE_ERROR.search(kind) or any(c.hit_token_limit and c.step is call for c in turn.calls):
        return call
    response = payloads.output_of(call).text
    if response is None or not _BAD_VALUE_ERROR.search(kind):
        return None
    is_quoted = any(quoted in response for quoted in _QUOTED.findall(message))
    lacks_key = kind == "KeyError" and (answer or "").lstrip().startswith("{")
    has_its_arguments = failed.role is Role.TOOL and (failed.label or "?") in response
    return call if is_quoted or lacks_key or has_its_arguments else None


def detect_incomplete_trace(run: Run) -> Iterator[Finding]:
    gaps = [repair for repair in run.repairs if repair.means_incomplete]
    if not gaps:
        return
    unfinished = (gap.step for gap in gaps if gap.kind == "unfinished")
    if running := sorted((s for s in unfinished if s.role is Role.AGENT), key=lambda s: s.start):
        step = running[-1]
        names = ", ".join(dict.fromkeys(each.turn.agent for each in running))
        summary = f"still working when the trace ends: {names}"
        signature = "still working when the trace ends"
    else:
        step = gaps[0].step
        repeats = f" (and {len(gaps) - 1} more)" if len(gaps) > 1 else ""
        summary = f"{step.span.name} {gaps[0].note}{repeats}"
        signature = "spans are missing or unfinished"
    yield Finding(
        INCOMPLETE_TRACE,
        step,
        step,
        summary,
        step.end,
        evidence=[g.step for g in gaps],
        signature=signature,
    )


ERROR = FindingKind(
    name="error",
    severity=Severity.HANDLED,
    title="Error",
    advice="Open the step where the error began, and check the input that it was given.",
    detector=detect_errors,
)

INCOMPLETE_TRACE = FindingKind(
    name="incomplete_trace",
    severity=Severity.MEDIUM,
    title="Incomplete trace",
    advice="Wait for the run to end. If it has ended, export every process's spans to this store "
    "and flush before exit.",
    detector=detect_incomplete_trace,
    needs_content=False,
    wastes_calls=False,
)
