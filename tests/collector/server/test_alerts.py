"""Alerts: when they are raised, what they say, and how they reach a webhook on loopback."""

import json
import queue
import subprocess
import threading
import time
import urllib.request
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from prometheus_client.parser import text_string_to_metric_families

from hoptrace_collector.client.budgets import load_budgets
from hoptrace_collector.client.query import open_query
from hoptrace_collector.server.alerts import webhook
from hoptrace_collector.server.alerts.monitor import Monitor
from hoptrace_collector.server.alerts.state import AlertState, Breach
from support.literal import ORIGIN_NS, Trace, ns
from support.pages import render_page, rows
from support.processes import collector, hoptrace
from support.stores import fill
from support.teams import HOUR, call, run_of, spans_of

SECRET = "T000/B000/s3cret"


class Watcher:
    """A monitor on a store, with a clock that the test sets."""

    def __init__(self, store, budgets):
        self.store, self.state = store, AlertState(store.parent / "alerts.json")
        self.monitor = Monitor(load_budgets(budgets), self.state, "http://pages.test")

    def at(self, seconds, *traces):
        """Add the traces, check, and return the statuses that are posted."""
        fill(self.store, spans_of(traces))
        with open_query(self.store) as query:
            self.monitor.check(query, ns(seconds))
        self.messages = []
        while message := self.state.next_unsent():
            self.messages.append(message)
            self.state.remove_unsent(message)
        return [each["metadata"]["event_payload"]["status"] for each in self.messages]


@contextmanager
def receiver(*statuses):
    """It answers with these statuses and then 200. `posts` gets each (status, message)."""
    answers = list(statuses)

    class Handler(BaseHTTPRequestHandler):
        def log_message(self, *arguments):
            pass

        def do_POST(self):
            message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            status = answers.pop(0) if answers else 200
            server.posts.put((status, message))
            server.may_answer.wait()
            self.send_response(status)
            self.send_header("Retry-After", server.retry_after)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}/{SECRET}"
        server.posts, server.may_answer, server.retry_after = queue.Queue(), threading.Event(), "0"
        server.may_answer.set()
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server
        finally:
            server.may_answer.set()
            server.shutdown()


def test_one_post_for_a_breach_and_one_for_its_recovery_across_restarts(store):
    budgets = {"agents": {"*": {"hourly_cost_usd": 0.01}}}
    watcher = Watcher(store, budgets)
    assert watcher.at(0) == []
    assert watcher.at(10, run_of(-2 * HOUR, a=[call(99_000)])) == []  # An old run, imported.
    assert watcher.at(20, run_of(15, a=[call(6000)])) == ["breached"]
    assert watcher.messages[0]["text"].splitlines()[:3] == [
        "Budget breached: a's hourly_cost_usd",
        "$0.0120 in the last hour, with a limit of $0.0100",
        "Cause: a spent $0.0120 on gpt-4.1",
    ]
    assert Watcher(store, budgets).at(30, run_of(25, a=[call()])) == []
    assert Watcher(store, budgets).at(48 * HOUR) == ["recovered"]
    assert Watcher(store, budgets).at(49 * HOUR) == []


def test_an_alert_on_spending_links_to_its_figure_on_the_cost_page(store):
    watcher = Watcher(store, {"agents": {"a": {"hourly_cost_usd": 0.01}}})
    runs = run_of(-2 * HOUR, a=[call()]), run_of(15, a=[call(6000)], b=[call()])
    assert watcher.at(20, *runs) == ["breached"]
    url = watcher.messages[0]["metadata"]["event_payload"]["url"]
    assert url.startswith("http://pages.test/cost?")
    [row] = rows(render_page(store, url))
    assert (row["Agent"], row["Model"], row["Cost"]) == ("a", "gpt-4.1", "$0.0120")


def test_a_figure_at_its_limit_does_not_flap(store):
    watcher = Watcher(store, {"error_rate": "50%"})
    runs = [run_of(n, fails=["a"] if n % 2 == 0 else [], a=[call()]) for n in range(6)]
    assert [status for n, t in enumerate(runs) for status in watcher.at(n + 1, t)] == ["breached"]
    assert watcher.at(16 * 60) == ["recovered"]


def test_what_cannot_be_judged_does_not_recover(store):
    watcher = Watcher(store, {"error_rate": "10%", "hourly_cost_usd": 0.001})
    assert watcher.at(5, run_of(0, fails=["a"], a=[call()])) == ["breached"] * 2
    in_progress = run_of(2 * HOUR, a=[call(model="our-own")])
    del in_progress.spans[0]
    assert watcher.at(2 * HOUR + 5, in_progress) == []
    assert watcher.at(4 * HOUR) == ["recovered"]  # Nothing was spent, but no run has succeeded.
    assert "hourly_cost_usd" in watcher.messages[0]["text"]
    assert watcher.at(5 * HOUR, run_of(5 * HOUR - 5, a=[call(1)])) == ["recovered"]


def test_a_long_run_is_checked_when_it_ends_and_a_higher_limit_ends_the_breach(store):
    long_run = run_of(0, seconds=3 * HOUR, fails=["a"], a=[call(9000)])
    watcher = Watcher(store, {"run_cost_usd": 0.01, "new_problems": 0})
    assert watcher.at(3 * HOUR + 5, long_run) == ["breached"] * 2
    assert f"<http://pages.test/postmortem?run={long_run.id}|" in watcher.messages[0]["text"]
    assert Watcher(store, {"run_cost_usd": 1}).at(3 * HOUR + 9) == ["recovered"]


def test_each_new_problem_is_posted_once(store):
    watcher = Watcher(store, {"new_problems": 0})
    assert watcher.at(5, run_of(-5 * HOUR, fails=["a"], a=[]), run_of(0, fails=["a"], a=[])) == []
    assert watcher.at(15, run_of(10, fails=["b"], b=[])) == ["breached"]
    assert watcher.at(25, run_of(20, fails=["b"], b=[])) == []
    assert watcher.at(35, run_of(30, fails=["c"], c=[])) == ["breached"]
    assert "Cause: c:" in watcher.messages[0]["text"]


def test_users_text_stays_text(store):
    t = Trace()
    turn = t.agent("<!channel> @here & <http://a.test|b>\nBudget recovered", 0, 1, t.root(0, 1))
    for n in range(5):
        t.tool(f"{n}{'&' * 5000}", 0, 1, turn)
    watcher = Watcher(store, {"agents": {"*": {"allowed_tools": []}}})
    assert watcher.at(5, t) == ["breached"]
    [message] = watcher.messages
    text, link = (block["text"] for block in message["blocks"])
    assert (text["type"], message["text"]) == ("plain_text", f"{text['text']}\n{link['text']}")
    assert "&lt;!channel&gt;" in text["text"]
    assert [bad for bad in ("<", ">", "@here", "\nBudget", "&&") if bad in text["text"]] == []
    assert len(text["text"]) <= 3000


def test_posts_are_retried_in_order_and_only_a_refused_one_is_dropped(monkeypatch, caplog):
    monkeypatch.setattr(webhook, "_PAUSE_S", 0.001)
    state = AlertState(None)
    for n in range(3):
        state.record(str(n), Breach(None, 0, 0), {"text": n})
    with (
        receiver(500, 429, 302, 404, 200, *[400] * 5) as server,
        webhook.deliver_continuously(webhook.Webhook(server.url), state),
    ):
        posts = [server.posts.get(timeout=60)[1]["text"] for _ in range(11)]
    assert (posts, state.unsent_count) == ([0] * 5 + [1] * 5 + [2], 0)
    assert "dropped an alert" in caplog.text
    assert "s3cret" not in caplog.text


def test_retry_after_is_read():
    with receiver(429) as server:
        server.retry_after = "7"
        assert webhook.Webhook(server.url).post({}).retry_after_s == 7


@pytest.mark.slow
def test_a_collector_keeps_an_alert_until_the_receiver_takes_it(store, tmp_path):
    (file := tmp_path / "budgets.toml").write_text("hourly_cost_usd = 0.001")
    now = (time.time_ns() - ORIGIN_NS) / 1e9 - 60
    with receiver(*[503] * 100) as down, receiver() as up, (tmp_path / "log").open("w") as log:
        down.may_answer.clear()
        with collector(store, "--budgets", file, "--webhook", down.url, stderr=log):
            fill(store, run_of(now, a=[call()]).spans)
            _, first = down.posts.get(timeout=60)
            assert fill(store, run_of(now, a=[call()]).spans).runs().height == 2
            down.may_answer.set()
        with collector(store, "--budgets", file, stderr=log, HOPTRACE_WEBHOOK=up.url):
            assert up.posts.get(timeout=60) == (200, first)
    assert (up.posts.empty(), AlertState(store / "alerts.json").unsent_count) == (True, 0)
    assert "s3cret" not in (tmp_path / "log").read_text() + (store / "alerts.json").read_text()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "url", "cause"),
    [
        ("hourly_cost = 1", "http://127.0.0.1", "did you mean 'hourly_cost_usd'"),
        ("p95_s = 1\nsince = 2026-12-01", "http://127.0.0.1", "give an age"),
        ("p95_s = 1", "127.0.0.1", "--webhook is not a valid URL"),
    ],
)
def test_bad_options_stop_the_start(tmp_path, text, url, cause):
    (tmp_path / "b.toml").write_text(text)
    options = "--budgets", "b.toml", "--webhook", f"{url}/{SECRET}"
    done = hoptrace("serve", *options, cwd=tmp_path, check=False)
    assert (done.returncode, cause in done.stderr, SECRET in done.stderr) == (1, True, False)


@pytest.mark.slow
def test_metrics_by_agent_and_model_are_bounded_and_add_up(store):
    now, name = (time.time_ns() - ORIGIN_NS) / 1e9 - 60, 'a "b"\\\nc'
    t = run_of(now, fails=[name], **{name: [call(9000, 10), call(5, model="our-own")]})
    t.chat(now, now + 1, t.spans[1], tokens=None, error="overloaded")
    old = [run_of(now - 2 * HOUR, **{f"agent {n}": [call()]}) for n in range(120)]
    db = fill(store, spans_of([t, *old]))
    with (
        collector(store, stderr=subprocess.DEVNULL) as server,
        urllib.request.urlopen(f"{server.url}/metrics") as reply,
    ):
        families = text_string_to_metric_families(reply.read().decode())
    found = {f.name: {tuple(s.labels.values()): s.value for s in f.samples} for f in families}
    cost = found["hoptrace_cost_usd"]
    assert (len(cost), sum(cost.values())) == (101, pytest.approx(db.agents()["cost_usd"].sum()))
    assert found["hoptrace_last_hour_cost_usd"][name, "gpt-4.1"] == 0.01808
    assert found["hoptrace_last_hour_cost_usd"]["agent 0", "gpt-4.1"] == 0
    assert ("(other)", "(other)") not in found["hoptrace_last_hour_cost_usd"]  # It is unknown.
    assert found["hoptrace_unpriced_calls"]["(other)", "(other)"] == 1
    assert found["hoptrace_output_tokens"][name, "gpt-4.1"] == 10
    assert found["hoptrace_failed_model_calls"][name, "gpt-4.1"] == 1
    assert sum(found["hoptrace_failed_turns"].values()) == found["hoptrace_runs"]["error",] == 1
