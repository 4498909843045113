"""A search finds what was said however it was stored, and nothing that a format adds."""

import json
import unicodedata

import pytest
from typer.testing import CliRunner

from hoptrace_analysis.reports.search.content import CUT_CHUNK_BYTES
from hoptrace_cli.main import app
from hoptrace_collector import HoptraceError, connect
from hoptrace_collector.store.prompts.chunks import split
from hoptrace_dashboards.state.url import url
from support import lakes
from support.literal import Trace
from support.pages import find, render_page, texts
from support.stores import fill

DAY = 86_400


def messages(text, role="user", **options):
    return json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}], **options)


def run(name, more=None, question="Hello?", at=0, labels=None, **fields):
    trace = Trace()
    root = trace.span(name, at, at + 3, attributes=labels)
    turn = trace.agent("helper", at, at + 3, root, {"gen_ai.input.messages": messages(question)})
    response = {"model": "gpt-4.1", "choices": [{"finish_reason": "stop", "content": "Hi."}]}
    usual = {"gen_ai.input.messages": messages(question), "output.value": json.dumps(response)}
    trace.chat(at + 1, at + 2, turn, more=usual | (more or {}), **fields)
    return trace.spans


def answer(text, **options):
    return {"gen_ai.output.messages": messages(text, "assistant", **options)}


def event(**attributes):
    return [{"name": "gen_ai.tool.message", "time_ns": 1, "attributes": attributes}]


SAID = {
    "escaped": answer("Die Stornogebühr beträgt 30 €."),
    "raw": answer("Keine Stornogebühr!", ensure_ascii=False),
    "nested": answer(json.dumps({"note": json.dumps(["STORNOGEBÜHR 😀"])})),
    "upper hex": {"output.value": r'{"text": "Stornogeb\u00FChr \u003Cb\u003E a\/b"}'},
    "decomposed": answer(unicodedata.normalize("NFD", "Eine Stornogebühr")),
    "quoted": answer('She said "no refund", and left.\nNext day: it\u2019s C:\\new\\temp'),
    "escapes": answer("Wait…\nOne moment"),
    "path": {"output.value": "saved to D:\\reports"},
    "data": answer(json.dumps({"model": "Corolla", "role": "driver", "order_id": 4711})),
    "prose": answer('The word "Kulanz": a favour.'),
    "own": {"shop.basket": "B-2207"},
}
SPELLINGS = {"escaped", "raw", "nested", "upper hex", "decomposed"}


@pytest.fixture(scope="module")
def said(tmp_path_factory):
    spans = [span for name, more in SAID.items() for span in run(name, more)]
    spans += run("logged", events=event(content="Gleis 9¾"))
    spans += run("asked", question="Wo ist mein Koffer?", labels={"user.id": "Zoë"})
    folder = tmp_path_factory.mktemp("said")
    fill(folder / "store", spans)
    lakes.put(folder / "lake", spans)
    lakes.attribute(folder / "lake")
    return folder


def found(store, text, content=True):
    return dict(connect(store).runs(text=text, content=content).select("name", "match").rows())


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("Stornogebühr", SPELLINGS),
        (unicodedata.normalize("NFD", " STORNOGEBÜHR "), SPELLINGS),
        ("gebühr 😀", {"nested"}),
        ("<b> a/b", {"upper hex"}),
        ("said “no refund”, and", {"quoted"}),
        ("left. next day: it's c:\\new", {"quoted"}),
        ("temp", {"quoted"}),
        ("reports", {"path"}),
        ("corolla", {"data"}),
        ("driver", {"data"}),
        ('"order_id": 4711', {"data"}),
        ("Kulanz", {"prose"}),
        ("b-2207", {"own"}),
        ("9¾", {"logged"}),
        *((label, set()) for label in ("model", "role", "content", "user", "assistant", "text")),
        *((label, set()) for label in ("gpt-4", "stop", "gen_ai", "order_id", "basket")),
        *((escape, set()) for escape in ("2026", "none", "u00fc", ".*", "%")),
    ],
)
def test_what_a_search_finds(said, text, names):
    assert set(found(said / "store", text)) == names


def test_a_match_is_quoted_as_it_was_said_on_a_store_and_a_lake(said):
    for target in ("store", "lake"):
        assert found(said / target, "stornogebühr") == {
            "escaped": "Die Stornogebühr beträgt 30 €.",
            "raw": "Keine Stornogebühr!",
            "nested": "STORNOGEBÜHR 😀",
            "upper hex": "Stornogebühr <b> a/b",
            "decomposed": unicodedata.normalize("NFD", "Eine Stornogebühr"),
        }


def test_without_content_a_search_covers_the_question_and_the_labels(said):
    assert found(said / "store", "koffer ", False) == {"asked": "Wo ist mein Koffer?"}
    assert found(said / "store", "ZOË", False) == {"asked": "Zoë"}
    assert found(said / "store", "Stornogebühr", False) == {}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"text": " "}, "no text to search for"),
        ({"content": True}, "no text to search for"),
        ({"text": "a" * 501}, "501 characters"),
        ({"text": "\ud800"}, "not valid UTF-8"),
        ({"text": "a", "other_traces": True}, "only runs"),
    ],
)
def test_a_search_that_makes_no_sense_is_refused(said, arguments, cause):
    with pytest.raises(HoptraceError, match=cause):
        connect(said / "store").runs(**arguments)


def test_a_phrase_is_found_wherever_a_store_cuts_the_prompt(store):
    def long_prompt(at, text):
        padded = ("la " * CUT_CHUNK_BYTES)[:at] + text + " la" * 400
        return {"gen_ai.input.messages": messages(padded)}

    starts = range(CUT_CHUNK_BYTES - 130, CUT_CHUNK_BYTES - 70, 3)
    prompts = [long_prompt(at, " hohe Stornogebühr ") for at in starts]
    pieces = [split(prompt, 0).texts.values() for prompt in prompts]
    assert any(all(b"hohe Storno" not in piece for piece in each) for each in pieces)
    # So many chunks that their ids are kept in several lists.
    many = "".join(f"{n:03} {'la ' * 200}<{n}}}{n}>" for n in range(120))
    db = fill(store, *(run("cut", p) for p in prompts), run("many", long_prompt(0, many)))
    matches = db.runs(text="hohe Stornogebühr", content=True)["match"]
    assert [" la" in text and "hohe Stornogebühr la" in text for text in matches] == [True] * 20
    for n in range(0, 120, 20):
        assert list(found(store, f"<{n}}}{n}>")) == ["many"]
    assert found(store, "<1}2>") == {}


def test_expired_content_is_not_kept_as_a_question_and_a_search_says_so(store):
    db = fill(store, run("old", question="Wo ist mein Koffer?", at=-400 * DAY))
    assert db.runs()["question"].item() == "Wo ist mein Koffer?"
    CliRunner().invoke(app, ["prune", "--content-older-than", "2026-11-01", "--store", str(store)])
    assert db.runs()["question"].item() is None
    result = CliRunner().invoke(app, ["runs", "--text", "koffer", "--store", str(store)])
    assert "none has 'koffer'; add --content" in result.stderr
    assert "of 1 run were not recorded or have expired" in result.stderr


def test_the_command_shows_and_counts_the_matching_runs(said):
    command = ["runs", "--text", "stornogebühr", "--content", "--store", str(said / "store")]
    lines = CliRunner().invoke(app, command).stdout.splitlines()
    assert lines.count("  Hello?") == 5
    assert "  ↳ Die Stornogebühr beträgt 30 €." in lines
    assert lines[-1].startswith("5 runs · $0.0100")


def test_the_page_suggests_searching_prompts_and_marks_what_it_finds(said):
    empty = render_page(said / "store", url("runs", text="stornogebühr ", since="all"))
    [link] = find(empty, "search-hints", "a")
    page = render_page(said / "store", link.attributes["href"])
    assert texts(page, "h1")[0].startswith("5 matching runs")
    assert len(texts(page, "run-match", "mark")) == 5
    assert "STORNOGEBÜHR" in texts(page, "run-match", "mark")
    assert texts(page, "run-question") == ["Hello?"] * 5


def test_a_user_in_another_case_is_found_but_never_merged_with_another(store, caplog):
    users = ("Ann", "ann", "Zoë")
    db = fill(store, *(run(user, labels={"user.id": user}) for user in users))

    def names(user):
        return db.runs(where={"user": user})["name"].to_list()

    assert (names("Ann"), names("ann "), names("ANN")) == (["Ann"], ["ann"], [])
    assert names(" ZOË") == ["Zoë"]
    assert "no run has the user ' ZOË', so this is for 'Zoë'" in caplog.text
    assert "so this is for 'Zoë'" in texts(render_page(store, "/runs?user=zoë"), "notice")[0]
    checked = db.check({"run_cost_usd": 1.0}, where={"user": "zoë"})
    assert "no run has user=zoë" in str(checked.rows())


def test_a_sessions_runs_are_listed_however_old_they_are(store, monkeypatch):
    labels = {"session.id": "s1"}
    fill(store, run("old", at=-9 * DAY, labels=labels), run("new", labels=labels))
    monkeypatch.setattr("time.time_ns", lambda: run("now", at=60)[0].start_ns)
    recent = render_page(store, "/runs?since=2026-11-30")
    [link] = find(recent, "tbody", "quiet")
    for address in (link.attributes["href"], "/runs?session=s1"):
        page = render_page(store, address)
        assert texts(page, "h1")[0].startswith("2 matching runs over all time")
    [link] = find(page, "headline", "a")
    assert "has 2 runs" in texts(render_page(store, link.attributes["href"]), "h1")[0]


def test_a_question_that_only_a_long_prompt_holds_is_listed(store):
    prompt = [
        {"role": "system", "content": "Be brief. " * 1000},
        {"role": "user", "content": "Wo ist\nmein Koffer?"},
    ]
    call = [{"role": "assistant", "parts": [{"type": "tool_call", "name": "f", "arguments": {}}]}]
    more = {"gen_ai.input.messages": json.dumps(prompt), "gen_ai.output.messages": json.dumps(call)}
    trace = Trace()
    trace.chat(1, 2, trace.agent("a", 0, 3), more=more)
    assert fill(store, trace.spans).runs()["question"].item() == "Wo ist mein Koffer?"
