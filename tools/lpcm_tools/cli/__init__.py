"""The `lpcm` command. Each command is a module that only takes options and prints, and imports the rest as it runs."""

import gc
import importlib
import logging
import os
import signal
import sys
import threading
from collections.abc import Sequence
from typing import Annotated

import typer

from lpcm_core.errors import LpcmError

from . import plugins
from .printing import note, printable

COMMANDS = (  # in the order of --help
    *("encode", "decode", "verify", "recover", "demo"),
    *("info", "ls", "dump"),
    *("map", "view", "poses", "eval"),
    *("bench", "train", "conformance"),
)
START_UP_S = 1.0
INTERRUPTED = 130  # typer's exit status for Ctrl-C

app = typer.Typer(
    help="LPCM stores LiDAR scan sequences: small, fast and exact.",
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for name in COMMANDS:
    app.command(name)(importlib.import_module(f".{name}", __name__).command)
app.add_typer(plugins.app, name="plugins")


def _version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"lpcm {version('lpcm')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_version, help="Print the version.")] = False,
) -> None:
    pass


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note(f"lpcm: {printable(record.getMessage())}")


def run(arguments: Sequence[str]) -> int:
    """Run a command, and return its exit status."""
    log = logging.getLogger("lpcm")
    notes = _Notes()
    log.addHandler(notes)
    log.setLevel(logging.INFO)
    try:
        status = app(list(arguments) or ["--help"], "lpcm", standalone_mode=False)
        if status == INTERRUPTED:
            note("lpcm: interrupted; no output is left half written")
        return status or 0
    except LpcmError as fault:
        message, status = str(fault), 1
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python's last flush fails again
        return 1
    except OSError as fault:
        cause = fault.strerror or str(fault)
        message, status = f"{fault.filename}: {cause}" if fault.filename else cause, 1
    except MemoryError:
        message, status = "not enough memory", 1
    except typer.TyperException as fault:
        message, status = getattr(fault, "format_message", fault.__str__)(), 2
    finally:
        log.removeHandler(notes)
    note(f"lpcm: error: {printable(message)}")
    return status


def _collect_after_start_up() -> None:
    """The imports make many objects, and all of them stay. Searching them for cycles takes a fifth of a short run."""
    gc.disable()
    timer = threading.Timer(START_UP_S, gc.enable)
    timer.daemon = True
    timer.start()


def main() -> None:
    for name in ("SIGTERM", "SIGHUP"):  # they end the work as Ctrl-C does, so that staged output is removed
        if hasattr(signal, name) and signal.getsignal(number := getattr(signal, name)) != signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the workers are LPCM's own threads
    _collect_after_start_up()
    status = run(sys.argv[1:])
    gc.freeze()  # or the interpreter ends by searching all of numba's objects, which takes 0.3 s
    sys.exit(status)
