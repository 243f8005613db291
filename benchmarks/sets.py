"""Each input through the command line, and its x, y, z beside LAZ: python benchmarks/sets.py INPUT..."""

import subprocess
import sys
import tempfile
from pathlib import Path

import zstandard

from lpcm_tools.bench import peers
from lpcm_tools.bench.measuring import measure, sample_scans, timed


def seconds(*arguments: object) -> str:
    command = [sys.executable, "-m", "lpcm_tools", *map(str, arguments)]
    return f"{timed(lambda: subprocess.run(command, check=True, capture_output=True), 0)[1]:.1f}"


print("| Set | MB | zstd 3 | LPCM | Encode s | Decode s | Encode x LAZ | Decode x LAZ |\n|---" + "|--:" * 7 + "|")
for input in map(Path, sys.argv[1:]):
    contents = [path.read_bytes() for path in [input, *input.rglob("*")] if path.is_file()]
    with tempfile.TemporaryDirectory() as folder:
        times = seconds("encode", input, "-o", f"{folder}/a"), seconds("decode", f"{folder}/a", "-o", f"{folder}/out")
        sizes = (
            sum(map(len, contents)),
            sum(len(zstandard.compress(data, 3)) for data in contents),
            Path(folder, "a").stat().st_size,
        )
    scans = (sample_scans(input, 8, ["x", "y", "z"], None, "none") * 8)[:8]
    ours, laz = measure(peers.lpcm(scans[0], "", workers=1), scans), measure(peers.laz(scans[0], 0), scans)
    ratios = f"{laz.encode_ms / ours.encode_ms:.1f}", f"{laz.decode_ms / ours.decode_ms:.1f}"
    print("|", " | ".join([input.name, *(f"{size / 1e6:.2f}" for size in sizes), *times, *ratios]), "|", flush=True)
