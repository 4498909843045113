"""The result of checking one budget, and its figures in words."""

from dataclasses import dataclass, field

from hoptrace_analysis.formatting.humanize import UNKNOWN, count, duration, money, percent, plural
from hoptrace_analysis.reports.budgets.budget_file import ERROR_RATE, Multiple

OK, BREACHED, UNKNOWN_STATUS = "ok", "breached", "unknown"


@dataclass(slots=True)
class Result:
    budget: str
    agent: str | None
    limit: float | None
    actual: float | None
    run_id: str | None = None
    detail: str | None = None
    unpriced_calls: int | None = None
    where: str | None = None
    usual: float | None = None
    cause: str | None = None
    status: str = field(init=False)
    # The tools or problems that breach the budget, by name or id, each with its cause and a run.
    offenders: dict[str, tuple[str, str]] = field(default_factory=dict)
    # For spending: the start and end of the hour or day that `actual` is of.
    interval_ns: tuple[int, int] | None = None

    def __post_init__(self) -> None:
        if self.limit is None or self.actual is None:
            self.status = UNKNOWN_STATUS
        else:
            self.status = BREACHED if self.actual > self.limit else OK

    def set_unknown(self, why: str) -> None:
        self.status, self.detail = UNKNOWN_STATUS, why

    def compare_with_usual(self, multiple: Multiple, usual: float, unpriced_calls: int) -> None:
        """Set the limit from the usual figure, which leaves out these calls."""
        self.usual, self.limit = usual, round(usual * multiple.factor, 12)
        self.__post_init__()
        ratio = f"{(self.actual or 0) / usual:,.2f}x the usual {format_amount(self.budget, usual)}"
        self.detail = ", ".join(filter(None, (ratio, self.detail)))
        if unpriced_calls and self.status == BREACHED:  # The true limit is higher.
            self.set_unknown(f"the usual {_excludes(unpriced_calls)}")

    def account_for_unpriced(self, unpriced_calls: int, is_allowed: bool) -> None:
        self.unpriced_calls = unpriced_calls
        if unpriced_calls and not is_allowed and self.status == OK:
            self.set_unknown(f"it {_excludes(unpriced_calls)}")
        if unpriced_calls and not self.actual:
            self.actual = None


def _excludes(unpriced_calls: int) -> str:
    return f"excludes {plural(unpriced_calls, 'unpriced call')}; see `hoptrace doctor`"


def format_amount(budget: str, amount: float | None, unpriced_calls: int | None = 0) -> str:
    if amount is None:
        return UNKNOWN
    if budget.endswith("_usd"):
        return money(amount, unpriced_calls or 0)
    if budget.endswith("_s"):
        return duration(amount)
    return percent(amount) if budget == ERROR_RATE else count(int(amount))
