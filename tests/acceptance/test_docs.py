"""The documentation's examples run, and it names all that there is."""

import re

import pytest
import typer

from hoptrace_analysis.facts.views import VIEWS
from hoptrace_cli.main import app
from hoptrace_collector import connect
from support.processes import REPOSITORY, hoptrace, script

DOCS = REPOSITORY / "docs"
README = (REPOSITORY / "README.md").read_text()


def blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def test_the_readmes_example_prints_what_it_says(tmp_path):
    [program] = blocks(README, "python")
    assert program == (REPOSITORY / "examples" / "quickstart.py").read_text()
    script(tmp_path, program)
    for shown in blocks(README, "console")[0].split("$ hoptrace ")[1:]:
        command, _, *rows = shown.strip().splitlines()
        printed = hoptrace(command, cwd=tmp_path).stdout.splitlines()[1:]
        for row, actual in zip(rows, printed, strict=False):
            assert actual.startswith(row[: row.index("%")])
    for query in blocks((DOCS / "sql.md").read_text(), "sql"):
        assert connect(tmp_path / ".hoptrace").sql(query).height
    script(tmp_path, blocks((DOCS / "commands.md").read_text(), "python")[0])


@pytest.mark.parametrize("view", VIEWS)
def test_each_view_is_documented(store, view):
    section = (DOCS / "sql.md").read_text().split(f"\n## {view}\n")[1].split("\n## ")[0]
    columns = connect(store).sql(f"from {view}").columns
    assert [column for column in columns if f"`{column}`" not in section] == []


def test_each_command_and_column_is_documented(store):
    page = "".join(each.read_text() for each in DOCS.glob("*.md"))
    commands = typer.main.get_command(app).commands
    assert [name for name in commands if f"`hoptrace {name}" not in page] == []
    columns = connect(store).agents().columns + connect(store).handoffs().columns
    assert [column for column in columns if f"`{column}`" not in page] == []


def test_links_lead_somewhere():
    for page in (REPOSITORY / "README.md", *DOCS.glob("*.md")):
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), (page.name, target)
