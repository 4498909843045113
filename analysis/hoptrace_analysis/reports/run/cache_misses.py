"""What a post-mortem adds on cache misses: those between runs, and where each prompt changed."""

from copy import copy

from hoptrace_analysis.content.outlines import is_cache_hit
from hoptrace_analysis.content.prompt_notes import outline_of, prompt_step
from hoptrace_analysis.errors import HoptraceError
from hoptrace_analysis.findings import cache
from hoptrace_analysis.findings.waste import count_waste
from hoptrace_analysis.model import Call, Run, Step
from hoptrace_analysis.reports import Query
from hoptrace_analysis.reports.run.load_run import load_run
from hoptrace_analysis.reports.run.whole_spans import restore_prompts

_DAY_NS = 24 * 3600 * 10**9
_MAX_AGENTS = 4
_MAX_SPANS = 3000  # A larger run takes too long to load.
_MAX_EXCERPTS = 20
# The last two runs in which the agent called the model, from the same session if it has any.
_EARLIER_RUNS = f"""
select run_id from (
    select run_id, max(start_ns) as last_ns from internal.calls
    where run_start_ns between $at - {_DAY_NS} and $at and start_ns < $at
        and agent = $agent and name = $model and run_id <> $run
    group by run_id
) join (
    select run_id, session, spans from internal.runs
    where run_start_ns between $at - {_DAY_NS} and $at
) using (run_id)
where spans <= {_MAX_SPANS}
order by coalesce(session = $session::varchar, false) desc, last_ns desc, run_id limit 2
"""


def add_misses_between_runs(query: Query, run: Run) -> None:
    """They depend on other runs, so they are not stored with the facts."""
    earlier: dict[str, Run] = {}
    for call in _cold_first_calls(run)[:_MAX_AGENTS]:
        parameters = {"at": call.step.start, "agent": call.step.turn.agent, "run": run.id}
        parameters |= {"model": call.request and call.request.model, "session": run.session}
        for run_id in set(query(_EARLIER_RUNS, parameters)["run_id"]) - earlier.keys():
            try:
                earlier[run_id] = load_run(query, run_id).run
            except HoptraceError:  # It has just been changed or removed.
                continue
    if earlier and (found := list(cache.detect_misses_between_runs(run, [*earlier.values()]))):
        run.findings += filter(run.reports, found)
        count_waste(run)


def add_excerpts(query: Query, run: Run) -> None:
    """Quote each change from the prompts themselves, which the detector may not have seen."""
    changes = [(f, f.changed_from) for f in run.findings if f.changed_from]
    for finding, earlier in changes[:_MAX_EXCERPTS]:
        # The run's own steps stay abridged.
        old, new = (_copy(prompt_step(step)) for step in (earlier, finding.step))
        restore_prompts(query, [old])
        restore_prompts(query, [new])
        finding.excerpt = cache.show_change(old, new)


def _copy(step: Step) -> Step:
    copied = copy(step)
    copied.span = copy(step.span)
    return copied


def _cold_first_calls(run: Run) -> list[Call]:
    """Each agent's first call of each model, if it may have missed the cache, largest first."""
    first: dict[tuple[str, str | None], tuple[int, Call]] = {}
    for call in run.calls:
        if request := call.request:
            usage = request.usage
            is_cold = (usage.cache_read is not None or usage.cached) and not is_cache_hit(usage)
            tokens = (usage.input or 0) if is_cold else 0
            first.setdefault((call.step.turn.agent, request.model), (tokens, call))
    largest = sorted(first.values(), key=lambda each: -each[0])
    cold = (call for tokens, call in largest if tokens >= cache.SMALLEST_MINIMUM)
    # Only a prompt, or a coding assistant's session, shows that a call repeats another run's.
    return [call for call in cold if call.step.source or outline_of(prompt_step(call.step))]
