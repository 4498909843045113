"""Installed away from the checkout, the demo works."""

import shutil
import sys

import pytest

from hoptrace_collector import connect
from support.processes import REPOSITORY, new_environment, run

pytestmark = pytest.mark.install


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """The working tree as a fresh repository, so that uncommitted work is tested too."""
    folder = tmp_path_factory.mktemp("source") / "hoptrace"
    shutil.copytree(REPOSITORY, folder, ignore=shutil.ignore_patterns(".*", "__pycache__"))
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "Everything"]):
        run([*git, *command], cwd=folder)
    return folder


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    """It has pip and hoptrace's dependencies, which take pip a long time to install."""
    return new_environment(
        tmp_path_factory.mktemp("venv"), "pip", "-r", REPOSITORY / "pyproject.toml"
    )


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs_from(source, clone, programs, tmp_path):
    requirement = f"git+{clone.as_uri()}"
    if source == "wheel":
        run([programs / "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, clone])
        [requirement] = tmp_path.glob("*.whl")
    run([programs / "pip", "uninstall", "--yes", "hoptrace"])
    run([programs / "pip", "install", "--no-compile", requirement])
    shown = run([programs / "hoptrace", "demo", "--no-ui"], cwd=tmp_path).stdout
    assert "Critical path" in shown
    assert str(programs.parent) in shown


def test_the_shim_installs_alone_with_the_oldest_sdk(clone, tmp_path):
    run([sys.executable, "-m", "venv", tmp_path / "venv"])
    pip, python = (tmp_path / "venv" / "bin" / name for name in ("pip", "python"))
    run([pip, "install", "--no-compile", clone / "shim", "opentelemetry-sdk==1.39.0"])
    installed = run([pip, "list"]).stdout.lower()
    assert [
        name for name in ("duckdb", "polars", "pyarrow", "streamlit") if name in installed
    ] == []
    assert run([python, clone / "examples" / "queues.py"], cwd=tmp_path).stderr == ""
    assert connect(tmp_path / ".hoptrace").runs()["model_calls"].to_list() == [1, 1, 1]
