"""The plugin under test, and what the tests of every kind share."""

import itertools
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from lpcm_core.errors import LpcmError
from lpcm_core.registry import PluginInstance
from lpcm_core.scans import Scan, Track

from ..files.inputs import read_scans
from ..simulator import simulate_drive

DRIVE_SCANS = 4
OWN_SCANS_HINT = "if it suits only other scans, name some with --scans"

type Test = tuple[str, Callable[[], None]]  # its name, and a function that raises if it fails


@dataclass(frozen=True, eq=False)
class Subject:
    chosen: PluginInstance
    text: str  # as the user named it, with its parameters
    input: str | Path | None

    @cached_property
    def drive(self) -> list[Scan]:
        """A few scans of one track that follow each other. They are synthetic unless the user gave an input."""
        if self.input is None:
            return list(simulate_drive(DRIVE_SCANS))
        scans = list(itertools.islice(read_scans(self.input), DRIVE_SCANS))
        track = Track(scale=scans[0].track.scale, offset=scans[0].track.offset)
        return [Scan(scan.points, pose=scan.pose, track=track) for scan in scans if scan.track == scans[0].track]


def expect(condition: object, fault: str) -> None:
    if not condition:
        raise LpcmError(fault)


@contextmanager
def unchanged(call: str, **arrays: np.ndarray | None) -> Iterator[None]:
    """Fail if a call writes to the arrays that it is lent. The core goes on using them, on other threads too."""
    before = {name: array.tobytes() for name, array in arrays.items() if array is not None}
    yield
    for name, array in arrays.items():
        expect(array is None or array.tobytes() == before[name], f"{call} changed its {name}")


def in_fresh_process(module: str, *arguments: object) -> str:
    """Run one of LPCM's modules in a new Python that finds the same packages. Returns what it printed."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    command = [sys.executable, "-m", module, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    *_, last_line = [f"it ended with status {done.returncode}", *done.stderr.strip().splitlines()]
    expect(done.returncode == 0, last_line)
    return done.stdout
