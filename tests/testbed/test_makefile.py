"""Which Python `make` builds .venv with. Nothing is installed: `make -n` only prints its plan."""

import shutil
import subprocess
import sys

import pytest

from paths import ROOT


def python_of_version(path, minor):
    """This Python, claiming to be 3.`minor`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(
        f'#!/bin/sh\nexec {sys.executable} -c "import sys; sys.version_info = 3, {minor}; $2"'
    )
    path.chmod(0o755)
    return path


@pytest.fixture
def plan(tmp_path):
    if not shutil.which("make"):
        pytest.skip("make is not installed")
    for name in ("Makefile", "pyproject.toml", "requirements.lock"):
        shutil.copy(ROOT / name, tmp_path)

    def plan(venv_minor, asked_minor=None):
        python_of_version(tmp_path / ".venv/bin/python", venv_minor)
        for stamp in ("bin/uv", "torch", "installed"):
            (tmp_path / ".venv" / stamp).touch()
        asked = [f"PYTHON={python_of_version(tmp_path / 'other', asked_minor)}"] * bool(asked_minor)
        done = subprocess.run(
            ["make", "-n", "run", *asked], cwd=tmp_path, capture_output=True, text=True
        )
        return done.stdout + done.stderr

    return plan


@pytest.mark.parametrize(
    ("venv", "asked", "remade"),
    [(10, 12, True), (11, 12, True), (12, 12, False), (13, None, False)],
)
def test_the_environment_follows_the_python_that_was_asked_for(plan, venv, asked, remade):
    steps = plan(venv, asked)
    assert ("venv --clear" in steps, "--editable" in steps) == (remade, remade)
    assert "edgefed run iot --baselines all" in steps


def test_an_old_python_is_refused_before_anything_is_removed(plan):
    steps = plan(12, 10)
    assert "is not Python 3.11 or later" in steps and "--clear" not in steps
