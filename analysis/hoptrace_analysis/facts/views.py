"""The SQL views that users query, documented in docs/sql.md. The tables under them are private."""

_NANOSECOND_TIME = "create macro internal.moment(ns) as make_timestamptz(ns // 1000)"
# Rounded, because a sum of floats differs in its last bits with the order of the rows.
_DOLLARS = "create macro internal.usd(amount) as round(amount, 12)"

# Only a received handoff has a wait. A message that another run received is recorded in that run,
# and is no longer pending in the run that sent it. The union keeps the join off all the others.
_HANDOFFS = """
create view internal.resolved_handoffs as
from internal.handoffs where wait_ns is not null
union all
from internal.handoffs where wait_ns is null and (
    status = 'failed'
    or from_span_id not in (select from_span_id from internal.handoffs where from_other_run)
)
"""

# Receipts within a run are joined on the run, so a query for one run reads only its handoffs.
_MESSAGES = """
create view internal.resolved_messages as
with receipts as not materialized (
    from internal.handoffs where to_span_id is not null and channel in ('message', 'transfer')
), here as (
    select run_id, run_start_ns, from_span_id as span_id, list(receiver) as receivers,
        min(wait_ns) as wait_ns
    from receipts where not from_other_run group by all
), elsewhere as (
    select from_span_id as span_id, list(receiver) as receivers, min(wait_ns) as wait_ns,
        bool_or(status = 'read') as is_read
    from receipts where from_other_run group by all
)
select run_id, run_start_ns, span_id, internal.moment(sent_ns) as sent_at, sender, addressee,
    list_sort(list_distinct(list_concat(here.receivers, elsewhere.receivers, []))) as receivers,
    topic, if(is_read, 'read', status) as status,
    least(here.wait_ns, elsewhere.wait_ns) / 1e9 as wait_s, payload_bytes, message_id, type,
    schema_version, reply_to, task_id, preview, in_finished_run
from internal.messages
left join here using (run_id, run_start_ns, span_id) left join elsewhere using (span_id)
"""

# An evaluation with no trace of its own names the response that it rates.
_SCORES = """
create view internal.resolved_scores as
from internal.scores where response_id is null
union all
select s.* replace (
    coalesce(rated.run_id, s.run_id) as run_id,
    coalesce(rated.run_start_ns, s.run_start_ns) as run_start_ns
)
from internal.scores s left join (
    select response_id, min(run_id) as run_id, arg_min(run_start_ns, run_id) as run_start_ns
    from internal.call_keys
    where response_id in (select response_id from internal.scores where response_id is not null)
    group by all
) rated using (response_id)
where s.response_id is not null
qualify row_number() over (partition by s.response_id, name order by scored_ns desc, span_id) = 1
"""

# A span's attributes as they were received, with any prompt that the store keeps apart.
WHOLE_ATTRIBUTES = "internal.whole_attributes(attributes, trace_id, seq, prompt)"

VIEWS = {
    "spans": f"""
        select trace_id, span_id, parent_span_id, name, run_id,
            ['unspecified', 'internal', 'server', 'client', 'producer', 'consumer'][kind + 1]
                as kind,
            internal.moment(start_ns) as started_at,
            case when end_ns >= start_ns then (end_ns - start_ns) / 1e9 end as duration_s,
            start_ns, nullif(end_ns, 0) as end_ns,
            ['unset', 'ok', 'error'][status_code + 1] as status, status_message,
            scope, resource ->> '$."service.name"' as service,
            coalesce({WHOLE_ATTRIBUTES}, '{{}}')::json as attributes,
            coalesce(events, '[]')::json as events,
            coalesce(links, '[]')::json as links,
            coalesce(resource, '{{}}')::json as resource
        from internal.spans left join internal.traces using (trace_id)
        where seq <= (select derived_seq from internal.progress) and scope <> 'hoptrace.log'
    """,
    "runs": """
        select run_id, name, internal.moment(run_start_ns) as started_at,
            duration_ns / 1e9 as duration_s, status, internal.usd(cost_usd) as cost_usd,
            unpriced_calls, model_calls,
            input_tokens, output_tokens, cache_read_tokens, cache_write_tokens,
            agent_count, spans, errors, service, session, "user", tags::json as tags, repairs,
            version, environment, calls_without_input, calls_without_output, question
        from internal.runs
    """,
    "turns": """
        select run_id, turn_id, agent, version, internal.moment(start_ns) as started_at,
            duration_ns / 1e9 as duration_s, self_ns / 1e9 as self_s,
            critical_ns / 1e9 as critical_s, errors, error, cost_usd, model_calls, unpriced_calls,
            input_tokens, output_tokens, cache_read_tokens, cache_write_tokens,
            calls_without_input, calls_without_output
        from internal.turns
    """,
    "calls": """
        select run_id, span_id, turn_id, agent, kind, name, internal.moment(start_ns) as started_at,
            duration_ns / 1e9 as duration_s, cost_usd, error, provider, priced_as, reports,
            input_tokens, output_tokens, cache_read_tokens, cache_write_tokens, reasoning_tokens,
            priced_by, price_source, discount, reported_cost_usd, is_partial
        from internal.calls
    """,
    "handoffs": """
        select run_id, sender, receiver, channel, status, failed, from_span_id, to_span_id, turn_id,
            internal.moment(sent_ns) as sent_at, wait_ns / 1e9 as wait_s,
            critical_ns / 1e9 as critical_s, payload_bytes, cost_usd, unpriced_calls, carry_cost_usd
        from internal.resolved_handoffs
    """,
    "critical_path": """
        select run_id, kind, agent, span_id, offset_ns / 1e9 as start_s,
            duration_ns / 1e9 as seconds, name, sender, channel
        from internal.segments
    """,
    "findings": """
        select run_id, rank, kind, agent, span_id, cause_span_id, summary,
            internal.usd(wasted_usd) as wasted_usd, fails_run
        from internal.findings
    """,
    "losses": """
        select internal.moment(run_start_ns) as since, spans, cause from internal.losses
        union all
        select internal.moment(run_start_ns), cases, 'set aside: ' || cause
        from internal.incidents where kind = 'set_aside'
    """,
    "messages": "select * exclude (run_start_ns, in_finished_run) from internal.resolved_messages",
    "scores": """
        select run_id, span_id, name, value, agent, internal.moment(scored_ns) as scored_at,
            step_id, comment
        from internal.resolved_scores
    """,
}


def statements() -> list[str]:
    views = [f"create view main.{name} as {select}" for name, select in VIEWS.items()]
    definitions = [_NANOSECOND_TIME, _DOLLARS, _HANDOFFS, _MESSAGES, _SCORES, *views]
    return [statement.replace("create", "create or replace", 1) for statement in definitions]
