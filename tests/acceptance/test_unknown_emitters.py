"""An emitter that hoptrace does not know gives the right totals, or marked ones.

Each recording stands in for such an emitter: its dialect is turned off, or its counts are renamed.
"""

import random
import re

import pytest

from hoptrace_analysis import dialects
from hoptrace_analysis.attribution.pipeline import attribute
from hoptrace_collector.importers import reader
from support.processes import RECORDINGS

CASES = sorted(folder.name for folder in RECORDINGS.iterdir() if folder.is_dir())
# These hold what every span may have, so they are no emitter's own.
GENERAL = {"otel", "usage", "run_labels", "agent_names", "control_flow", "expired", "log_records"}
# These emitters' own counts are wrong, and no other count shows it. Only a dialect knows.
MISCOUNTS = {
    "google_adk_native": "adk",
    "strands_swarm_old": "strands",
    "llamaindex_agents_as_tools": "llamaindex",
}
COUNT = re.compile(r"usage|token_count")
CACHE = re.compile(r"cached?", re.IGNORECASE)


def spans_of(case):
    return [span for part in reader.read(RECORDINGS / case / "traces.otlp.jsonl") for span in part]


def totals(spans):
    """The input, the output and the cost, and whether a report would qualify them."""
    runs = attribute(spans)
    calls = [call for run in runs for call in run.calls if call.request]
    figures = (
        sum(call.request.usage.input or 0 for call in calls),
        sum(call.request.usage.output or 0 for call in calls),
        round(sum(call.cost_usd or 0 for call in calls), 9),
    )
    doubts = {each.kind for run in runs for each in run.caveats} - {"unknown_hosts"}
    doubts |= {each.kind for run in runs for each in run.repairs} & {"no_cache_counts"}
    return figures, bool(doubts) or any(call.is_unpriced for call in calls)


def rename_counts(case, seed):
    """Rename some of the attributes that hold counts, in one of the ways that emitters differ."""
    spans, rng = spans_of(case), random.Random(f"{case} {seed}")
    rename = [
        lambda key: "acme." + key.split(".", 1)[-1],
        lambda key: (
            "acme.usage." + re.sub(r"[._](.)", lambda m: m[1].upper(), COUNT.split(key)[-1][1:])
        ),
        lambda key: re.sub("input|prompt", "sent", re.sub("output|completion", "received", key)),
        lambda key: CACHE.sub("reused", key),
        lambda key: f"{key}_v2",
    ][seed % 5]
    keys = sorted({key for span in spans for key in span.attributes if COUNT.search(key)})
    names = {key: rename(key) for key in keys if seed < 5 or rng.random() < 0.5}
    for span in spans:
        span.attributes = {names.get(key, key): value for key, value in span.attributes.items()}
    return spans


def mutations(case, monkeypatch):
    """Yield a name for each mutation that changes the recording, with the totals that it gives."""
    original = spans_of(case)
    for seed in range(15):
        spans = rename_counts(case, seed)
        if any(a.attributes != b.attributes for a, b in zip(original, spans, strict=True)):
            yield f"renaming {seed}", totals(spans)
    every = dialects._DIALECTS
    used = {
        read.__module__
        for span in original
        for read in dialects._readers(span.scope, tuple(span.attributes))
    }
    names = {name.rpartition(".")[2] for name in used} - GENERAL
    for off in [*({name} for name in sorted(names)), names]:
        with monkeypatch.context() as patch:
            kept = [each for each in every if each.__name__.rpartition(".")[2] not in off]
            patch.setattr(dialects, "_DIALECTS", kept)
            patch.setattr(dialects, "_readers", dialects._readers.__wrapped__)
            result = totals(original)
        yield f"without {' '.join(sorted(off))}", result


@pytest.mark.parametrize("case", CASES)
def test_the_totals_are_right_or_marked(case, monkeypatch):
    right, _ = totals(spans_of(case))
    results = mutations(case, monkeypatch)
    wrong = [name for name, (figures, is_marked) in results if figures != right and not is_marked]
    dialect = MISCOUNTS.get(case)
    assert [name for name in wrong if dialect not in name.split()] == []
