"""The sentences under a verdict's headline, for the page and for the HTML file."""

from hoptrace_analysis.findings import KINDS
from hoptrace_analysis.formatting.humanize import money, share
from hoptrace_analysis.reports.run.postmortem import Postmortem
from hoptrace_analysis.rootcause.verdict import VerdictKind

# Some verdicts end with these sentences. Here every run has its coverage, and its own offer.
_SHOWN_APART = ("Checked: ", "Not checked: ", "To trace ")


def details(report: Postmortem) -> str:
    sentences = report.verdict_parts.details
    return " ".join(each for each in sentences if not each.startswith(_SHOWN_APART))


def coverage(report: Postmortem) -> dict[str, str]:
    """What was checked and what was not, by label."""
    if report.verdict_parts.kind is VerdictKind.NOT_A_RUN:
        return {}
    return {
        "Checked": f"{', '.join(report.checked)}.",
        "Not checked": f"{'; '.join(report.not_checked)}.",
    }


def after_agent(agent: str, reason: str) -> str:
    """A suspect's reason as it reads after its agent's name, which it may itself begin with."""
    is_subject = reason.startswith((f"{agent} ", f"{agent}'s "))
    return reason.removeprefix(agent) if is_subject else f": {reason}"


def waste(report: Postmortem, unpriced: int) -> str | None:
    if not report.wasted_usd:
        return None
    whole = "known cost" if report.unpriced_calls else "run"
    is_estimate = any(KINDS[kind].is_estimate for kind in report.findings["kind"])
    about = "an estimated " if is_estimate else ""
    return (
        f"The findings wasted {about}{money(report.wasted_usd, unpriced)}, "
        f"{share(report.wasted_usd, report.cost_usd)} of the {whole}."
    )


def rests_on_finding(report: Postmortem) -> bool:
    """Whether the first suspect is a finding. If not, waste beside it would seem to be its own."""
    return next(iter(report.suspects["kind"]), None) in KINDS
