import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from hoptrace_collector import HoptraceError, connect
from hoptrace_collector.client.sessions import open_session
from support.literal import Trace
from support.processes import RECORDINGS, REPOSITORY, collector, hoptrace
from support.stores import assert_balanced, fill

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
        with pytest.raises(HoptraceError, match=r"prices\.toml, line 2: 'search' is negative"):
            db.runs()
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


def test_a_mistake_stops_reports_but_not_imports(store):
    store.mkdir()
    (store / "prices.toml").write_text('[aliases]\nprod = "nothing-at-all"')
    traces = RECORDINGS / "pydantic_ai_native" / "traces.otlp.jsonl"
    assert "prices.toml, line 2: " in hoptrace("import", traces, "--store", store).stderr
    refused = hoptrace("cost", "--store", store, check=False)
    assert (refused.returncode, refused.stdout, refused.stderr.count("\n")) == (1, "", 1)
    (store / "prices.toml").unlink()
    assert connect(store).runs().height


def test_the_documented_file_is_valid(store):
    db = fill(store, job("prod-chat"))
    page = (REPOSITORY / "docs" / "prices.md").read_text()
    (store / "prices.toml").write_text(re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1])
    assert bill(db)[1] == 0
