"""`error`, where each exception began, and `incomplete_trace`."""

import re
from collections import defaultdict
from collections.abc import Iterator

from hoptrace_analysis.content import payloads
from hoptrace_analysis.findings.defects import find_defect
from hoptrace_analysis.findings.payloads import last_model_call
from hoptrace_analysis.model import Finding, FindingKind, Role, Run, Severity, Step

_PARSING = re.compile(r"JSON|Pars|Decode|Validation|ModelBehavior|SyntaxError|YAML", re.IGNORECASE)
_MISUSE = re.compile(r"(?:Key|Value|Type|Index|Attribute|Lookup|Assertion)Error")
_QUOTED = re.compile(r"""['"]([^'"]{2,})['"]""")


def detect_errors(run: Run) -> Iterator[Finding]:
    alike: dict[object, list[Step]] = defaultdict(list)
    for origin, is_fatal in run.errors.items():
        if origin.role is not Role.SETTLE:
            alike[origin.turn.agent, origin.span.name, origin.error, is_fatal].append(origin)
    for first, *more in alike.values():
        cause = _model_call_behind(run, first) or first
        where = "" if first.role is Role.AGENT else f" (in {first.span.name})"
        times = f", {len(more) + 1} times" if more else ""
        why = "" if cause is first else f", on the answer of {cause.span.name}"
        yield Finding(
            ERROR,
            first,
            cause,
            f"{first.error}{where}{times}{why}",
            first.end,
            fails_run=run.errors[first],
            evidence=more,
            excerpt=None if cause is first else payloads.answer_of(cause).text,
        )


def _model_call_behind(run: Run, failed: Step) -> Step | None:
    """The model call whose answer this step failed on."""
    turn = failed.turn
    is_call = failed.role in (Role.TOOL, Role.MODEL)
    call = last_model_call(turn, failed.start - 1 if is_call else failed.end)
    if call is None or failed.role is Role.MODEL:
        return None
    kind, _, message = (failed.error or "").partition(":")
    said = payloads.answer_of(call).text
    if said and find_defect(said):
        return call
    # What it was handed is the likelier thing to have choked on.
    handed = {finding.step for finding in run.findings if finding.cause is not call}
    if any(h.payload_step in handed or h.target in handed for h in turn.inbound):
        return None
    if _PARSING.search(kind) or any(c.hit_token_limit and c.step is call for c in turn.calls):
        return call
    whole = payloads.output_of(call).text
    if whole is None or not _MISUSE.search(kind):
        return None
    is_quoted = any(quoted in whole for quoted in _QUOTED.findall(message))
    lacks_key = kind == "KeyError" and (said or "").lstrip().startswith("{")
    has_its_arguments = failed.role is Role.TOOL and (failed.label or "?") in whole
    return call if is_quoted or lacks_key or has_its_arguments else None


def detect_incomplete_trace(run: Run) -> Iterator[Finding]:
    gaps = [repair for repair in run.repairs if repair.means_incomplete]
    if not gaps:
        return
    unfinished = (gap.step for gap in gaps if gap.kind == "unfinished")
    if working := sorted((s for s in unfinished if s.role is Role.AGENT), key=lambda s: s.start):
        step = working[-1]
        names = ", ".join(dict.fromkeys(each.turn.agent for each in working))
        summary = f"still working when the trace ends: {names}"
    else:
        step = gaps[0].step
        more = f" (and {len(gaps) - 1} more)" if len(gaps) > 1 else ""
        summary = f"{step.span.name} {gaps[0].note}{more}"
    yield Finding(INCOMPLETE_TRACE, step, step, summary, step.end, evidence=[g.step for g in gaps])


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
