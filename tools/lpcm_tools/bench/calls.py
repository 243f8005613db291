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
    (call := partial(function, *arguments, **options))()
    return f"{1000 * timed(call, 0.3)[1]:.2f}"


def api_times(scans: Sequence[Scan]) -> Table:
    """Milliseconds on one core."""
    yield "call", f"{SMALL_CLOUD:,} points", "one scan"
    clouds = [flatten(scans[0].points)[2][:SMALL_CLOUD], scans[0].points]
    fitted = [(points, fit_sensor(points)) for points in clouds]
    yield "fit_sensor", *(_ms(fit_sensor, points) for points in clouds)
    yield "compress", *(_ms(compress, points) for points in clouds)
    for preset in PRESETS:
        yield f"compress, {preset}, sensor given", *(_ms(compress, p, preset=preset, sensor=s) for p, s in fitted)
        yield f"decompress, {preset}", *(_ms(decompress, compress(p, preset=preset, sensor=s)) for p, s in fitted)
    ones = [[Scan(points, track=scans[0].track)] for points in clouds]
    for codec in peers.peers(scans[0], 0)[0]:
        yield f"{codec.name}, encode", *(_ms(codec.encode, one) for one in ones)
        yield f"{codec.name}, decode", *(_ms(codec.decode, codec.encode(one)) for one in ones)
    blob = peers.lpcm(scans[0], "").encode(scans)[0]
    yield "open a Reader and read its last scan", "", _ms(lambda: Reader(io.BytesIO(blob), 1)[-1])


def command_times(input: str | Path) -> Table:
    """Seconds from start to exit, on the whole input and on all cores, with files read and written."""
    yield "command", "seconds"
    with tempfile.TemporaryDirectory() as folder:
        file, out = (str(Path(folder, name)) for name in ("fast.lpcm", "out"))
        commands = [["--help"]]
        for preset in PRESETS:
            stored = str(Path(folder, f"{preset}.lpcm"))
            commands += [
                ["encode", str(input), "-o", stored, "--preset", preset],
                ["decode", stored, "-o", out, "--force"],
            ]
        commands += [[name, file] for name in ("info", "dump", "verify")]
        commands += [["decode", file, "-o", out, "--format", name, "--force"] for name in FORMATS]
        commands += [
            [name, file, "-o", str(Path(folder, target))] for name, target in (("map", "map.ply"), ("view", "map.png"))
        ]
        commands += [["recover", file, "-o", f"{file}.saved"], ["eval", str(input), file]]
        for words in commands:
            call = [sys.executable, "-m", "lpcm_tools", *words]
            done, seconds = timed(partial(subprocess.run, call, capture_output=True), 0)
            shown = " ".join(Path(word).name for word in words if word not in ("-o", out, "--force", str(input)))
            yield shown, f"{seconds:.2f}" + " (refused)" * bool(done.returncode)
