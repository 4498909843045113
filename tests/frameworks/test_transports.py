"""Job queues, HTTP and MCP: the real libraries and a real Redis, across processes."""

import re
import socket
from collections import Counter, defaultdict
from contextlib import ExitStack

import pytest

from hoptrace_collector import connect
from support.model_server import model_server
from support.processes import REPOSITORY, post
from support.stores import agents, assert_balanced, counts

pytestmark = pytest.mark.frameworks
PROGRAMS = REPOSITORY / "tests" / "frameworks" / "programs"
SERVICE = REPOSITORY / "examples" / "service"
RUNS = "select user, status, cost_usd, repairs from runs order by 1"
# In dollars for a million tokens: input, cached input and output.
PRICES = {"gpt-4.1": (2, 0.5, 8), "gpt-4o-mini": (0.15, 0.075, 0.6)}


def listener():
    return socket.create_server(("127.0.0.1", 0))


def url(listening):
    return f"http://127.0.0.1:{listening.getsockname()[1]}"


@pytest.mark.parametrize("pool", ["prefork", "threads"])
def test_celery(processes, store, redis_url, pool):
    team = processes("service", REDIS_URL=redis_url)
    with team.running("celery", "-A", "celery_team", "worker", "-c", "1", "--pool", pool):
        assert team.run("python", PROGRAMS / "celery_team.py").stdout == "1\n2\n"
    db = connect(store)
    assert db.sql(RUNS).rows() == [("user1", "ok", 0.002, []), ("user2", "ok", 0.004, [])]
    assert counts(db) == {"planner>writer message": 2, "writer>writer message": 1}  # Its retry.
    assert_balanced(db)


@pytest.mark.parametrize("worker", ["rq.Worker", "rq.SimpleWorker", "rq.worker.SpawnWorker"])
def test_rq(processes, store, redis_url, worker):
    team = processes("service", REDIS_URL=redis_url)
    enqueued = team.run("python", PROGRAMS / "rq_team.py").stdout
    assert enqueued.splitlines() == [f"({number},) {{}} 1" for number in (1, 2, 3)]
    team.run("rq", "worker", "--burst", "--url", redis_url, "--worker-class", worker)
    db = connect(store)
    assert db.sql(RUNS).rows() == [
        ("user1", "ok", 0.002, []),
        ("user2", "ok", 0.004, []),
        ("user3", "error", 0.006, []),
    ]
    assert counts(db) == {"planner>writer message": 3}
    assert_balanced(db)


def test_an_http_client_and_an_asgi_server(processes, store):
    team = processes("service")
    with listener() as listening, team.serving("asgi_team:app", listening):
        assert team.run("python", PROGRAMS / "asgi_team.py", url(listening)).stdout == "notes\n"
    db = connect(store)
    assert db.sql(RUNS).rows() == [(None, "ok", 0.002, [])]
    assert counts(db) == {"planner>researcher call": 1}


def test_mcp(processes, store):
    done = processes("service").run("python", PROGRAMS / "mcp_team.py")
    db = connect(store)
    assert (done.stdout, db.sql(RUNS).rows()) == (
        "sources on heat pumps\n",
        [(None, "ok", 0.002, [])],
    )
    assert counts(db) == {"planner>librarian call": 1}


def test_the_example_service_equals_the_ledger(processes, store, redis_url):
    assert (SERVICE / "team.py").read_text().count("hoptrace") <= 10
    customers = []

    def script(request):
        # The prompts say who is asking and for whom, so the ledger owes nothing to the spans.
        system, task = (message["content"] for message in request["messages"])
        customers.append(re.search(r"for (\w+)", task)[1])
        return {"agent": system.split()[-1].rstrip("."), "text": f"Notes for {customers[-1]}."}

    with ExitStack() as stack:
        server = stack.enter_context(model_server(script))
        api, research, tools = (stack.enter_context(listener()) for _ in range(3))
        team = processes(
            "service",
            SERVICE,
            REDIS_URL=redis_url,
            RESEARCH_URL=url(research),
            TOOLS_URL=f"{url(tools)}/mcp",
            OPENAI_BASE_URL=server.url,
            OPENAI_API_KEY="scripted",
        )
        for app, listening in (("api", api), ("research", research), ("tools_app", tools)):
            stack.enter_context(team.serving(f"team:{app}", listening))
        for customer in ("acme", "globex", "acme"):
            order = f"{url(api)}/briefs?customer={customer}&topic=Pumps+for+{customer}"
            assert post(order, b"")[0] == 200
        statuses = [post(url(api) + path, None)[0] for path in ["/health"] * 5 + ["/none"] * 2]
        assert statuses == [200] * 5 + [404] * 2
        team.run("rq", "worker", "--burst", "--url", redis_url, "briefs")

    by_customer, by_agent = Counter(), defaultdict(Counter)
    for customer, bill in zip(customers, server.ledger, strict=True):
        cached = bill["cache_read_tokens"]
        tokens = bill["input_tokens"] - cached, cached, bill["output_tokens"]
        usd = sum(n * rate for n, rate in zip(tokens, PRICES[bill["model"]], strict=True)) / 1e6
        by_customer[customer] += usd
        by_agent[bill["agent"]].update(model_calls=1, cost_usd=usd)
    db = connect(store)
    assert db.runs().select("name", "status", "repairs").rows() == [("brief", "ok", [])] * 3
    assert db.runs(other_traces=True).height == 3 + 5 + 2  # Each request, but not its run.
    costs = dict(db.sql("select user, sum(cost_usd) from runs group by 1").rows())
    assert costs == pytest.approx(by_customer, abs=1e-11)
    assert {
        name: pytest.approx({column: row[column] for column in ("model_calls", "cost_usd")})
        for name, row in agents(db).items()
        if row["turns"] or row["model_calls"]
    } == by_agent
    assert counts(db) == {"planner>writer message": 3, "writer>researcher call": 3}
    tools = db.sql("select agent, name from calls where kind = 'tool'")
    assert tools.rows() == [("researcher", "search")] * 3
    assert db.doctor()["check"].to_list() == ["unknown_hosts"]  # The model is on loopback.
    assert_balanced(db)
