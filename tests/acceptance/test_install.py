"""Installed away from the checkout, the demo works."""

import shutil
import sys

import pytest

from support.processes import REPOSITORY, run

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
    folder = tmp_path_factory.mktemp("venv")
    run([sys.executable, "-m", "venv", folder])
    return folder / "bin"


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
