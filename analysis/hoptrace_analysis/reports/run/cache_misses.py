"""What a post-mortem adds on cache misses: those between runs, and where each prompt changed."""

from copy import copy

from hoptrace_analysis.content.outlines import is_cache_hit
from hoptrace_analysis.content.prompt_notes import outline_of, prompt_step
from hoptrace_analysis.findings import cache
from hoptrace_analysis.findings.waste import count_waste
from hoptrace_analysis.model import Call, Run, Step
from hoptrace_analysis.reports import Query
from hoptrace_analysis.reports.run.load_run import TRACE_COLUMNS, LoadedRun, load_calls
from hoptrace_analysis.reports.run.whole_spans import restore_prompts

_DAY_NS = 24 * 3600 * 10**9
_MAX_AGENTS = 4
_MAX_SPANS = 3000  # A larger run takes too long to load.
_MAX_EXCERPTS = 20
_EARLIER = f"run_start_ns between $first - {_DAY_NS} and $last"
# For each of some calls, the traces of the last two runs in which its agent called its model.
# Runs of the same session come first.
_EARLIER_TRACES = f"""
select {TRACE_COLUMNS} from internal.traces where {_EARLIER} and run_id in (
    select unnest(arg_min(run_id, (not is_same_session, -last_ns, run_id), 2)) from (
        select cold.number, run_id, max(start_ns) as last_ns from internal.calls join (
            select unnest($agents) as agent, unnest($models::varchar[]) as name,
                unnest($starts) as at_ns, unnest(range(len($starts))) as number
        ) cold using (agent, name)
        where {_EARLIER} and run_start_ns between at_ns - {_DAY_NS} and at_ns
            and start_ns < at_ns and run_id <> $run
        group by all
    ) join (
        select run_id, coalesce(session = $session::varchar, false) as is_same_session
        from internal.runs where {_EARLIER} and spans <= {_MAX_SPANS}
    ) using (run_id)
    group by number
)
"""


def add_misses_between_runs(query: Query, loaded: LoadedRun) -> None:
    """They depend on other runs, so they are not stored with the facts."""
    run = loaded.run
    if not (cold := _cold_first_calls(run)[:_MAX_AGENTS]):
        return
    starts = [call.step.start for call in cold]
    traces = query(
        _EARLIER_TRACES,
        {
            "agents": [call.step.turn.agent for call in cold],
            "models": [call.request and call.request.model for call in cold],
            "starts": starts,
            "first": min(starts),
            "last": max(starts),
            "run": run.id,
            "session": run.session,
        },
    )
    earlier = [] if traces.is_empty() else load_calls(query, traces, loaded.settings)
    if earlier and (found := list(cache.detect_misses_between_runs(run, earlier))):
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
    readers = set()
    for call in run.calls:
        if request := call.request:
            usage, key = request.usage, (call.step.turn.agent, request.model)
            is_cold = (usage.cache_read is not None or usage.cached) and not is_cache_hit(usage)
            tokens = (usage.input or 0) if is_cold else 0
            first.setdefault(key, (tokens, call))
            if usage.cache_read:
                readers.add(key)
    # Where the cache works within the run, a cold start is a miss only in a session.
    suspect = (each for key, each in first.items() if run.session or key not in readers)
    largest = sorted(suspect, key=lambda each: -each[0])
    cold = (call for tokens, call in largest if tokens >= cache.SMALLEST_MINIMUM)
    # Only a prompt, or a coding assistant's session, shows that a call repeats another run's.
    return [call for call in cold if call.step.source or outline_of(prompt_step(call.step))]
