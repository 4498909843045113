"""The `hoptrace_db` fixture, tested in real pytest sessions."""

import sys
import textwrap

import pytest

from hoptrace_collector import connect
from support.processes import REPOSITORY, run

pytestmark = pytest.mark.slow

SUITE = """
    import asyncio, os, subprocess, sys
    import pytest
    import hoptrace

    hoptrace.init(store="own", redact="hunter2")

    @hoptrace.agent
    def researcher(model="gpt-4.1"):
        with hoptrace.llm(model) as call:
            call.usage(input_tokens=1000, output_tokens=0)
        return "the very same notes"

    @hoptrace.agent
    async def writer(notes):
        await asyncio.sleep(0)

    @pytest.fixture
    def anyio_backend():
        return "asyncio"

    def test_before():
        with hoptrace.run("before"):
            researcher()

    @pytest.mark.parametrize("times", [1, 2, 3])
    def test_sees_only_this_tests_runs(hoptrace_db, times):
        for _ in range(times):
            researcher()
        assert hoptrace_db.cost_usd() == hoptrace_db.cost_usd("researcher") == 0.002 * times

    def test_nothing_is_handed_over_from_another_test(hoptrace_db):
        asyncio.run(writer("the very same notes"))
        assert hoptrace_db.route() == []

    @pytest.mark.anyio
    async def test_async(hoptrace_db):
        await writer(researcher())
        assert hoptrace_db.route() == [("researcher", "writer")]

    def test_code_that_configures_itself(hoptrace_db):
        hoptrace.init(store="elsewhere", capture_content=False)
        researcher()
        assert hoptrace_db.runs().height == 1

    def test_custom_prices(hoptrace_db):
        researcher("ours")
        assert hoptrace_db.cost_usd() == 0.007

    def test_a_subprocess(hoptrace_db):
        program = "import hoptrace; hoptrace.agent('a')(lambda: None)()"
        subprocess.run([sys.executable, "-c", program], check=True)
        assert hoptrace_db.agents()["agent"].to_list() == ["a"]

    def test_misleading_figures_raise(hoptrace_db):
        for figure in (hoptrace_db.cost_usd, hoptrace_db.route):
            with pytest.raises(AssertionError, match="traced no run"):
                figure()
        researcher()
        with pytest.raises(AssertionError, match="did you mean 'researcher'"):
            hoptrace_db.cost_usd("reseacher")
        with pytest.raises(AssertionError, match=r"breached: run_cost_usd is \\$0.00200"):
            hoptrace_db.assert_within({"run_cost_usd": 0.001})
        researcher("our-own")
        with pytest.raises(AssertionError, match=r"is missing 1 unpriced call: .*\\(our-own\\)"):
            hoptrace_db.cost_usd()
        with pytest.raises(AssertionError, match="unknown: run_cost_usd"):
            hoptrace_db.assert_within({"run_cost_usd": 1})

    def test_after():
        assert "HOPTRACE_STORE" not in os.environ
        with hoptrace.run("after", tags={"note": "hunter2"}):
            researcher()
"""


def run_pytest(folder, *arguments):
    return run([sys.executable, "-m", "pytest", "-q", *arguments], cwd=folder, check=False).stdout


@pytest.mark.parametrize("options", [[], ["-n", "2"]], ids=["serial", "xdist"])
def test_tests_are_isolated_and_settings_are_restored(tmp_path, options):
    (tmp_path / "test_team.py").write_text(textwrap.dedent(SUITE))
    (tmp_path / "own").mkdir()
    (tmp_path / "own" / "prices.toml").write_text("[models]\nours = { input = 7, output = 0 }")
    output = run_pytest(tmp_path, *options, "--basetemp", tmp_path / "temp")
    assert output.splitlines()[-1].startswith("11 passed"), output
    runs = connect(tmp_path / "own").runs().sort("name").select("name", "tags").rows()
    assert runs == [("after", '{"note":"[redacted]"}'), ("before", "{}")]
    assert not (tmp_path / "elsewhere").exists()


def test_the_plugin_imports_nothing_heavy_unless_used(tmp_path):
    (tmp_path / "test_other.py").write_text(
        "import sys\n"
        "def test_it():\n"
        "    assert 'hoptrace_cli.pytest_plugin' in sys.modules\n"
        "    assert not {'hoptrace', 'opentelemetry', 'polars', 'typer'} & sys.modules.keys()\n"
    )
    assert "1 passed" in run_pytest(tmp_path)


def test_the_example_test_file_passes(tmp_path):
    (tmp_path / "test_team.py").write_text((REPOSITORY / "examples" / "test_team.py").read_text())
    assert "2 passed" in run_pytest(tmp_path)
    assert not (tmp_path / ".hoptrace").exists()
