"""lpcm conformance."""

import shlex
import sys
from typing import Annotated

import typer

from lpcm_core.errors import LpcmError

from . import options as o
from .printing import print_json, print_table, printable


def command(
    decoder: Annotated[
        str | None, o.text_option("COMMAND", "With {input} and {output} in it. LPCM's own by default.")
    ] = None,
    profile: Annotated[str, o.text_option("NAME", "baseline or full.")] = "full",
    only: Annotated[str, o.text_option("TEXT", "Only the streams with this in their names.")] = "",
    timeout: Annotated[float, typer.Option(min=0, metavar="SECONDS", help="For one stream.")] = 120,
    junit: Annotated[str | None, o.text_option("XML", "Also write a JUnit report.")] = None,
    workers: o.Workers = None,
    json: o.Json = False,
    force: o.Force = False,
) -> int:
    """Run a decoder on the conformance streams. Exits 1 if any fails."""
    from lpcm_conformance import reports, run_streams
    from lpcm_core.workers import cores

    from ..files.staging import check_free, staged_file

    if junit:
        check_free(junit, force)
    own = f"{shlex.quote(sys.executable)} -m lpcm_tools.conforming {{input}} {{output}}"
    results = []
    try:
        for result in run_streams(decoder or own, profile, only, timeout, workers or cores()):
            results.append(result)
            if not json:
                line = f"FAIL {result.stream}: {result.fault}" if result.fault else f"ok   {result.stream}"
                print(printable(line), flush=True)
    except ValueError as fault:
        raise LpcmError(str(fault)) from fault
    features = reports.by_feature(results)
    passed = sum(not result.fault for result in results)
    if junit:
        with staged_file(junit, force) as path:
            path.write_bytes(reports.junit(results))
    if json:
        print_json({"streams": results, "features": features})
    else:
        print()
        print_table((name, f"{good} of {count}") for name, (good, count) in features.items())
        print(f"\n{passed} of {len(results)} streams pass")
    return int(passed < len(results))
