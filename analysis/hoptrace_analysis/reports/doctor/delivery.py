"""Checks for spans, or parts of them, that never reached the store."""

from hoptrace_analysis.reports.doctor.check import Check, select_incidents


def _select_dropped(*parts: str) -> str:
    has_dropped = " or ".join(f"(extra ->> 'dropped_{part}_count') <> '0'" for part in parts)
    return f"""
        select name, 1, run_id, run_start_ns, span_id
        from internal.spans join internal.traces using (trace_id)
        where contains(extra, 'dropped_') and ({has_dropped})
    """


CHECKS = (
    Check(
        "lost_spans",
        "warning",
        "span",
        "dropped by the shim, and missing from every total",
        "Fix the cause shown, and call hoptrace.flush() before a process is killed.",
        "select cause, spans, null, run_start_ns, null from internal.losses",
    ),
    Check(
        "outdated_runs",
        "warning",
        "run",
        "not yet attributed again, after an upgrade or since it grew, so findings may be missing",
        "Wait: a collector does this in the background, and without one each command does a part.",
        "select cause, 1, run_id, run_start_ns, null "
        "from internal.outdated semi join internal.runs using (run_id)",
    ),
    Check(
        "refused_requests",
        "warning",
        "request",
        "rejected by the collector, so the spans are lost",
        "Fix the cause shown in the sending program. Exporters do not retry a rejected request.",
        select_incidents("refused"),
    ),
    Check(
        "rejected_spans",
        "warning",
        "span",
        "rejected by the collector, and missing from every total",
        "Fix the cause shown in the sending program. The other spans in the same requests were "
        "stored.",
        select_incidents("rejected"),
    ),
    Check(
        "deferred_requests",
        "warning",
        "request",
        "deferred by the collector, and lost if the sender stopped retrying",
        "The shim keeps the spans until they are accepted, but standard exporters retry for only "
        "a few seconds. If the disk is full, free some space. If the collector is overloaded, run "
        "more collectors.",
        select_incidents("deferred"),
    ),
    Check(
        "quarantined_by_shim",
        "warning",
        "span",
        "refused by the shim's endpoint as invalid or too large, and missing from its totals",
        "The shim has kept the spans in the store of the sending process, by default ./.hoptrace. "
        "Fix the cause shown, or raise the endpoint's limit on the size of a request.",
        select_incidents("delivery_quarantined"),
    ),
    Check(
        "held_by_shim",
        "warning",
        "span",
        "refused by the shim's endpoint, and held in the spool",
        "Fix the cause shown, such as the token, and restart the program. It sends the held spans "
        "once the endpoint accepts a request.",
        select_incidents("delivery_held"),
    ),
    Check(
        "rejected_by_endpoint",
        "warning",
        "span",
        "rejected by the shim's endpoint, which accepted the rest of each request",
        "Fix the cause shown. The endpoint does not say which spans they were, so they are lost.",
        select_incidents("delivery_rejected"),
    ),
    Check(
        "set_aside",
        "warning",
        "span",
        "in runs that failed analysis and were quarantined, so missing from every total",
        "This is a bug in hoptrace: please report it. The spans are still stored, and each new "
        "release tries to analyse them again.",
        select_incidents("set_aside", "run_id"),
    ),
    Check(
        "sampled",
        "warning",
        "run",
        "from a process with a sampler, so the totals are of a sample",
        "To keep every run, unset OTEL_TRACES_SAMPLER and give the TracerProvider no sampler.",
        "select sampler, 1, run_id, run_start_ns, null from internal.samplers",
    ),
    Check(
        "dropped_attributes",
        "warning",
        "span",
        "with attributes dropped before export, so usage or names may be missing",
        "Raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT in the traced program. The default is 128, and "
        "each message in a long conversation may use several attributes.",
        _select_dropped("attributes"),
    ),
    Check(
        "dropped_events_or_links",
        "warning",
        "span",
        "with events or links dropped before export, so errors or handoffs may be missing",
        "Raise OTEL_SPAN_EVENT_COUNT_LIMIT and OTEL_SPAN_LINK_COUNT_LIMIT in the traced program.",
        _select_dropped("events", "links"),
    ),
    Check(
        "split_requests",
        "note",
        "request",
        "too large for the shim's endpoint, and split into smaller ones",
        "To save the extra requests, let the endpoint and any proxy before it accept 4 MB.",
        select_incidents("delivery_split"),
    ),
    Check(
        "cut_attributes",
        "note",
        "attribute",
        "truncated to the collector's size limit; the rest of each span was stored",
        "Record a reference to a value this large, instead of the value itself.",
        select_incidents("cut"),
    ),
)
