"""lpcm plugins, and lpcm plugins check."""

from typing import Annotated

import typer

from . import options as o
from .printing import note, print_json, print_table, printable

COLUMNS = ("kind", "id", "version", "summary")

app = typer.Typer()


@app.callback(invoke_without_command=True)
def list_plugins(context: typer.Context, json: o.Json = False) -> None:
    """List the installed plugins, or check one."""
    from lpcm_core.registry import registry

    if context.invoked_subcommand:
        return
    rows = [(plugin.kind, plugin.id, plugin.version, plugin.summary) for plugin in registry().plugins()]
    if json:
        print_json([dict(zip(COLUMNS, row)) for row in rows])
    else:
        print_table([COLUMNS, *rows])
    for name, fault in registry().failures.items():
        note(f"lpcm: the entry point {printable(name)} failed to load: {printable(fault)}")


@app.command()
def check(
    name: Annotated[str, typer.Argument(metavar="NAME", help="A plugin's id, with any parameters.")],
    scans: Annotated[str | None, o.text_option("INPUT", "Test on these scans, not on simulated ones.")] = None,
) -> int:
    """Test every plugin of an id against its contract."""
    from ..checking import check_plugin

    has_failed = False
    for kind, test, fault in check_plugin(name, scans):
        line = f"FAIL {kind} {name}: {test}: {fault}" if fault else f"ok   {kind} {name}: {test}"
        print(printable(line), flush=True)
        has_failed |= bool(fault)
    return int(has_failed)
