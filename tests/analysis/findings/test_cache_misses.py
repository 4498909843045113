"""Cache misses. Claude Sonnet 4.5's input is $3 a million tokens, a write $3.75, a read $0.30."""

import json
import re
from random import Random

import pytest

from hoptrace_analysis.findings.cache.rules import rules_for
from hoptrace_analysis.formatting.humanize import cached_share
from hoptrace_collector import connect
from hoptrace_collector.client.sessions import open_session
from hoptrace_collector.store.retention.removal import RemovalRequest
from support.literal import Trace, run_of
from support.processes import hoptrace
from support.stores import fill

SONNET = "claude-sonnet-4-5"


def prose(seed, words=4000):
    random = Random(seed)
    return " ".join(f"w{random.randrange(9999)}" for _ in range(words))


RULES = prose(0)
TOOLS = [{"name": name, "description": prose(name, 30)} for name in ("search", "fetch", "add")]


def call(at, read=0, written=0, system=RULES, ask="Go on.", tokens=10_000, more=None, **request):
    prompt = {"system": system, "messages": [{"role": "user", "content": ask}], **request}
    attributes = {
        "gen_ai.usage.cache_read.input_tokens": read,
        "gen_ai.usage.cache_write.input_tokens": written,
        "input.value": system and json.dumps(prompt),
    }
    return at, tokens, {k: v for k, v in (attributes | (more or {})).items() if v is not None}


def trace(calls, model=SONNET, session=None):
    t = Trace()
    labels = {"session.id": session} if session else {}
    turn = t.agent("clerk", calls[0][0], calls[-1][0] + 2, more=labels)
    for number, (at, tokens, attributes) in enumerate(calls):
        t.chat(at, at + 1, turn, (tokens, 10 + number), model, attributes)
    return t


def stamped(at, **counts):
    return call(at, system=f"It is 12:{at // 60:02}:{at % 60:02}. {RULES}", **counts)


def misses(report):
    return report.findings.filter(kind="cache_miss").to_dicts()


def summaries(t):
    return [f.summary for f in run_of(t).findings if f.kind.name == "cache_miss"]


HOUR = {"gen_ai.usage.cache_creation.ephemeral_1h_input_tokens": 10_000}
REWRITE = 10_000 * (3.75 - 0.30) / 1e6
CAUSES = {
    "timestamp": (
        [stamped(at, written=10_000, ask=f"Step {at}") for at in (0, 5, 9)],
        "the prefix changed at the start of the system prompt, from “It is 12:00:00.",
        2 * REWRITE,
    ),
    "timestamp of another length, in the middle": (
        [call(n, 0, 10_000, f"{RULES} {10**n} {prose(1)}", f"{n}") for n in (0, 5)],
        "the prefix changed in the system prompt, after its first",
        REWRITE,
    ),
    "order of tools": (
        [call(0, 0, 10_000, tools=TOOLS), call(5, 0, 10_000, tools=TOOLS[::-1])],
        "the tools changed order, from “search, fetch, add” to “add, fetch, search”",
        REWRITE,
    ),
    "another tool": (
        [call(0, 0, 10_000, tools=TOOLS[:2]), call(5, 0, 10_000, tools=TOOLS)],
        "tools were added or removed: “add”",
        REWRITE,
    ),
    "gap": (
        [call(0, 0, 10_000, ask="a"), call(400, 0, 10_000, ask="b")],
        "a gap of 6m 40s outlived the cache's lifetime of 5 minutes",
        REWRITE,
    ),
    "gap after a write for an hour": (
        [call(at, 0, 10_000, ask=f"{at}", more=HOUR) for at in (0, 4000)],
        "lifetime of 1 hour",
        10_000 * (6 - 0.30) / 1e6,
    ),
    "gap, with no prompts": (
        [call(0, 9_000, 1_000, None), call(400, 0, 10_500, None, tokens=10_500)],
        "outlived the cache",
        REWRITE,
    ),
    "not asked": (
        [call(at, ask=f"Step {at}") for at in (0, 5, 9)],
        "caching was never asked for",
        10_000 * (2 * (3 - 0.30) - 0.75) / 1e6,
    ),
    "breakpoint too late": (
        [call(at, 0, 10_000, ask=f"Step {at}") for at in (0, 5)],
        "never read, as the breakpoint comes after the part that differs",
        REWRITE,
    ),
    "different prompts written": (
        [call(at, 0, 10_000, prose(at)) for at in (0, 5, 9)],
        "never read in this run",
        30_000 * 0.75 / 1e6,
    ),
}


@pytest.mark.parametrize(("calls", "words", "usd"), CAUSES.values(), ids=CAUSES)
def test_each_cause_is_named_and_priced(store, calls, words, usd):
    t = trace(calls)
    db = fill(store, t.spans)
    report = db.postmortem()
    [finding] = misses(report)
    assert words in finding["summary"]
    assert "estimate" in finding["summary"]
    assert finding["wasted_usd"] == report.wasted_usd == pytest.approx(usd, rel=0.05)
    stored = db.sql("select summary, wasted_usd from findings where kind = 'cache_miss'").row(0)
    assert stored == (finding["summary"], pytest.approx(finding["wasted_usd"]))
    assert summaries(t) == [finding["summary"]]  # Whole spans give the same as abridged ones.


HEALTHY = {
    "first call": trace([call(0, 0, 10_000)]),
    "hits": trace([call(0, 0, 10_000), call(200, 10_000), call(400, 10_000)]),
    "parallel": trace([stamped(0, written=10_000) for _ in range(4)]),
    "no counts": trace([stamped(at, read=None, written=None) for at in (0, 5, 9)]),
    "different prompts": trace([call(at, system=prose(at)) for at in (0, 5, 9)]),
    "below Haiku's minimum": trace(
        [call(at, tokens=4000) for at in range(0, 40, 2)], "claude-haiku-4-5"
    ),
    "short shared start": trace([call(at, system="Be brief.", ask=prose(at)) for at in (0, 5, 9)]),
    "too rare to cache": trace([call(at) for at in (0, 1000, 2000)]),
    "the provider's own miss": trace([call(at, ask=f"{at}") for at in (0, 5)], "gpt-4.1"),
    "within thirty minutes": trace([call(0), call(900, 9_984)], "gpt-5.6"),
    "trivial": trace([stamped(at, tokens=1200) for at in (0, 5)], "gpt-4.1-nano"),
    "no cache rate": trace([stamped(at) for at in (0, 5, 9)], "gpt-3.5-turbo"),
    "unrelated, with no prompts": trace([call(n, system=None, tokens=5000 + n) for n in (0, 5, 9)]),
    "redacted": trace([call(at, more={"input.value": "__REDACTED__"}) for at in (0, 5, 9)]),
    "recorded in part": trace([call(at, tokens=9000 - 700 * at) for at in (0, 5, 9)]),
    "compacted": trace([call(0, 49_000, 1000, None, tokens=50_000), call(5, 0, 10_000, None)]),
}


@pytest.mark.parametrize("t", HEALTHY.values(), ids=HEALTHY)
def test_no_false_alarm(t):
    assert summaries(t) == []


def test_a_change_after_hits_is_quoted_from_the_stored_prompts(store):
    def step(number, read, day):
        said = [("user", "Go."), *[("assistant", "Next."), ("user", "More.")] * number]
        messages = [{"role": role, "content": text} for role, text in said]
        system = f"{RULES} Today is {day}. {prose(1)}"
        return call(number * 5, read, 10_000 - read, system, messages=messages)

    calls = [step(0, 0, "Monday"), step(1, 9900, "Monday"), step(2, 0, "Tuesday")]
    [finding] = misses(fill(store, trace(calls).spans).postmortem())
    place, was, now = finding["excerpt"].splitlines()
    assert place == f"In the system prompt, at character {len(RULES) + 11:,}:"
    assert "Today is Monday" in was
    assert "Today is Tuesday" in now


def test_the_prompt_may_be_on_another_span_of_the_call(store):
    t = Trace()
    turn = t.agent("clerk", 0, 9)
    for at in (0, 5):
        attributes = stamped(at, written=10_000)[2] | {"gen_ai.response.id": f"msg_{at}"}
        outer = t.chat(at, at + 1, turn, (10_000, 9), SONNET, attributes, scope="framework")
        del attributes["input.value"]
        t.chat(at, at + 1, outer, (10_000, 9), SONNET, attributes, scope="client")
    [finding] = misses(fill(store, t.spans).postmortem())
    assert "12:00:05" in finding["excerpt"]


def test_new_prices_change_the_estimate_even_after_content_expires(store):
    def estimates(read_rate):
        rates = f"input = 3, output = 15, cache_read = {read_rate}, cache_write = 4"
        (store / "prices.toml").write_text(f'[models]\n"{SONNET}" = {{ {rates} }}\n')
        db = connect(store)
        stored = db.sql("select wasted_usd from findings")["wasted_usd"].to_list()
        assert stored == pytest.approx([each["wasted_usd"] for each in misses(db.postmortem())])
        return stored

    fill(store, trace(CAUSES["gap"][0]).spans)
    assert estimates(4) == []
    assert estimates(1) == pytest.approx([0.03], rel=0.01)
    with open_session(store) as session:
        session.remove(RemovalRequest(content_older_than="2100-01-01"))
    assert estimates(2) == pytest.approx([0.02], rel=0.01)


def test_it_is_no_suspect_for_an_error(store):
    t = trace(CAUSES["timestamp"][0])
    t.spans[0].status_code, t.spans[0].status_message = 2, "ValueError: no answer"
    report = fill(store, t.spans).postmortem()
    assert report.suspects["kind"].to_list() == ["error"]
    # The error has already been charged for the whole of these calls.
    assert report.findings["wasted_usd"].sum() == pytest.approx(report.wasted_usd)
    assert report.wasted_usd == pytest.approx(report.cost_usd)


def test_a_miss_between_runs_takes_a_habit_or_a_session(store):
    runs = [trace([stamped(at, written=10_000)]) for at in (0, 30, 60)]
    later = [trace([call(at, 0, 10_000)], session=s) for at, s in ((900, "a"), (1500, "a"))]
    stranger = trace([call(2100, 0, 10_000)], session="b")
    db = fill(store, [span for t in (*runs, *later, stranger) for span in t.spans])
    found = [misses(db.postmortem(t.id)) for t in (*runs, *later, stranger)]
    assert list(map(len, found)) == [0, 0, 1, 0, 1, 0]
    assert "12:00:30" in found[2][0]["excerpt"]
    assert found[2][0]["wasted_usd"] == pytest.approx(REWRITE, rel=0.05)
    assert "between runs: a gap of 10m 00s" in found[4][0]["summary"]


@pytest.mark.parametrize(
    ("model", "tokens", "seconds"),
    [
        ("claude-sonnet-4-20250514", 1024, 300),
        ("claude-opus-4-1-20250805", 1024, 300),
        ("claude-opus-4-5-20251101", 4096, 300),
        ("anthropic/claude-haiku-4.5", 4096, 300),
        ("claude-3-5-haiku-latest", 2048, 300),
        ("claude-opus-4-7", 2048, 300),
        ("us.anthropic.claude-opus-4-7", 4096, 300),
        ("claude-sonnet-5", 1024, 300),
        ("claude-opus-5-5", 512, 300),
        ("gpt-4o-mini", 1024, 300),
        ("gpt-5-2025-08-07", 1024, 300),
        ("gpt-5.6-sol", 1024, 1800),
        ("gemini-2.5-pro", 2048, None),
        ("gemini-3.5-flash", 4096, None),
    ],
)
def test_each_model_has_its_providers_minimum_and_lifetime(model, tokens, seconds):
    assert rules_for(model)[:2] == (tokens, seconds)


def test_the_commands_show_that_nothing_was_cached(store):
    fill(store, trace([call(0)]).spans)
    for command in ("agents", "cost"):
        shown = hoptrace(command, "--store", str(store)).stdout
        assert re.search(r"clerk .* 10,000 +0% ", shown)


def test_nothing_cached_is_not_unknown():
    pairs = (0, 100), (50, 100), (None, 100), (None, None), (0, 0)
    assert [cached_share(*pair) for pair in pairs] == ["0%", "50%", "?", "?", ""]
