"""lpcm demo."""

import tempfile
import time
from pathlib import Path
from typing import Annotated

import typer

from lpcm_core.errors import LpcmError

from ..progress import shown
from . import options as o
from .printing import note, plural
from .reports import print_sizes


def command(
    output: Annotated[str | None, typer.Option("--output", "-o", metavar="DIR", help="Keep the files here.")] = None,
    scans: Annotated[int, typer.Option(min=1, metavar="N", help="Scans to simulate.")] = 16,
    force: o.Force = False,
) -> None:
    """Encode, decode and check a simulated drive."""
    from ..demo import STORED, run_demo
    from ..files.staging import check_free, staged_folder

    if output:
        check_free(f"{output.rstrip('/')}/{STORED}", force)
    start = time.perf_counter()
    note(f"Simulating {plural(scans, 'scan')} of a 64-laser sensor in a street. This data is synthetic.")
    with staged_folder(output, force) if output else tempfile.TemporaryDirectory() as folder:
        size, exact = run_demo(Path(folder), scans, shown)
        if not exact:
            raise LpcmError("the restored drive differs from the original")
        print_sizes(Path(folder, STORED), size, time.perf_counter() - start)
    print("The synthetic drive came back byte for byte. For your own scans, the command is `encode`.")
