import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from hoptrace_analysis.attribution import pipeline
from hoptrace_collector import connect
from hoptrace_collector.client.sessions import open_session
from support.literal import Trace
from support.pages import render_page, text
from support.processes import RECORDINGS, REPOSITORY, collector, hoptrace
from support.stores import assert_balanced, fill

pytestmark = pytest.mark.slow

OPAQUE = "arn:aws:bedrock:us-east-1:123:application-inference-profile/a1b2c3"
CLAUDE = "us.anthropic.claude-3-5-haiku-20241022-v1:0"


def job(*models):
    t = Trace()
    agent = t.agent("writer", 0, 9)
    for n, model in enumerate(models):
        t.chat(n, n + 1, agent, (1_000_000, 0), model)
    t.tool("search", 8, 9, agent)
    return t.spans


def bill(db):
    return db.runs().select("cost_usd", "unpriced_calls").row(0)


def test_an_alias_prices_an_opaque_arn_in_past_runs(store):
    db = fill(store, job(OPAQUE, CLAUDE))
    assert bill(db) == (0.8, 1)
    (store / "prices.toml").write_text(f'aliases."{OPAQUE}" = "{CLAUDE}"\ntools.search = 0.5')
    assert bill(db) == (2.1, 0)
    assert db.sql("select priced_by, price_source from calls order by started_at").rows() == [
        ("alias", "genai-prices"),
        ("request", "genai-prices"),
        (None, "prices.toml"),
    ]
    assert_balanced(db)
    (store / "prices.toml").unlink()
    assert bill(db) == (0.8, 1)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows(store, encoding):
    db = fill(store, job())
    (store / "prices.toml").write_bytes("[tools]\r\nsearch = 2\r\n".encode(encoding))
    assert bill(db) == (2, 0)


def test_a_collector_follows_the_file_and_stores_spans_despite_a_mistake(store):
    with collector(store) as server:
        db = connect(server.url)
        (store / "prices.toml").write_text("[tools]\nsearch = -1")
        with open_session(server.url) as remote:
            remote.add(job())
        assert bill(db) == (0, 0)
        assert "prices.toml, line 2: 'search' is negative" in db.doctor()["examples"][0][0]
        for price in (1, 2):
            (store / "prices.toml").write_text(f"[tools]\nsearch = {price}")
            assert bill(db) == (price, 0)


def test_no_query_sees_a_store_half_repriced(store):
    fill(store, [span for _ in range(50) for span in job("gpt-4.1")])
    with open_session(store) as opened, ThreadPoolExecutor(1) as pool:
        for price in range(3):
            (store / "prices.toml").write_text(f"tools.search = {price}")
            repricing = pool.submit(opened.catch_up)
            while not repricing.done():
                assert opened.query("from runs", {}).num_rows == 50
            repricing.result()


@pytest.mark.parametrize(
    "mistake", [b"[tools", b'aliases.prod = "nothing-at-all"', b"\xff\xfe\xfd"]
)
def test_a_mistake_leaves_reports_on_the_last_valid_prices(store, monkeypatch, mistake):
    db = fill(store, job("gpt-4.1"))
    (store / "prices.toml").write_text("tools.search = 1")
    assert bill(db) == (3, 0)
    (store / "prices.toml").write_bytes(mistake)
    assert fill(store, job("gpt-4.1")).runs()["cost_usd"].to_list() == [3, 3]
    shown = hoptrace("cost", "--store", store)
    assert ("$6.00" in shown.stdout, "prices.toml, line 1: " in shown.stderr) == (True, True)
    assert "prices.toml, line 1: " in text(render_page(store, "/"))
    monkeypatch.setattr(pipeline, "VERSION", pipeline.VERSION + 1)  # As an upgrade would.
    assert (bill(db), db.doctor()["check"][0]) == ((3, 0), "invalid_prices")
    (store / "prices.toml").unlink()
    assert (bill(db), db.doctor().height) == ((2, 0), 0)


def test_an_import_warns_of_a_mistake(store):
    store.mkdir()
    (store / "prices.toml").write_text('[aliases]\nprod = "nothing-at-all"')
    traces = RECORDINGS / "pydantic_ai_native" / "traces.otlp.jsonl"
    assert "prices.toml, line 2: " in hoptrace("import", traces, "--store", store).stderr


@pytest.mark.parametrize(
    ("rates", "usd"),
    [
        ("[{ input = 1, output = 0 }, { from = 2026-12-01, input = 5, output = 0 }]", 5),
        ("[{ input = 1, output = 0 }, { from = 2026-12-02, input = 5, output = 0 }]", 1),
        ("{ until = 2026-12-01, input = 1, output = 0 }", 2),
    ],
)
def test_own_rates_apply_on_their_dates(store, rates, usd):
    db = fill(store, job("gpt-4.1"))  # On 1 December. Its list price is $2.
    (store / "prices.toml").write_text(f'[models]\n"gpt-4.1" = {rates}')
    assert bill(db) == (usd, 0)


def test_the_documented_file_is_valid(store):
    db = fill(store, job("prod-chat"))
    page = (REPOSITORY / "docs" / "prices.md").read_text()
    (store / "prices.toml").write_text(re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1])
    assert bill(db)[1] == 0
