import os
import types
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from lpcm_core.registry import hookimpl, registry
from lpcm_tools.cli import run

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture
def data():
    """The folder of real scans."""
    if not os.environ.get("LPCM_DATA"):
        pytest.skip("LPCM_DATA does not name a folder of real scans")
    return Path(os.environ["LPCM_DATA"])


@pytest.fixture
def lpcm(capsys, tmp_path, monkeypatch):
    """Runs a command in a fresh folder, checks its exit status, and returns all that it printed."""
    monkeypatch.chdir(tmp_path)

    def command(*arguments, status=0):
        found = run([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        assert found == status, err
        return out if "--json" in arguments else out + err

    return command


@pytest.fixture
def offer():
    """Installs plugins for one test."""
    modules = []

    def add(*plugins):
        modules.append(module := types.ModuleType(f"offered{len(modules)}"))
        module.lpcm_plugins = hookimpl(lambda: list(plugins))
        registry().manager.register(module)
        return module

    yield add
    for module in modules:
        if registry().manager.is_registered(module):
            registry().manager.unregister(module)
