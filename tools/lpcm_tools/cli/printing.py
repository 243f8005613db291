"""Results go to stdout and messages to stderr. Names from a file are printed as text."""

import dataclasses
import json
import sys
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext, redirect_stdout
from typing import TYPE_CHECKING, Any

from ..files.staging import STANDARD_OUTPUT

if TYPE_CHECKING:
    from lpcm_core.originals.catalogue import PacketStream


def printable(text: object) -> str:
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in str(text))


def track_label(name: str) -> str:
    return printable(name) or "(top folder)"


def note(message: str) -> None:
    print(message, file=sys.stderr)


def results_beside(output: str) -> AbstractContextManager[object]:
    """When standard output carries the file itself, results go to stderr."""
    return redirect_stdout(sys.stderr) if output == STANDARD_OUTPUT else nullcontext()


def print_json(result: Any) -> None:
    def plain(value: Any) -> Any:
        return vars(value) if dataclasses.is_dataclass(value) else value.tolist()

    print(json.dumps(result, indent=2, default=plain))


def print_table(rows: Iterable[Sequence[object]], indent: str = "") -> None:
    """A column whose last entry starts with a digit is aligned to the right."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells)]
    for row in cells:
        aligned = [
            cell.rjust(width) if last[:1].isdigit() else cell.ljust(width)
            for cell, width, last in zip(row, widths, cells[-1])
        ]
        print(indent + "  ".join(aligned).rstrip())


def size_text(size: float) -> str:
    """In three digits."""
    for unit in ("B", "kB", "MB", "GB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:.3g} TB"


def plural(count: int, thing: str) -> str:
    return f"1 {thing}" if count == 1 else f"{count:,} {thing}s"


def packets_row(stream: PacketStream) -> tuple[str, str, str]:
    lasers = plural(stream.lasers, "laser") if stream.lasers else "no ranges"
    kind = [stream.maker, lasers, "dual return" if stream.echoes > 1 else ""]
    return stream.name, ", ".join(filter(None, kind)), f"{plural(stream.count, 'packet')} of {stream.size:,} bytes"
