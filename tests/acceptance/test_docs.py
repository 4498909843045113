"""The documentation's examples run, and it covers every command, view, finding and module."""

import re

import pytest
import typer

from hoptrace_analysis.facts.views import VIEWS
from hoptrace_analysis.findings import KINDS
from hoptrace_cli.main import app
from hoptrace_collector import connect
from support.processes import REPOSITORY, collector, hoptrace, script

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


def test_each_kind_of_finding_is_documented_with_its_advice():
    page = (DOCS / "postmortem.md").read_text()
    assert [
        name for name, kind in KINDS.items() if f"| `{name}` | {kind.advice} |" not in page
    ] == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    for page in (*REPOSITORY.glob("*.md"), *DOCS.glob("*.md")):
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            assert not anchor or anchor in anchors(target), (page.name, path, anchor)


def test_the_map_of_the_modules_has_every_folder_and_no_missing_module():
    page = (DOCS / "architecture.md").read_text()
    sections = re.findall(r"^\*\*`(\S+)`\*\*.*?\n\n(.*?)\n\n", page, re.DOTALL | re.MULTILINE)
    assert len(sections) == 5
    for package, table in sections:
        cells = (row.split("|")[1] for row in table.splitlines())
        listed = {name for cell in cells for name in re.findall(r"`(.+?)/?`", cell)}
        folders = {path.parent.name for path in (REPOSITORY / package).glob("*/__init__.py")}
        assert folders <= listed <= {path.name for path in (REPOSITORY / package).iterdir()}


def test_the_recipe_for_a_second_backend_sends_it_the_same_spans(tmp_path, store):
    recipe = blocks((DOCS / "production.md").read_text(), "python")[-1]
    program = recipe + (REPOSITORY / "examples" / "quickstart.py").read_text()
    with collector(store) as server:
        script(tmp_path, program, OTEL_EXPORTER_OTLP_ENDPOINT=server.url)
    first, second = (
        connect(each).sql("select span_id, attributes from spans order by 1").rows()
        for each in (tmp_path / ".hoptrace", store)
    )
    assert (len(first), first) == (4, second)
