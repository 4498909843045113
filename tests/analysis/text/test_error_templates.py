"""Each cause is raised several times with other values, by the real library where there is one."""

import json
import sqlite3
import traceback
import uuid
from contextlib import closing
from random import Random

import anthropic
import duckdb
import httpx2 as httpx
import openai
import pydantic
import pytest

from hoptrace_analysis.text.error_templates import error_template

NAMES = ("Alice Smith", "Müller GmbH", "Bob", "Siobhán O'Neill", "Jan van der Berg", "Paris")


class Item(pydantic.BaseModel):
    price: float
    count: int = 1


class Order(pydantic.BaseModel):
    items: list[Item]


def raised(function, *arguments):
    try:
        function(*arguments)
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    raise AssertionError("it did not raise")


def api_error(client, status, body):
    response = httpx.Response(status, json=body, request=httpx.Request("POST", "http://127.0.0.1"))
    error = client._make_status_error_from_response(response)
    return f"{type(error).__name__}: {error}"


def http_error(status, url):
    return raised(httpx.Response(status, request=httpx.Request("GET", url)).raise_for_status)


def errors_by_cause(seed, gpt, claude, duck):
    random = Random(seed)
    n, name = random.randint(1, 10 ** random.randint(1, 6)), NAMES[seed % len(NAMES)]
    key = str(uuid.UUID(int=random.getrandbits(128)))
    token = "".join(random.choices("ABCDEFGHJKLMNPabcdefghijkmnop0123456789", k=24))
    word = random.choice(("apples", "pears", "north", "draft"))

    def from_openai(status, message, code):
        body = {"message": message, "type": "invalid_request_error", "param": None, "code": code}
        return api_error(gpt, status, {"error": body})

    def from_anthropic(status, kind, message):
        error = {"type": kind, "message": message}
        return api_error(claude, status, {"type": "error", "error": error, "request_id": token})

    def sqlite(statement):
        with closing(sqlite3.connect(":memory:")) as db:
            db.execute("create table users (email unique, age not null)")
            db.execute("insert into users values (?, 1)", [name])
            return raised(db.execute, statement, [name])

    wait = random.choice(("20ms", "1.5s", "6m0s"))
    return [
        from_openai(429, f"Limit in org-{token}: Used {n}. Try again in {wait}.", "rate_limit"),
        from_openai(429, "You exceeded your current quota.", "insufficient_quota"),
        from_openai(500, f"The server had an error. (Request ID req_{token})", None),
        from_openai(401, f"Incorrect API key provided: sk-proj-****{token[:4]}.", "invalid_key"),
        from_openai(404, "The model `gpt-4.7` does not exist", "model_not_found"),
        from_openai(404, "The model `gpt-4.8` does not exist", "model_not_found"),
        from_openai(400, f"Invalid 'messages[{n}].content': string too long.", "too_long"),
        from_anthropic(529, "overloaded_error", "Overloaded"),
        from_anthropic(400, "invalid_request_error", f"prompt is too long: {n} tokens > 200000"),
        from_anthropic(400, "invalid_request_error", f"messages.{n}: no result for toolu_{token}"),
        *(http_error(s, f"https://{word}.com/{word}?q={n}") for s in (403, 404, 429, 500, 503)),
        http_error(503, f"https://api.stripe.com/v1/{key}"),
        http_error(503, f"https://api.github.com/repos/{word}"),
        raised(Order.model_validate, {"items": [{"price": 1}] * seed + [{"price": name}]}),
        raised(Order.model_validate, {"items": [{"name": name}] * (seed + 1)}),
        raised(Order.model_validate, {"items": [{"price": n, "count": word}]}),
        raised(Order.model_validate_json, " " * seed + name),
        sqlite("insert into users values (?, 2)"),
        sqlite("insert into users values (? || 'x', null)"),
        sqlite("select ? from orders"),
        sqlite("select ? from invoices"),
        raised(duck.execute, f"select price from range({n})"),
        raised(duck.execute, f"select total from range({n})"),
        raised(duck.execute, f"select '{word}'::int"),
        raised(json.loads, " " * seed + name),
        raised(json.loads, json.dumps({word: name})[:-2]),
        *(raised({}.__getitem__, each) for each in ("price", "total", "Unit Price", "Due Date")),
        *(raised({}.__getitem__, each) for each in ("line1", "line2", f"user_{n}", key)),
        raised(int, name),
        raised(float, word),
        raised(open, f"/nowhere/{word}/{name}.txt"),
        *(raised(getattr, None, each) for each in ("get", "strip")),
        *(raised(__import__, each) for each in ("absent", "missing")),
        f'UniqueViolation: violates unique constraint "users_pkey"\nDETAIL:  Key (a)=({word}).',
        f"IntegrityError: (1062, \"Duplicate entry '{word}' for key 'users.email'\")",
        f"OperationalError: (sqlite3.OperationalError) database is locked\n[SQL: from {word}]",
        f"LookupError: Customer {name} not found",
        f"LookupError: no forecast for {name} on Tue, {seed + 1} Dec 2026",
        f"PermissionError: user {word} is not allowed to read {word}@example.com",
        f"TimeoutError: job {key} timed out after {n / 7:.2f}s at 10.0.0.{seed}:8080",
        f"HTTPError: 404 Client Error: Not Found for url: http://10.0.0.{seed}/{word}",
        f"OutputParserException: Invalid json output: Sure, {name}, here are {word}",
        f"APIStatusError: Error code: 502 - <html><p>{word}</p></html>",
        f"ValueError: sku={word} is not in data/{word}/stock.parquet",
        *(f"ValueError: order {n} has no '{field}'" for field in ("price", "total")),
        f"ValueError: {seed + 498} rows were rejected",
        *(f"RuntimeError: upstream returned {status} for {key}" for status in (429, 500)),
        *(f"ConnectionError: cannot connect to {service}" for service in ("Redis", "Postgres")),
        *(f"CalledProcessError: '{word} {n}' returned non-zero exit status {s}." for s in (1, 137)),
    ]


@pytest.fixture(scope="module")
def causes():
    """For each cause, its errors."""
    clients = openai.OpenAI(api_key="unused"), anthropic.Anthropic(api_key="unused")
    with duckdb.connect() as duck:
        return list(zip(*(errors_by_cause(n, *clients, duck) for n in range(12)), strict=True))


def test_one_cause_does_not_split(causes):
    templates = ({error_template(error) for error in errors} for errors in causes)
    assert [each for each in templates if len(each) > 1] == []


def test_different_causes_do_not_merge(causes):
    templates = [error_template(errors[0]) for errors in causes]
    assert [each for each in templates if templates.count(each) > 1] == []


def test_a_traceback_has_the_template_of_its_error():
    with pytest.raises(KeyError) as caught:
        _ = {}["price"]
    assert error_template("".join(traceback.format_exception(caught.value))) == "KeyError: 'price'"


@pytest.mark.parametrize("text", ["'", "{", "a.", "/", "'a', ", "A ", "{'error':", "\x00", "<"])
def test_any_text_has_a_short_template(text):
    assert len(error_template(f"ValueError: {text * 50_000}}}")) <= 400
