"""The options that several commands share, and their parsers."""

import re
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from decimal import Decimal
from typing import Annotated, Any

import typer

from lpcm_core.errors import LpcmError, missing_extra

UNITS = {"um": -6, "µm": -6, "mm": -3, "cm": -2, "m": 0, "km": 3}  # as powers of ten of a metre
LENGTH = re.compile(r"(?P<number>\d+\.?\d*(?:e-?\d{1,2})?|\.\d+) *(?P<unit>\D*)")
SPAN = re.compile(r"(?P<start>-?\d+)?(?:(?P<colon>:)(?P<stop>-?\d+)?(?::(?P<step>[1-9]\d*))?)?")


def length(text: str) -> float:
    """Metres, from text such as "2mm"."""
    found = LENGTH.fullmatch(text.strip().lower())
    if not found or (found["unit"] not in UNITS and Decimal(found["number"])):  # 0 needs no unit
        raise typer.BadParameter(f"{text!r} is not a length with a unit, such as 2mm, 1.5cm or 0.1m")
    return float(Decimal(found["number"]).scaleb(UNITS.get(found["unit"], 0)))


def span(text: str) -> slice:
    """From a scan's number, or from a slice as Python writes one."""
    found = SPAN.fullmatch(text.replace(" ", ""))
    if not found or not found[0]:
        raise typer.BadParameter(f"{text!r} is not a scan's number or a range such as 10:20")
    start, stop, step = (None if word is None else int(word) for word in found.group("start", "stop", "step"))
    if found["colon"]:
        return slice(start, stop, step)
    return slice(start, None if start == -1 else (start or 0) + 1)


def png(path: str) -> str:
    if not path.lower().endswith(".png"):
        raise typer.BadParameter(f"the picture is a PNG, so {path!r} must end in .png")
    return path


def names(text: str | None) -> tuple[str, ...] | None:
    from lpcm_core.kit.schema import field_names  # it needs numpy, which --help does not

    return field_names(text)


def length_option(help: str) -> Any:
    return typer.Option(parser=length, metavar="LENGTH", help=help)


def text_option(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help)


# These are plain assignments, since typer does not look inside a `type` alias.
File = Annotated[str, typer.Argument(metavar="FILE", help="An LPCM file, or its URL.")]
Input = Annotated[str, typer.Argument(metavar="INPUT", help="A scan file, a bag or a folder, or its URL.")]
Output = Annotated[str, typer.Option("--output", "-o", metavar="PATH", help="Where to write.")]
Force = Annotated[bool, typer.Option("--force", help="Replace what is there.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Workers = Annotated[int | None, typer.Option(min=1, metavar="N", help="Threads. All cores by default.")]
Cluster = Annotated[str | None, text_option("ADDRESS", "Work on the Dask cluster with this scheduler.")]
TrackName = Annotated[str | None, typer.Option("--track", metavar="NAME", help="Only this track: a folder or a topic.")]
TrackNames = Annotated[
    list[str] | None, typer.Option("--track", metavar="NAME", help="Only this folder or topic. May be repeated.")
]
Frames = Annotated[slice | None, typer.Option(parser=span, metavar="A:B", help="Only these scans, counted from 0.")]
Fields = Annotated[str | None, text_option("NAMES", "Keep only these fields, such as x,y,z.")]
MaxError = Annotated[float | None, length_option("How far a point may move. Lossless by default.")]
Reorder = Annotated[bool, typer.Option("--reorder", help="Give up the order of the points.")]
ScansOnly = Annotated[bool, typer.Option("--scans-only", help="Leave out other files, other topics and labels.")]
BinFields = Annotated[str | None, text_option("NAMES", "The fields of .bin files, such as x,y,z,ring=u2.")]
Attach = Annotated[list[str] | None, text_option("PATTERN", "Files that are no scans, such as 'lidarseg/*'.")]
Exclude = Annotated[list[str] | None, text_option("GLOB", "Paths to leave out, such as '*.tmp'. May be repeated.")]
Caption = Annotated[str, text_option("TEXT", "A line under the picture, such as the data's credit.")]
Poses = Annotated[str | None, text_option("SOURCE", "A KITTI or TUM file, a topic, 'estimate' or 'none'.")]


@contextmanager
def executor_at(address: str | None, workers: int | None) -> Iterator[tuple[Executor | None, int | None]]:
    """The executor for --cluster, and how many jobs it runs at once."""
    if address is None:
        yield None, workers
        return
    with missing_extra("cluster"):
        from distributed import Client
    try:
        client = Client(address, timeout=10)
    except (OSError, ValueError) as fault:
        raise LpcmError(f"no Dask scheduler answers at {address}: {fault}") from fault
    with client:
        yield client.get_executor(pure=False, retries=3), workers or max(sum(client.nthreads().values()), 2)
