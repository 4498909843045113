"""The real clients of LiteLLM, Google, Bedrock and Cohere, against a server on loopback."""

import json
import re
from pathlib import Path

import pytest

from hoptrace._pricing.count_names import UNREAD, field_of
from hoptrace_collector import connect
from support.pages import render_page, texts

pytestmark = pytest.mark.frameworks
HERE = Path(__file__).parent
# Without these, LiteLLM fetches files and botocore looks for credentials.
OFFLINE = {"AWS_EC2_METADATA_DISABLED": "true"} | {
    f"LITELLM_LOCAL_{name}": "True"
    for name in (
        "ANTHROPIC_BETA_HEADERS",
        "AUTOROUTER_PRESETS",
        "BLOG_POSTS",
        "MODEL_COST_MAP",
        "POLICY_TEMPLATES",
    )
}
# By a word in the run's name, worked out from the providers' rates.
COSTS = {"twice": 0.0026, "gpt": 0.045, "claude": 0.1006, "gemini": 0.0013, "cohere": 0.0035}
# These are billed as part of another count, or are free.
PART_OF_A_COUNT = {
    "completion_tokens_details.accepted_prediction_tokens",
    "completion_tokens_details.rejected_prediction_tokens",
    "completion_tokens_details.text_tokens",
    "initial_input_tokens",
    "input_tokens_details.text_tokens",
    "output_tokens_details.text_tokens",
    "prompt_tokens_details.cached_tokens_details.text_tokens",
    "prompt_tokens_details.initial_prompt_tokens",
    "prompt_tokens_details.text_tokens",
    "server_tool_use.web_fetch_requests",
}
# These have no rate. A call that has one is marked as partly priced, and `doctor` names the field.
REPORTED = {
    "classifications",
    "grounding_tool_count.count",  # Unless its type is Google's search.
    "prompt_tokens_details.audio_length_seconds",
    "prompt_tokens_details.character_count",
    "prompt_tokens_details.google_maps_grounding_requests",
    "prompt_tokens_details.image_count",
    "prompt_tokens_details.query_count",
    "prompt_tokens_details.video_length_seconds",
    "server_tool_use.browser_open_requests",
    "server_tool_use.tool_search_requests",
    "total_audio_seconds",
    "total_audio_video_seconds",
    "total_standby_seconds",
}


@pytest.fixture
def run_program(processes):
    path = ":".join(map(str, (HERE / "offline", HERE.parent / "support")))
    providers = processes("providers", PYTHONPATH=path, **OFFLINE)
    return lambda name: providers.run("python", HERE / "programs" / name)


def test_each_call_is_traced_once_at_its_price_and_obeys_a_cap(run_program, store):
    done = run_program("providers.py")
    assert not re.search("hoptrace|refused", done.stderr)
    # Bedrock's instrumentor itself ends the span of a failed `converse` twice.
    assert done.stderr.count("Calling end() on an ended span") <= 1
    results = json.loads(done.stdout)
    costs = {name: next(usd for word, usd in COSTS.items() if word in name) for name in results}
    # Cohere's client is not traced, so it is counted but cannot be stopped.
    assert results == {name: [usd, 0, name != "cohere"] for name, usd in costs.items()}
    db = connect(store)
    runs = db.sql(
        "select name, cost_usd, model_calls, unpriced_calls from runs where name <> 'capped'"
    )
    assert {name: rest for name, *rest in runs.rows()} == {
        n: [usd, 1, 0] for n, usd in costs.items()
    }
    checks = dict(db.doctor().select("check", "examples").rows())
    assert checks.keys() == {"untraced_clients", "unknown_hosts", "double_instrumentation"}
    assert checks["untraced_clients"] == ["cohere to command-a-03-2025"]


def test_a_long_prompt_keeps_its_system_prompt_and_its_newest_messages(run_program, store):
    assert not re.search("hoptrace|refused", run_program("long_prompts.py").stderr)
    calls = dict(connect(store).sql("select agent, span_id from calls").rows())
    assert calls.keys() == {"litellm", "google", "converse", "invoke"}
    steps = [f"Step {number}. [redacted]" for number in (0, *range(29, 61))]
    for agent, span_id in calls.items():
        page = render_page(store, f"/postmortem?span={span_id}")
        starts = [text.split(" word")[0] for text in texts(page, "step", "chat-text")]
        assert starts == ["Be brief.", *steps, "Hi."], agent
        assert texts(page, "chat", "placeholder")[0].startswith("28 messages left out"), agent


def test_every_usage_field_of_the_clients_is_read_or_knowingly_left(run_program):
    fields = json.loads(run_program("usage_fields.py").stdout)
    paths = {path for each in fields.values() for path in each}
    # `iterations` is a list of usage objects, each of which is read as one.
    meanings = {path: field_of(path.removeprefix("iterations.")) for path in paths}
    assert all(fields.values())
    assert {path for path, field in meanings.items() if field is None} == PART_OF_A_COUNT
    assert {path for path, field in meanings.items() if field == UNREAD} == REPORTED
