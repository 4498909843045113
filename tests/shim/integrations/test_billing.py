"""Through the real `openai` and `anthropic` clients, a call costs what its provider bills.

The expected costs are worked out here, from the providers' rates in dollars per million tokens.
"""

import asyncio
import json
import urllib.request

import anthropic
import httpx2
import openai
import pytest

import hoptrace
from support.canned_server import (
    canned_server,
    completion,
    completion_events,
    message,
    message_events,
)

ASK = {"messages": [{"role": "user", "content": "Say hello."}]}
TOKENS = {"prompt_tokens": 10_000, "completion_tokens": 1000, "total_tokens": 11_000}
PRIORITY = completion("gpt-5", TOKENS, service_tier="priority")
STREAM = {"stream": True, "stream_options": {"include_usage": True}}
SONNET = "claude-sonnet-4-5"  # $3 in and $15 out.
OPUS = "claude-opus-5"
CLAUDE_TOKENS = {"input_tokens": 1000, "output_tokens": 100}


def gpt(server):
    return openai.OpenAI(base_url=server.url, api_key="none", max_retries=0)


def claude(server):
    return anthropic.Anthropic(base_url=server.url, api_key="none", max_retries=0)


def bill(traced, answers, work):
    """The cost, the calls and the unpriced calls, on which the report and the run must agree."""
    with canned_server(*answers) as server, hoptrace.run("job") as run, hoptrace.agent("a"):
        work(server)
    row = traced().runs(run.id).row(0, named=True)
    assert (run.cost_usd, run.unpriced_calls) == (row["cost_usd"], row["unpriced_calls"])
    return row["cost_usd"], row["model_calls"], row["unpriced_calls"]


def problems(traced):
    rows = traced().doctor().to_dicts()
    return {
        row["check"]: row["examples"] for row in rows if row["check"] != "double_instrumentation"
    }


def read_raw(create, read, **arguments):
    with create(**arguments) as response:
        return read(response)


async def async_stream(server):
    async with openai.AsyncOpenAI(base_url=server.url, api_key="none") as client:
        return [
            each
            async for each in await client.chat.completions.create(model="gpt-5", **ASK, **STREAM)
        ]


def record(_):
    with hoptrace.llm("gpt-5") as call:
        call.record(openai.types.chat.ChatCompletion.model_validate(PRIORITY))


GPT_STYLES = {
    "whole": (False, lambda s: gpt(s).chat.completions.create(model="gpt-5", **ASK)),
    "stream": (
        True,
        lambda s: list(gpt(s).chat.completions.create(model="gpt-5", **ASK, **STREAM)),
    ),
    "async stream": (True, lambda s: asyncio.run(async_stream(s))),
    "raw": (
        False,
        lambda s: gpt(s).chat.completions.with_raw_response.create(model="gpt-5", **ASK),
    ),
    "lines": (
        True,
        lambda s: read_raw(
            gpt(s).chat.completions.with_streaming_response.create,
            lambda response: list(response.iter_lines()),
            **{"model": "gpt-5", **ASK, **STREAM},
        ),
    ),
    "recorded": (False, record),
}


@pytest.mark.parametrize("capture_content", [True, False])
@pytest.mark.parametrize("style", GPT_STYLES)
def test_a_service_tier_however_the_response_arrives(traced, store, style, capture_content):
    hoptrace.init(store=store, capture_content=capture_content)
    is_stream, work = GPT_STYLES[style]
    answer = completion_events(PRIORITY) if is_stream else PRIORITY
    assert bill(traced, [answer], work) == (0.045, 1, 0)


def test_a_tier_after_an_answer_too_long_to_keep(traced):
    answer = json.loads(json.dumps(PRIORITY).replace("Hi.", "word " * 100_000))
    assert bill(traced, [answer], GPT_STYLES["whole"][1]) == (0.045, 1, 0)


AUDIO = {
    "prompt_tokens": 1000,
    "completion_tokens": 1000,
    "total_tokens": 2000,
    "prompt_tokens_details": {"audio_tokens": 900},
    "completion_tokens_details": {"audio_tokens": 800},
}


@pytest.mark.parametrize(
    ("model", "usage", "usd"),
    [
        ("gpt-audio", AUDIO, 0.08225),
        (
            "gemini-2.5-flash",
            {"prompt_tokens": 100, "completion_tokens": 50, "total_tokens": 2150},
            0.005155,
        ),
    ],
)
def test_audio_and_thinking(traced, model, usage, usd):
    def work(server):
        gpt(server).chat.completions.create(model=model, **ASK)

    assert bill(traced, [completion(model, usage)], work) == (usd, 1, 0)


@pytest.mark.parametrize(
    ("more", "name"),
    [({"total_tokens": 15_000}, "total_tokens"), ({"orbit_tokens": 77}, "orbit_tokens")],
)
def test_what_cannot_be_read_marks_the_cost(traced, more, name):
    answer = completion("gpt-5", TOKENS | more)
    assert bill(traced, [answer], GPT_STYLES["whole"][1]) == (0.0225, 1, 1)
    assert name in problems(traced)["unread_counts"][0]


def stream_helper(server, model):
    with claude(server).beta.messages.stream(model=model, max_tokens=9, **ASK) as stream:
        stream.get_final_message()


CLAUDE_STYLES = {
    "whole": (False, lambda s, model: claude(s).messages.create(model=model, max_tokens=9, **ASK)),
    "helper": (True, stream_helper),
    "raw stream": (
        True,
        lambda s, model: list(
            claude(s)
            .messages.with_raw_response.create(model=model, max_tokens=9, stream=True, **ASK)
            .parse()
        ),
    ),
    "streaming response": (
        False,
        lambda s, model: read_raw(
            claude(s).messages.with_streaming_response.create,
            lambda response: response.parse(),
            **{"model": model, "max_tokens": 9, **ASK},
        ),
    ),
}
COMPACTION = [
    {"type": "compaction", "input_tokens": 180_000, "output_tokens": 3000},
    {"type": "message", **CLAUDE_TOKENS},
]
ONE_HOUR = {"ephemeral_1h_input_tokens": 2000, "ephemeral_5m_input_tokens": 0}


@pytest.mark.parametrize("style", CLAUDE_STYLES)
@pytest.mark.parametrize(
    ("more", "usd"),
    [
        ({"iterations": COMPACTION}, (181_000 * 3 + 3100 * 15) / 1e6),
        ({"server_tool_use": {"web_search_requests": 3, "web_fetch_requests": 1}}, 0.0045 + 0.03),
        ({"inference_geo": "us"}, 0.0045 * 1.1),
        ({"service_tier": "batch"}, 0.0045 / 2),
        ({"cache_creation_input_tokens": 2000, "cache_creation": ONE_HOUR}, 0.0045 + 0.012),
    ],
    ids=["compaction", "search", "region", "batch", "one hour"],
)
def test_what_anthropic_bills_besides_tokens(traced, style, more, usd):
    is_stream, work = CLAUDE_STYLES[style]
    answer = message(SONNET, CLAUDE_TOKENS | more)
    answers = [message_events(answer) if is_stream else answer]
    assert bill(traced, answers, lambda server: work(server, SONNET)) == (pytest.approx(usd), 1, 0)


def test_fast_mode_has_its_own_rates_or_is_marked(traced):
    def ask(model, speed):
        answer = message(model, CLAUDE_TOKENS | {"speed": speed})
        return bill(traced, [answer], lambda server: CLAUDE_STYLES["whole"][1](server, model))

    standard, fast = ask(OPUS, "standard"), ask(OPUS, "fast")
    assert fast == (pytest.approx(2 * standard[0]), 1, 0)
    assert ask(SONNET, "fast") == (0.0045, 1, 1)
    assert problems(traced)["missing_rates"] == [f"{SONNET}: speed fast"]


def test_each_result_of_a_batch_is_a_call_once(traced):
    results = [
        {
            "custom_id": str(n),
            "result": {"type": "succeeded", "message": message(SONNET, CLAUDE_TOKENS, f"b{n}")},
        }
        for n in range(3)
    ]
    lines = "application/binary", "\n".join(map(json.dumps, results)).encode()

    def work(server):
        batch = {
            "id": "msgbatch_1",
            "results_url": f"{server.url}/v1/messages/batches/msgbatch_1/results",
        }
        server.answers += [batch, batch, lines, batch, lines]
        request = {"custom_id": "0", "params": {"model": SONNET, "max_tokens": 9, **ASK}}
        batches = claude(server).messages.batches
        batches.create(requests=[request])
        assert [len(list(batches.results("msgbatch_1"))) for _ in range(2)] == [3, 3]

    assert bill(traced, [], work) == (pytest.approx(3 * 0.00225), 3, 0)


def response(status="completed", **fields):
    usage = {"input_tokens": 10_000, "output_tokens": 1000, "total_tokens": 11_000}
    head = {"id": "resp_1", "object": "response", "model": "gpt-5", "status": status, "output": []}
    return head | {"usage": usage if status == "completed" else None, **fields}


@pytest.mark.parametrize("first", ["completed", "queued"])
def test_retrieving_a_response_is_not_another_call(traced, first):
    def work(server):
        created = gpt(server).responses.create(model="gpt-5", input="Hi.")
        assert [gpt(server).responses.retrieve(created.id).status for _ in range(2)]

    assert bill(traced, [response(first), response(), response()], work) == (0.0225, 1, 0)
    assert bill(traced, [response()], lambda s: gpt(s).responses.retrieve("resp_1")) == (0, 0, 0)


def test_openais_web_search(traced):
    output = [{"type": "web_search_call", "id": "ws_1", "action": {"type": "search"}}] * 2
    answers = [response(output=output)]
    cost = bill(traced, answers, lambda s: gpt(s).responses.create(model="gpt-5", input="Hi."))
    assert cost == (0.0425, 1, 0)


def test_a_request_that_is_not_billed_is_no_call(traced):
    def work(server):
        gpt(server).models.list()
        gpt(server).moderations.create(input="Hi.", model="omni-moderation-latest")
        gpt(server).responses.input_tokens.count(model="gpt-5", input="Hi.")
        claude(server).messages.count_tokens(model=SONNET, **ASK)

    answers = [{"data": []}, {"results": []}, {"input_tokens": 9}, {"input_tokens": 9}]
    assert bill(traced, answers, work) == (0, 0, 0)


def ask_seller(url, model):
    transport = httpx2.MockTransport(lambda _: httpx2.Response(200, json=completion(model, TOKENS)))
    client = openai.OpenAI(
        base_url=url, api_key="none", http_client=httpx2.Client(transport=transport)
    )
    return lambda _: client.chat.completions.create(model=model, **ASK)


def test_the_seller_that_the_client_points_at_sets_the_price(traced):
    bill(traced, [], ask_seller("https://openrouter.ai/api/v1", "deepseek/deepseek-chat"))
    assert traced().sql("select priced_as from calls").item() == "openrouter/deepseek/deepseek-chat"
    assert problems(traced) == {}


def test_an_unknown_host_keeps_the_makers_price_until_it_is_named(traced, store):
    assert bill(traced, [], ask_seller("http://llm.internal:8000/v1", "gpt-5")) == (0.0225, 1, 0)
    assert problems(traced) == {"unknown_hosts": ["llm.internal:8000"]}
    (store / "prices.toml").write_text('[hosts]\n"llm.internal" = "maker"')
    assert (traced().runs()["cost_usd"].item(), problems(traced)) == (0.0225, {})
    (store / "prices.toml").write_text('[hosts]\n"llm.internal" = "self-hosted"')
    assert traced().runs()["cost_usd"].item() is None


def post(server):
    return httpx2.post(f"{server.url}/v1/chat/completions", json={"model": "gpt-5", **ASK}).json()


def test_a_client_that_is_not_traced_is_noticed_and_priced(traced):
    assert bill(traced, [PRIORITY], post) == (0.045, 1, 0)
    assert problems(traced)["untraced_clients"] == ["python-httpx2 to gpt-5"]


def test_a_client_whose_response_cannot_be_followed_is_unpriced(traced):
    def work(server):
        body = json.dumps({"model": "gpt-5", **ASK}).encode()
        with urllib.request.urlopen(f"{server.url}/v1/chat/completions", body) as answer:
            assert json.load(answer) == PRIORITY

    assert bill(traced, [PRIORITY], work) == (None, 1, 1)
    assert problems(traced).keys() == {"untraced_calls"}


@pytest.mark.parametrize("is_inside", [True, False])
def test_a_request_that_is_recorded_by_hand_counts_once(traced, is_inside):
    def work(server):
        answer = None if is_inside else post(server)
        with hoptrace.llm("gpt-5") as call:
            usage = (answer or post(server))["usage"]
            call.usage(usage["prompt_tokens"], usage["completion_tokens"])

    assert bill(traced, [completion("gpt-5", TOKENS)], work) == (0.0225, 1, 0)
    assert "untraced_clients" not in problems(traced)


def test_other_requests_are_left_alone(traced):
    def work(server):
        httpx2.post(f"{server.url}/v1/messages", json={"to": "a phone", "text": '"model": "x"'})
        httpx2.post(f"{server.url}/cars", json={"model": "T"})

    assert bill(traced, [{}, {}], work) == (0, 0, 0)
