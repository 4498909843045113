"""An edit of prices.toml gives the facts that attributing every span again would give."""

from contextlib import closing
from pathlib import Path
from unittest.mock import Mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hoptrace._pricing import price_file
from hoptrace_collector import connect
from hoptrace_collector.importers import reader
from hoptrace_collector.store.database import Store
from hoptrace_collector.store.derive import repricing
from hoptrace_collector.store.derive.deriver import Deriver
from support import generated
from support.literal import Trace, job
from support.processes import RECORDINGS
from support.stores import assert_same_facts, fill, recorded_spans

EDITS = [
    'models."*" = {input = 2, output = 8, cache_read = 0.5, cache_write = 3}',
    'discounts."*" = "25%"',
    'models.unlisted = {input = 1, output = 3}\ntools."*" = 0.02',
    'aliases."*" = "gemini-2.5-pro"\ntools.search = 0',
    'models."gpt-*" = {per_call = 0.01}\nhosts."127.0.0.1" = "maker"',
    'aliases."*" = "deepseek-chat"',
    'models."*" = [{from = 2026-12-02, input = 1, output = 1, web_search = 0.5}]',
    'models."*" = [{from = 2026-12-02, input = 1, output = 1, web_search = 0.7}]',
    "",
]


def assert_repriced(folder, spans, edits):
    with closing(Store(folder)) as store:
        store.add(spans)
        store.catch_up()
        for text in edits:
            (folder / "prices.toml").write_text(text)
            store.catch_up()
            assert_same_facts(store, spans, price_file.read(text))


def every_kind_of_call():
    t = Trace()
    turn = t.agent("a", 0, 3 * 86_400)
    cache = {
        "gen_ai.usage.cache_read.input_tokens": 300,
        "gen_ai.usage.cache_creation.input_tokens": 200,
        "gen_ai.usage.reasoning.output_tokens": 5,
    }
    for hour in range(0, 60, 5):  # Some rates are lower at night, and some start on a date.
        at = hour * 3600
        t.chat(at, at + 1, turn, (1000 + hour, 10), "claude-haiku-4-5", cache)
        t.chat(at + 2, at + 3, turn, (200_000 + hour, 10))  # Past a threshold of some rates.
        t.chat(at + 4, at + 5, turn, None, "unlisted")
        t.tool("search", at + 6, at + 7, turn)
    return t.spans


@pytest.mark.slow
def test_recordings_and_faulty_runs(tmp_path):
    faulty = Path(__file__).parents[2] / "analysis/facts/faulty_runs.otlp.jsonl.gz"
    spans = [span for part in reader.read(faulty) for span in part]
    for file in sorted(RECORDINGS.glob("*/traces.otlp.jsonl")):
        spans += recorded_spans(file.parent.name)
    assert_repriced(tmp_path, spans, EDITS)


def test_ordinary_calls_are_repriced_without_their_spans(tmp_path, monkeypatch):
    monkeypatch.setattr(Deriver, "refresh", Mock(side_effect=AssertionError("it read spans")))
    monkeypatch.setattr(repricing, "_SLICE_SPANS", 4)
    assert_repriced(tmp_path, job() + job(9) + every_kind_of_call(), EDITS)


@pytest.mark.slow
@settings(max_examples=settings.default.max_examples // 20)
@given(st.lists(generated.spans(), min_size=8, max_size=8), st.permutations(EDITS))
def test_generated_runs(tmp_path_factory, runs, edits):
    spans = [span for run in runs for span in run]
    assert_repriced(tmp_path_factory.mktemp("store"), spans, edits[:4])


@pytest.mark.parametrize(("rate", "usd"), [(1, 0.001), (5, 0.005), (None, 0.002)])
def test_an_interrupted_repricing_ends_at_whatever_the_file_then_says(
    store, monkeypatch, rate, usd
):
    def write(rate):
        text = f'models."gpt-4.1" = {{input = {rate}, output = 1}}' if rate else ""
        (store / "prices.toml").write_text(text)

    def one_slice(db, where):
        monkeypatch.setattr(repricing, "_reprice_slice", Mock(side_effect=KeyboardInterrupt))
        real(db, where)

    fill(store, job(0) + job(10) + job(20))
    real = repricing._reprice_slice
    monkeypatch.setattr(repricing, "_SLICE_SPANS", 3)
    monkeypatch.setattr(repricing, "_reprice_slice", one_slice)
    write(1)
    with pytest.raises(KeyboardInterrupt):
        connect(store).runs()
    monkeypatch.undo()
    write(rate)
    assert connect(store).runs()["cost_usd"].to_list() == [usd] * 3
