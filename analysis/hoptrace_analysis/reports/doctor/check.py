"""A check, and the queries that several checks share."""

from typing import NamedTuple


class Check(NamedTuple):
    name: str
    # "warning" if figures are missing or wrongly attributed, "note" if they are complete.
    severity: str
    unit: str
    # Completes a phrase that starts with a count and the unit, such as "3 spans".
    problem: str
    fix: str
    # Selects a row for each occurrence: (example, count, run_id, run_start_ns, span_id).
    sql: str


def select_repairs(*kinds: str) -> str:
    return f"""
        select name, 1, run_id, run_start_ns, span_id
        from internal.repairs where kind in {list(kinds)}
    """


def select_incidents(kind: str, run_id: str = "null") -> str:
    return f"""
        select cause, cases, {run_id}, run_start_ns, null
        from internal.incidents where kind = '{kind}'
    """


def select_model_calls(where: str, example: str = "coalesce(name, '(no model name)')") -> str:
    return f"""
        select {example}, 1, run_id, run_start_ns, span_id
        from internal.calls where kind = 'model' and {where}
    """
