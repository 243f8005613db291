"""`scripts/run` takes the Python that `.python-version` names, and rebuilds a `.venv` that is not current."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from samples import save

# Stands in for Python 9.9, so that nothing is really installed. It logs what it is asked to do.
FAKE_PYTHON = """#!/bin/sh
case "$1 $2" in
    "-c "*) echo "$0" ;;
    "-m venv") echo venv >> "$LOG"; rm -rf "$4"; mkdir -p "$4/bin"; cp "$0" "$4/bin/python"
               echo "version = 9.9.1" > "$4/pyvenv.cfg" ;;
    "-m pip") echo pip >> "$LOG"; [ -z "$FAIL" ] && cp "$0" "$(dirname "$0")/lpcm" ;;
esac
"""


@pytest.fixture
def run(tmp_path):
    """Runs the script in a checkout of its own. Gives the finished process, and the steps that it took."""
    shutil.copytree(Path(__file__).parents[1] / "scripts", tmp_path / "scripts")
    save(tmp_path / ".python-version", "9.9\n")
    save(tmp_path / "pyproject.toml", "")
    save(tmp_path / "bin/python9.9", FAKE_PYTHON).chmod(0o755)

    def script(fail=""):
        log = save(tmp_path / "log", "")
        environment = os.environ | {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}", "LOG": str(log), "FAIL": fail}
        done = subprocess.run([tmp_path / "scripts/run", "demo"], env=environment, capture_output=True, text=True)
        return done, log.read_text().split()

    return script


def test_a_missing_python_is_one_line_that_says_how_to_get_it(run, tmp_path):
    (tmp_path / "bin/python9.9").unlink()
    done, _ = run()
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1
    assert "uv python install 9.9" in line


def test_a_current_environment_is_left_alone(run):
    assert run()[1] == ["venv", "pip"]
    assert run()[1] == []


def test_a_failed_install_is_rebuilt(run):
    assert run(fail="yes")[0].returncode
    assert run()[1] == ["venv", "pip"]


def test_an_environment_of_another_version_is_rebuilt(run, tmp_path):
    run()
    save(tmp_path / ".venv/pyvenv.cfg", "version = 3.11.7\n")
    assert run()[1] == ["venv", "pip"]


def test_an_environment_older_than_the_project_file_is_rebuilt(run, tmp_path):
    run()
    os.utime(tmp_path / ".venv/installed", (0, 0))
    assert run()[1] == ["venv", "pip"]
