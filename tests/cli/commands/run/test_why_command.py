"""`hoptrace why`, and the post-mortem of a wrong answer."""

import sys

import pytest

from support import processes
from support.conversations import team, tool, turn
from support.processes import REPOSITORY, report, run
from support.stores import fill


@pytest.fixture(scope="module")
def swapped(tmp_path_factory):
    folder = tmp_path_factory.mktemp("swapped")
    run([sys.executable, REPOSITORY / "examples" / "swapped_figure.py"], cwd=folder)
    return folder / ".hoptrace"


def lines_of(*arguments):
    return processes.hoptrace(*arguments).stdout.splitlines()


def test_why_prints_what_the_readme_shows(swapped):
    lines = lines_of("why", "86K", "--store", swapped)
    assert lines[1] in (REPOSITORY / "README.md").read_text("utf-8").splitlines()
    assert "  │ Team: 68,340 users" in lines
    found = report("why", "86K", "--store", swapped)
    assert (found["origin"]["kind"], found["nearest"]) == ("model", "68,340")
    assert [step["agent"] for step in found["path"]] == ["analyst", "writer"]


def test_text_may_start_with_a_minus_and_hold_control_characters(store):
    fill(store, team("Report.", turn("a", tool("\x1b[31mchange: -3.5%"), "It was -3.5%.")))
    lines = lines_of("why", "-3.5%", "--store", store)
    assert lines[1] == "“-3.5%” came from search, which a ran."
    assert "\x1b" not in "".join(lines)


def test_a_run_with_no_finding_is_not_called_healthy(store):
    fill(store, team("Count the visitors.", turn("a", tool("71234"), "71,234 came.")))
    lines = lines_of("postmortem", "--store", store)
    assert lines[1:3] == [
        "No finding. That does not show that the answer is right.",
        "Checked: 5 spans for errors, 2 model answers, 1 tool result.",
    ]
    assert lines[3].startswith("Not checked: the arguments in 1 tool request with no schema")
    assert "hoptrace why" in lines[4]
    assert '    called search {"query": "the subject"} → 71234' in lines


def test_expiry_keeps_a_finding_but_not_what_it_quotes(store):
    steps = tool("Error: no Zanzibar"), "Zanzibar had 86,340."
    db = fill(store, team("Count the visitors.", turn("a", *steps, system="Be brief. " * 600)))
    assert "Zanzibar" in db.postmortem().verdict
    processes.hoptrace("prune", "--content-older-than", "1m", "--store", store)
    assert db.postmortem().findings["kind"].to_list() == ["ignored_failure"]
    assert "Zanzibar" not in f"{db.postmortem().to_dict()}{db.sql('from spans').to_dicts()}"
    found = db.why("86,340")
    assert (found.origin, found.missing) == (None, ["content that has expired"])
