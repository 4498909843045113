import json

import pytest

from hoptrace_analysis.attribution.pipeline import attribute
from hoptrace_analysis.content import payloads
from hoptrace_analysis.findings.scores import current_scores
from hoptrace_collector.importers import text_window
from support.imports import read, write
from support.stores import agents, load

TRACE_ID = "0af7651916cd43dd8448eb211c80319c"
LABELS = {"sessionId": "s1", "userId": "u1", "tags": ["beta"], "environment": "staging"}
TRACE = {"id": TRACE_ID, "projectId": "p", "name": "job", "timestamp": "2026-01-01T00:00:00Z"}


def observation(number, name, kind, parent=None, **fields):
    return {
        "id": f"{number:016x}",
        "traceId": TRACE_ID,
        "parentObservationId": parent and f"{parent:016x}",
        "type": kind,
        "name": name,
        "startTime": f"2026-01-01T00:00:0{number}.000Z",
        "endTime": f"2026-01-01T00:00:0{number + 1 if parent else 9}.000Z",
        "level": "DEFAULT",
    } | fields


def call(number=2, parent=1, **fields):
    usage = {"input": 1000, "output": 100, "total": 1100}
    defaults = {"model": "gpt-4.1", "usageDetails": usage, "costDetails": {"total": 0.0028}}
    return observation(number, "chat", "GENERATION", parent, **(defaults | fields))


def score(name, value, **fields):
    identity = {"id": name, "traceId": TRACE_ID, "timestamp": "2026-01-02T00:00:00Z"}
    return identity | {"name": name, "value": value, "dataType": "NUMERIC"} | fields


def emitted(scope, attributes):
    return json.dumps({"attributes": attributes, "scope": {"name": scope}})


def download(*observations, scores=()):
    without_content = [each | {"input": None, "metadata": "{}"} for each in observations]
    trace = TRACE | LABELS | {"scores": scores, "observations": without_content}
    return {"trace": trace, "observations": observations}


def run_of(tmp_path, document):
    spans, [] = read(tmp_path, document)
    [run] = attribute(spans)
    return run


def usages(run):
    return [each.request.usage[:2] for each in run.calls if each.request]


OBSERVATIONS = [
    observation(1, "planner", "AGENT"),
    call(input='[{"role": "user", "content": "Hello"}]'),
    observation(3, "search", "TOOL", 1, level="ERROR", statusMessage="timed out"),
]
SCORES = [score("solved", 1), score("helpful", 0.25, observationId=f"{2:016x}", comment="vague")]
PARSED = [each | {"input": json.loads(each.get("input", "null"))} for each in OBSERVATIONS]
FORMS = {
    "older download": download(*OBSERVATIONS, scores=SCORES),
    "newer download": {"observations": [each | LABELS for each in OBSERVATIONS], "scores": SCORES},
    "API": {"observations": PARSED, "scores": SCORES, "htmlPath": "/"} | TRACE | LABELS,
}


@pytest.mark.parametrize("size", [text_window.WINDOW_SIZE, 200])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_keeps_agents_content_errors_labels_and_scores(
    tmp_path, monkeypatch, form, size
):
    monkeypatch.setattr(text_window, "WINDOW_SIZE", size)
    run = run_of(tmp_path, FORMS[form])
    model_call, tool_call = run.calls
    assert (model_call.step.turn.agent, usages(run)) == ("planner", [(1000, 100)])
    assert payloads.input_of(model_call.step).text == OBSERVATIONS[1]["input"]
    assert (tool_call.step.label, tool_call.step.error) == ("search", "timed out")
    assert (run.session, run.user, run.environment) == ("s1", "u1", "staging")
    assert run.tags == {"beta": "true"}
    scores = {(each.step.label, each.step.value, each.agent) for each in current_scores(run)}
    assert scores == {("solved", 1, None), ("helpful", 0.25, "planner")}


def test_importing_twice_adds_nothing_and_langfuses_cost_is_kept_beside_ours(tmp_path):
    path = write(tmp_path, download(OBSERVATIONS[0], call(costDetails={"total": 0.001})))
    load(tmp_path / "store", path)
    db = load(tmp_path / "store", path)
    assert db.sql("select count(*) from spans").item() == 2
    assert agents(db)["planner"]["cost_usd"] == pytest.approx(0.0028)
    assert db.sql("select reported_cost_usd from calls").item() == 0.001


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        (
            {"usageDetails": {"input": 6, "input_cached_tokens": 4, "output": 2, "total": 12}},
            (10, 2),
        ),
        ({"usageDetails": {"input": 5, "total": 5}}, (5, None)),
        (
            {"usageDetails": {"input": 5, "output": 8, "total": 20}, "model": "gemini-2.5-pro"},
            (5, 15),
        ),
        ({"usageDetails": None, "usage": {"input": 5, "output": 8, "unit": "TOKENS"}}, (5, 8)),
        ({"usageDetails": None, "promptTokens": 5, "completionTokens": 8}, (5, 8)),
        ({"usageDetails": None, "usage": {"input": 5, "unit": "CHARACTERS"}}, (None, None)),
    ],
)
def test_each_way_of_counting_is_read(tmp_path, fields, expected):
    assert usages(run_of(tmp_path, download(call(parent=None, **fields)))) == [expected]


@pytest.mark.parametrize("flatten", [False, True])
def test_an_emitters_own_attributes_outrank_langfuses_type_and_estimate(tmp_path, flatten):
    attributes = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "planner"}
    flat = {f"attributes.{key}": value for key, value in attributes.items()}
    estimate = {"model": "gpt-4.1", "usageDetails": {"input": 40, "output": 180, "total": 220}}
    metadata = flat if flatten else emitted("framework", attributes)
    agent = observation(1, "invoke_agent 7", "AGENT", metadata=metadata, **estimate)
    run = run_of(tmp_path, download(agent, call()))
    assert ([turn.agent for turn in run.turns], usages(run)) == (["planner"], [(1000, 100)])
    assert run.caveats == []


def test_a_call_whose_counts_langfuse_estimated_is_marked(tmp_path):
    run = run_of(tmp_path, download(call(1, None) | {"providedUsageDetails": {}}))
    assert [caveat.kind for caveat in run.caveats] == ["estimated_counts"]


def test_usage_that_a_parent_repeats_is_counted_once(tmp_path):
    parent = call(1, None) | {"type": "AGENT", "name": "planner"}
    assert usages(run_of(tmp_path, download(parent, call()))) == [(1000, 100)]


def test_beeais_events_give_one_agent_one_model_call_and_one_tool_call(tmp_path):
    def event(number, name, kind, parent=1, **more):
        attributes = {"openinference.span.kind": kind} | more
        metadata = emitted("openinference.instrumentation.beeai", attributes)
        return observation(number, name, "SPAN", parent, metadata=metadata)

    model = {"llm.model_name": "gpt-4.1"}
    counts = {"llm.token_count.prompt": "10", "llm.token_count.completion": "2"}
    document = download(
        event(1, "main", "AGENT", None, source="ReActAgent", **{"beeai.version": "0.1"}),
        event(2, "backend.openai.chat.start-1", "LLM", **model),
        event(3, "backend.openai.chat.success-1", "LLM", **model, **counts),
        event(4, "backend.openai.chat.finish-1", "LLM", **model),
        event(5, "tool.search.start-1", "TOOL"),
        event(6, "tool.search.success-1", "TOOL"),
        event(7, "agent.react.success-1", "AGENT"),
    )
    run = run_of(tmp_path, document)
    assert ([turn.agent for turn in run.turns], usages(run)) == (["ReActAgent"], [(10, 2)])
    assert [each.step.label for each in run.calls if not each.request] == ["search"]


def test_an_agent_that_is_named_for_its_run_is_unnamed(tmp_path):
    agent = observation(1, "run.00000000-0000-4000-8000-000000000001", "AGENT")
    assert [turn.agent for turn in run_of(tmp_path, download(agent)).turns] == ["agent"]


def test_an_older_sdks_trace_becomes_the_root_of_its_observations(tmp_path):
    first, second = call(2, None, id="gen-1"), observation(3, "note", "EVENT", id="e", endTime=None)
    run = run_of(tmp_path, download(first, second))
    [root] = run.traces[0].roots
    assert (root.span.name, len(root.children), run.status) == ("job", 2, "ok")
    assert (run.end - run.start) / 1e9 == 9


def test_a_category_is_not_a_score_of_zero(tmp_path):
    tone = score("tone", 0, dataType="CATEGORICAL", stringValue="friendly")
    [found] = current_scores(run_of(tmp_path, download(OBSERVATIONS[0], scores=[tone])))
    assert found.step.value is None


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"type": "HOLOGRAM"}, "type 'HOLOGRAM'"),
        ({"usageDetails": {"input": "many"}}, "'input' in its usage or cost is not a number"),
        ({"usageDetails": None, "usage": {"prompt": 5}}, "its usage has no input"),
        ({"startTime": "yesterday"}, "not an ISO 8601 time"),
    ],
)
def test_an_observation_in_an_unknown_form_is_left_out_with_the_cause(tmp_path, fields, cause):
    spans, [problem] = read(tmp_path, download(OBSERVATIONS[0], call(**fields)))
    assert (len(spans), cause in problem) == (1, True)


@pytest.mark.parametrize("form", ["older download", "newer download"])
def test_a_truncated_download_keeps_its_whole_observations(tmp_path, form):
    text = json.dumps(FORMS[form], indent=2)
    spans, [problem] = read(tmp_path, text[: text.rindex('"search"')])
    assert {"planner", "chat"} <= {span.name for span in spans}
    assert "cut off" in problem


def test_a_score_of_an_unknown_type_is_reported(tmp_path):
    document = download(OBSERVATIONS[0], scores=[score("rank", 3, dataType="ORDINAL")])
    [_], [problem] = read(tmp_path, document)
    assert "'ORDINAL'" in problem


def test_a_list_of_traces_is_refused(tmp_path):
    page = {"data": [TRACE | {"observations": ["a", "b"]}], "meta": {"page": 1}}
    [], [problem] = read(tmp_path, page)
    assert "a list from Langfuse" in problem
