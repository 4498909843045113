import json
import time
from random import Random

import pytest
from typer.testing import CliRunner

from hoptrace_analysis.reports.periods import to_datetime
from hoptrace_cli.main import app
from hoptrace_collector import connect
from support.literal import Trace, ns
from support.pages import card, render_page, rows, texts, tiles
from support.stores import fill

HOUR, DAY = 3600, 86_400
START = -60 * DAY


def run(at, error=None, version="1", environment="prod", answer=None, model="gpt-4.1"):
    """The analyst answers, and then the writer makes a call and may fail."""
    trace, at = Trace(), START + at
    resource = {"service.version": version, "deployment.environment.name": environment}
    root = trace.root(at, at + 9, error=error, resource=resource)
    analyst = trace.agent("analyst", at, at + 2, root, resource=resource)
    said = [{"role": "assistant", "parts": [{"type": "text", "content": answer or "Fine."}]}]
    trace.chat(at, at + 1, analyst, more={"gen_ai.output.messages": json.dumps(said)})
    sent = trace.send(at + 1.5, analyst)
    writer = trace.agent("writer", at + 3, at + 8, root, error=error)
    trace.receive(at + 3, at + 3.1, writer, sent)
    trace.chat(at + 4, at + 5, writer, model=model)
    return trace.spans


def spans_of(runs):
    return [span for spans in runs for span in spans]


def when(at):
    return to_datetime(ns(START + at))


def by_title(frame, column):
    return dict(frame.select("title", column).rows())


@pytest.fixture(scope="module")
def four_causes():
    causes = [
        *({"error": f"JSONDecodeError: char {n}", "answer": f'{{"a": "{n}'} for n in range(80)),
        *({"error": f"APIError: Error code: 429 - retry req_{n}x"} for n in range(60)),
        *({"error": f"APIError: Error code: 500 - retry req_{n}x"} for n in range(40)),
        *({"error": "KeyError: 'price'"} for _ in range(20)),
    ]
    Random(1).shuffle(causes)
    return [run(60 * n, **cause) for n, cause in enumerate(causes)]


def test_four_causes_give_four_rows(tmp_path, four_causes):
    found = fill(tmp_path, spans_of(four_causes)).problems()
    assert found.select("kind", "agent", "title", "runs", "failed_runs", "share").rows() == [
        ("malformed_payload", "analyst", "answer is JSON that does not parse", 80, 80, 0.4),
        ("error", "writer", "APIError: Error code: 429 - retry <*>", 60, 60, 0.3),
        ("error", "writer", "APIError: Error code: 500 - retry <*>", 40, 40, 0.2),
        ("error", "writer", "KeyError: 'price'", 20, 20, 0.1),
    ]
    assert found["wasted_usd"].to_list() == [0.32, 0.12, 0.08, 0.04]

    overview = rows(card(render_page(tmp_path, "/?since=all"), "Top problems"))
    assert [row["Runs"] for row in overview] == [f"{n}{n} failed" for n in (80, 60, 40, 20)]
    first = found["problem_id"][0]
    page = render_page(tmp_path, f"/problems?since=all&problem={first}")
    assert (tiles(page)["Runs"], tiles(page)["Wasted"]) == ("80", "$0.320")
    assert "Then: JSONDecodeError" in rows(card(page, "Examples"))[0]["What happened"]
    assert texts(render_page(tmp_path, f"/runs?since=all&text={first}"), "h1")[0].startswith("80 ")


def test_ids_do_not_depend_on_order_period_or_filter(tmp_path, four_causes):
    whole = fill(tmp_path / "a", spans_of(four_causes))
    parts = fill(tmp_path / "b", spans_of(four_causes[:99:-1]), spans_of(four_causes[:100]))
    assert parts.problems().equals(whole.problems())
    narrowed = whole.problems(since=when(HOUR), where={"status": "error"})
    for column in ("problem_id", "first_seen"):
        assert by_title(narrowed, column) == by_title(whole.problems(), column)


def test_states_trends_and_versions(tmp_path):
    days = {"old": range(20), "fixed": range(10), "back": [0, 1, 2, 19], "fresh": [17, 18, 19]}
    runs = [
        run(day * DAY + (4 * n + slot) * HOUR, f"KeyError: '{key}'" * (day in on), str(day // 15))
        for day in range(20)
        for n in range(4)
        for slot, (key, on) in enumerate(days.items())
    ]
    db = fill(tmp_path, spans_of(runs))
    found = db.problems().select("title", "state", "trend", "first_version")
    assert sorted(found.rows()) == [
        ("KeyError: 'back'", "returned", "steady", "0"),
        ("KeyError: 'fixed'", "quiet", "falling", "0"),
        ("KeyError: 'fresh'", "new", "rising", "1"),
        ("KeyError: 'old'", "ongoing", "steady", "0"),
    ]
    last_day = db.problems(since=when(19 * DAY))
    assert by_title(last_day, "state")["KeyError: 'fresh'"] == "ongoing"
    assert by_title(last_day, "first_seen")["KeyError: 'old'"] == when(0)
    assert by_title(db.problems(until=when(9 * DAY)), "state")["KeyError: 'fixed'"] == "ongoing"
    assert by_title(db.problems(where={"version": "1"}), "first_version")["KeyError: 'old'"] == "0"


def test_a_weekend_without_runs_is_no_silence(tmp_path):
    times = [day * DAY + hour * HOUR for day in (0, 1, 2, 3, 4, 7, 8) for hour in range(9, 17)]
    db = fill(tmp_path, spans_of(run(at, "Boom") for at in times))
    assert db.problems(since=when(7 * DAY))["state"].to_list() == ["ongoing"]


def test_a_problem_can_be_new_to_an_environment(tmp_path):
    runs = [run(day * DAY, "Boom", environment="staging") for day in range(10)]
    db = fill(tmp_path, spans_of([*runs, run(9 * DAY + 60, "Boom")]))
    assert db.problems()["state"].to_list() == ["ongoing"]
    found = db.problems(where={"environment": "prod"})
    assert found.select("state", "first_seen").rows() == [("new", when(9 * DAY + 60))]


def test_unpriced_waste_is_unknown(tmp_path):
    found = fill(tmp_path, run(0, "Boom", model="home-made")).problems()
    assert found.select("wasted_usd", "unpriced_calls").rows() == [(None, 1)]


def test_a_run_in_progress_is_no_problem_yet(tmp_path):
    def without_root(at):
        return run(at)[1:]

    now = (time.time_ns() - ns(START)) / 1e9
    assert fill(tmp_path, without_root(now - 60)).problems().is_empty()
    found = fill(tmp_path, without_root(now - HOUR)).problems()
    assert found.select("kind", "runs").rows() == [("incomplete_trace", 1)]


def test_problems_are_the_same_in_a_lake_and_after_expiry(tmp_path, four_causes):
    store, lake = str(tmp_path / "store"), str(tmp_path / "lake")
    expected = fill(tmp_path / "store", spans_of(four_causes[:20])).problems()
    for command in (["export", lake, "--store", store], ["attribute", lake]):
        assert CliRunner().invoke(app, command).exit_code == 0
    assert connect(lake).problems().equals(expected)
    prune = ["prune", "--content-older-than", "2026-11-01", "--store", store]
    assert CliRunner().invoke(app, prune).exit_code == 0
    assert connect(store).sql("from spans where attributes like '%Fine.%'").is_empty()
    assert connect(store).problems().equals(expected)


def test_healthy_runs_have_no_problem(tmp_path):
    assert fill(tmp_path, run(0)).problems().is_empty()
    [verdict] = texts(render_page(tmp_path, "/problems?since=all"), "h1")
    assert verdict.startswith("No problems found in 1 run")
