"""Time and memory on large synthetic inputs: python benchmarks/scale.py FOLDER [JOB ...]

FOLDER is for scratch files, and needs about 7 GB. The jobs are drives, bag, files, cloud, queries, kills and bytes.
"""

import io
import itertools
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from lpcm_core import LpcmError, Reader, Scan, Writer
from lpcm_core.kit.poses import pose_of
from lpcm_plugins.formats.bags.ros1 import Ros1
from lpcm_tools.bench.measuring import timed
from lpcm_tools.demo import SENSOR
from lpcm_tools.recovering import recover
from lpcm_tools.simulator import SimulatedSensor, simulate_drive

LPCM = ["-m", "lpcm_tools"]
CLOUD = """
import sys, numpy as np, lpcm_core as lpcm
if sys.argv[1] == "encode":
    points, random = np.empty((10**8, 3), "f4"), np.random.default_rng(0)
    for part in points.reshape(100, -1, 3):
        part[:] = np.cumsum(random.integers(-20, 21, part.shape), axis=0) / 1000
    with lpcm.Writer(sys.argv[2], overwrite=True) as writer:
        writer.write(points)
else:
    list(lpcm.Reader(sys.argv[2]))
"""
RECORDER = """
import sys, numpy as np, lpcm_core as lpcm
writer = lpcm.Writer(sys.argv[1], overwrite=True)
for number in range(10**9):
    writer.write(np.random.default_rng(number).normal(size=(3000, 4)))
    if number % 13 == 12:
        writer.flush()
        print(number + 1, flush=True)
"""


def run(label: str, *arguments: object) -> float:
    """Returns its seconds."""
    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    print(f"{label}: {seconds:.2f} s, {usage.ru_maxrss / 1000:.0f} MB" + ", FAILED" * bool(status), flush=True)
    return seconds


def long_drive(count: int, sensor: SimulatedSensor = SENSOR) -> Iterator[Scan]:
    """Sixteen scans over and over, along a straight road."""
    for number, scan in zip(range(count), itertools.cycle(simulate_drive(16, sensor))):
        yield replace(
            scan, name=f"{number:06}.bin", stamp_ns=number * 10**8, pose=pose_of([0, 0, 0, 1], [2 * number, 0, 0])
        )


def drives(folder: Path) -> None:
    (folder / "one").mkdir()
    originals = [folder / "one" / scan.name for scan in long_drive(16)]
    for path, scan in zip(originals, long_drive(16)):
        scan.points.tofile(path)
    for count in (48, 480, 1000, 5000):
        (drive := folder / str(count)).mkdir()
        for number, path in zip(range(count), itertools.cycle(originals)):
            (drive / f"{number:06}.bin").hardlink_to(path)
        for workers in (1, 2) if count == 480 else (2,):
            run(
                f"encode {count} scans, {workers} workers",
                *LPCM,
                "encode",
                drive,
                "-o",
                folder / "a",
                "--force",
                "--workers",
                workers,
            )
            run(f"verify {count} scans, {workers} workers", *LPCM, "verify", folder / "a", "--workers", workers)
        if count == 1000:
            run(f"decode {count} scans", *LPCM, "decode", folder / "a", "-o", folder / "out")
            shutil.rmtree(folder / "out")
        Reader(folder / "a")[0]
        print(f"open and read one of {count}: {1000 * timed(lambda: Reader(folder / 'a')[40])[1]:.1f} ms")


def bag(folder: Path) -> None:
    Ros1().export(long_drive(1020), folder / "drive.bag")
    run(
        f"encode a bag of {(folder / 'drive.bag').stat().st_size / 1e9:.2f} GB",
        *LPCM,
        "encode",
        folder / "drive.bag",
        "-o",
        folder / "a",
    )
    run("decode it", *LPCM, "decode", folder / "a", "-o", folder / "out")


def many_files(folder: Path) -> None:
    """Half of them are small scans and half are notes: in one folder, and with a folder for each two."""
    random = np.random.default_rng(0)
    for count, is_spread in itertools.product((2_000, 20_000), (False, True)):
        for number in range(count // 2):
            place = folder / "in" / (f"{number:05}" if is_spread else "all")
            place.mkdir(parents=True, exist_ok=True)
            random.uniform(-30, 30, (200, 4)).astype("f4").tofile(place / f"{number:06}.bin")
            (place / f"{number:06}.txt").write_text(f"note {number}")
        label = f"{count:,} files in {count // 2 if is_spread else 1:,} folders"
        run(f"encode {label}", *LPCM, "encode", folder / "in", "-o", folder / "a", "--force")
        run(f"verify {label}", *LPCM, "verify", folder / "a", "--against", folder / "in")
        run(f"decode {label}", *LPCM, "decode", folder / "a", "-o", folder / "out")
        run(f"list {label}", *LPCM, "ls", folder / "a")
        shutil.rmtree(folder / "in")
        shutil.rmtree(folder / "out")


def cloud(folder: Path) -> None:
    for way in ("encode", "decode"):
        run(f"{way} 100 million points, which take 1,200 MB", "-c", CLOUD, way, folder / "a")


def queries(folder: Path) -> None:
    with Writer(folder / "a") as writer:
        for scan in long_drive(1000, SimulatedSensor()):
            writer.write_scan(scan)
    for options in ([], ["--bbox", "900,-50,1100,50"], ["--voxel", "50cm"]):
        run(
            f"map of 1,000 scans over 2 km {' '.join(options)}",
            *LPCM,
            "map",
            folder / "a",
            "-o",
            folder / "map.ply",
            "--force",
            *options,
        )


def kills(folder: Path) -> None:
    whole = 0
    for delay in np.random.default_rng(0).uniform(0, 0.3, 20):
        with subprocess.Popen([sys.executable, "-c", RECORDER, folder / "a"], stdout=subprocess.PIPE) as recorder:
            assert recorder.stdout
            first = recorder.stdout.readline()
            time.sleep(delay)
            recorder.kill()
            flushed = int((first + recorder.stdout.read()).split()[-1])
        saved = recover(folder / "a", folder / "b", force=True).saved_scans
        scans = enumerate(Reader(folder / "b"))
        whole += saved >= flushed and all(
            np.array_equal(s.points, np.random.default_rng(n).normal(size=(3000, 4))) for n, s in scans
        )
    print(f"{whole} of 20 killed writers lost no flushed scan")


def every_byte(folder: Path) -> None:
    scans = list(simulate_drive(4, SimulatedSensor(8, 640, (2, -12))))
    for preset, options in {"fast": {}, "best": {"coder": "neural"}, "paper": {}}.items():
        with Writer(file := io.BytesIO(), preset, 0.05, fields="x,y,z", gop=2, **options) as writer:
            for scan in scans:
                writer.write_scan(scan)
        blob, wrong = file.getvalue(), 0
        right = [scan.points.tobytes() for scan in Reader(io.BytesIO(blob), 1)]
        for at in range(len(blob)):
            for broken in (blob[:at], blob[:at] + bytes([blob[at] ^ 0x55]) + blob[at + 1 :]):
                with suppress(LpcmError):
                    reader = Reader(io.BytesIO(broken), 1)
                    wrong += len(broken) < len(blob) or [scan.points.tobytes() for scan in reader] != right
        print(f"{preset}: {wrong} wrong results from cutting at and changing each of {len(blob):,} bytes", flush=True)


if __name__ == "__main__":
    tasks = {
        "drives": drives,
        "bag": bag,
        "files": many_files,
        "cloud": cloud,
        "queries": queries,
        "kills": kills,
        "bytes": every_byte,
    }
    for name in sys.argv[2:] or tasks:
        (scratch := Path(sys.argv[1], name)).mkdir(parents=True)
        tasks[name](scratch)
        shutil.rmtree(scratch)
