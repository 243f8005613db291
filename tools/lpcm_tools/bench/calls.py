"""Times each command and each call of the API."""

import io
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from lpcm_core.clouds import compress, decompress, fit_sensor
from lpcm_core.kit.schema import flatten
from lpcm_core.reader import Reader
from lpcm_core.scans import Scan
from lpcm_core.settings import PRESETS

from . import peers
from .measuring import timed

SMALL_CLOUD = 1000
FORMATS = ("npy", "pcd", "ply", "bin", "las", "laz", "bag", "mcap")

type Table = Iterator[Sequence[object]]


def _ms(function: Callable[..., object], *arguments: object, **options: object) -> str:
    call = partial(function, *arguments, **options)
    call()  # compiles
    _, seconds = timed(call, patience_s=0.3)
    return f"{1000 * seconds:.2f}"


def api_times(scans: Sequence[Scan]) -> Table:
    """Milliseconds on one core."""
    yield "call", f"{SMALL_CLOUD:,} points", "one scan"
    clouds = [flatten(scans[0].points)[2][:SMALL_CLOUD], scans[0].points]
    fitted = [(points, fit_sensor(points)) for points in clouds]
    yield "fit_sensor", *(_ms(fit_sensor, points) for points in clouds)
    yield "compress", *(_ms(compress, points) for points in clouds)
    for preset in PRESETS:
        calls = [partial(compress, points, preset=preset, sensor=sensor) for points, sensor in fitted]
        yield f"compress, {preset}, sensor given", *map(_ms, calls)
        yield f"decompress, {preset}", *(_ms(decompress, call()) for call in calls)
    ones = [[Scan(points, track=scans[0].track)] for points in clouds]
    for codec in peers.peers(scans[0], 0):
        yield f"{codec.name}, encode", *(_ms(codec.encode, one) for one in ones)
        yield f"{codec.name}, decode", *(_ms(codec.decode, codec.encode(one)) for one in ones)
    blob = peers.lpcm(scans[0], "").encode(scans)[0]
    yield "open a Reader and read its last scan", "", _ms(lambda: Reader(io.BytesIO(blob), 1)[-1])


def command_times(input: str | Path) -> Table:
    """Seconds from start to exit, on the whole input and on all cores, with files read and written."""
    yield "command", "seconds"
    with tempfile.TemporaryDirectory() as folder:
        out = str(Path(folder, "out"))
        for words in _commands(str(input), Path(folder), out):
            call = [sys.executable, "-m", "lpcm_tools", *words]
            done, seconds = timed(partial(subprocess.run, call, capture_output=True), patience_s=0)
            shown = " ".join(Path(word).name for word in words if word not in ("-o", out, "--force", str(input)))
            yield shown, f"{seconds:.2f} (refused)" if done.returncode else f"{seconds:.2f}"


def _commands(input: str, folder: Path, out: str) -> Iterator[list[str]]:
    yield ["--help"]
    for preset in PRESETS:
        stored = str(folder / f"{preset}.lpcm")
        yield ["encode", input, "-o", stored, "--preset", preset]
        yield ["decode", stored, "-o", out, "--force"]
    file = str(folder / "fast.lpcm")
    for name in ("info", "dump", "verify"):
        yield [name, file]
    for format in FORMATS:
        yield ["decode", file, "-o", out, "--format", format, "--force"]
    yield ["map", file, "-o", str(folder / "map.ply")]
    yield ["view", file, "-o", str(folder / "map.png")]
    yield ["recover", file, "-o", f"{file}.saved"]
    yield ["eval", input, file]
