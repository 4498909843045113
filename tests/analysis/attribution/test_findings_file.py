import re

import pytest

from hoptrace._pricing.toml_file import SettingsError
from hoptrace_analysis.attribution import findings_file
from support.processes import REPOSITORY


def test_the_documented_file():
    page = (REPOSITORY / "docs" / "operating.md").read_text()
    text = re.search(r"## Turning findings off.*?```toml\n(.*?)```", page, re.DOTALL)[1]
    expected = {("idle_spend", None), ("loop", "poet"), ("duplicate_work", "poet")}
    assert findings_file.read(text) == expected


def test_an_agents_name_is_kept_as_written():
    assert findings_file.read('agents."Team.Poet".off = ["loop"]') == {("loop", "Team.Poet")}


@pytest.mark.parametrize("text", ["", "# Nothing yet.", "off = []", "[agents.poet]"])
def test_a_file_that_turns_nothing_off_is_like_no_file(text):
    assert not findings_file.version(text)


def test_the_version_follows_the_meaning():
    texts = 'off = ["loop", "error"]', 'off = ["error", "loop", "loop"]', 'off = ["loop"]'
    first, reordered, other = map(findings_file.version, texts)
    assert first == reordered != other


@pytest.mark.parametrize(
    ("text", "line", "expected"),
    [
        ('off = ["idle_spent"]', 1, "did you mean 'idle_spend'?"),
        ('off = []\n[agents.poet]\noff = ["Loop"]', 3, "did you mean 'loop'?"),
        ('off = ["everything"]', 1, "the kinds are "),
        ('of = ["loop"]', 1, "did you mean 'off'?"),
        ('[agent.poet]\noff = ["loop"]', 1, "did you mean 'agents'?"),
        ('[agents.poet]\nofff = ["loop"]', 2, "did you mean 'off'?"),
        ('[agents.team.poet]\noff = ["loop"]', 1, "if the name is team.poet"),
        ('[agents]\npoet = ["loop"]', 2, "write [agents.NAME]"),
        ('agents = ["poet"]', 1, "write [agents.NAME]"),
        ('off = "loop"', 1, "must be a list"),
        ('off = [["loop"]]', 1, "must be a list"),
        ("\noff = [loop]", 2, "not valid TOML"),
        ('off = ["incomplete_trace"]', 1, "cannot be turned off"),
        ('[agents.poet]\noff = ["budget_exceeded"]', 2, "cannot be turned off"),
    ],
)
def test_an_error_is_one_line_with_its_line_number(text, line, expected):
    with pytest.raises(SettingsError) as caught:
        findings_file.read(text)
    [message] = str(caught.value).splitlines()
    assert message.startswith(f"findings.toml, line {line}: ")
    assert expected in message
