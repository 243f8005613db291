"""The options with which `map` and `view` choose a place and a time."""

import math
import re
from typing import TYPE_CHECKING, Annotated

import typer

from lpcm_core.errors import LpcmError

from . import options as o

if TYPE_CHECKING:
    from ..maps import Selection

Box = Annotated[
    str | None, o.text_option("X0,Y0,X1,Y1", "Only points in this box, in metres. Six numbers bound z too.")
]
Seconds = Annotated[
    str | None, typer.Option("--time", metavar="A:B", help="Only scans so many seconds from the start.")
]
MapPoses = Annotated[str | None, typer.Option("--poses", metavar="SOURCE", help="A KITTI or TUM file, or 'estimate'.")]


def selection(
    bbox: str | None, frames: slice | None, time: str | None, poses: str | None, deskew: bool = False
) -> Selection:
    from ..maps import Selection

    box = _numbers(bbox, "--bbox", unit="m") if bbox else None
    return Selection(box, frames, None if time is None else _seconds(time), poses, deskew)


def _numbers(text: str, option: str, unit: str) -> tuple[float, ...]:
    words = re.split(r"[,\s]+", text.strip(" ,[]()"))
    try:
        return tuple(float(word.removesuffix(unit)) for word in words)
    except ValueError as fault:
        raise LpcmError(f"{option} takes numbers, not {text!r}") from fault


def _seconds(text: str) -> tuple[float, float]:
    start, colon, end = text.partition(":")
    if not colon:
        raise LpcmError(f"--time takes a range of seconds such as 10:25.5, not {text!r}")
    first = _numbers(start, "--time", unit="s")[0] if start else 0
    last = _numbers(end, "--time", unit="s")[0] if end else math.inf
    return first, last
