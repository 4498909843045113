"""A model call's prompt as chat: what is new in it, with the rest folded."""

from hoptrace_analysis.content.chat import ChatMessage
from hoptrace_analysis.formatting.humanize import plural
from hoptrace_analysis.model import Step
from hoptrace_analysis.reports.run.prompt_changes import Stretch, prompt_changes
from hoptrace_analysis.reports.run.prompt_gaps import recover_gap
from hoptrace_dashboards.components import payloads
from hoptrace_dashboards.components.folds import Folds, fold_key
from hoptrace_dashboards.markup import Content, Node, el
from hoptrace_dashboards.state.page_context import PageContext
from hoptrace_dashboards.state.run_cache import RunDetails

_MIN_FOLDED = 2  # A shared system prompt alone does not make a loop.
_NOT_RECORDED = "They were not recorded, and earlier calls do not show what they were."
_CONFIRMED = "Recovered from earlier calls. The digest of this prompt confirms them."
_UNCONFIRMED = (
    "They were not recorded for this call. Earlier calls had these in their place. The prompt was "
    "masked or shortened, so nothing confirms that they were sent unchanged."
)


def prompt_messages(context: PageContext, run: RunDetails, step: Step) -> list[Content]:
    """The content of a `.chat`. Empty if the prompt was not recorded as messages."""
    folds = Folds(context.address)
    stretches = prompt_changes(context.query, run.loaded.run, step).stretches
    repeated = sum(len(each.messages) for each in stretches if each.kind == "repeated")

    def show(stretch: Stretch) -> Content:
        if stretch.kind == "gap":
            return [_gap(context, run, step, gap) for gap in stretch.messages]
        if stretch.kind == "repeated" and repeated >= _MIN_FOLDED:
            label = f"{plural(len(stretch.messages), 'message')}, as in the previous call"
            return payloads.folded_messages(stretch.messages, label, folds)
        return payloads.chat_messages(stretch.messages, folds)

    return [show(stretch) for stretch in stretches]


def _gap(context: PageContext, run: RunDetails, step: Step, gap: ChatMessage) -> Node:
    """The search reads several long prompts, so it waits until it is asked for."""
    folds, key = Folds(context.address), fold_key("gap", step.span.span_id)
    found: Content = None
    if folds.is_open(key):
        found = el("p.note", _NOT_RECORDED)
        if recovered := recover_gap(context.query, run.loaded.run, step):
            note = el("p.note", _CONFIRMED if recovered.is_confirmed else _UNCONFIRMED)
            found = [note, payloads.each_message(recovered.messages, folds)]
    toggle = folds.toggle(key, "Look for them in earlier calls")
    return el(".folded", payloads.gap_notice(gap), toggle, found)
