"""Raw packets: python benchmarks/packets.py sizes RECORDING ... | speed CAPTURE.pcap FOLDER

`sizes` stores each recording as it is, and again with its maker left out of the table. `speed` repeats a capture's
records to 100 MB and to 2 GB in a scratch folder, and times both on one core. The difference leaves out the start-up
and the first search. Each size is that of a whole archive which has passed `verify`.
"""

import lzma
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import zstandard
from scale import LPCM, run

from lpcm_core.packets.search import known
from lpcm_tools.encoding import store
from lpcm_tools.summary import summarise

PCAP_HEADER_BYTES = 24
CAPTURE_BYTES = (100 * 10**6, 2000 * 10**6)


def stored(source: Path) -> tuple[int, set[str]]:
    """The archive's size, and the makers that it names."""
    with tempfile.TemporaryDirectory() as folder:
        store(source, archive := Path(folder, "a.lpcm"), verify=True)
        return archive.stat().st_size, {stream.maker for stream in summarise(archive).packets}


def sizes(*sources: Path) -> None:
    print("| Recording | kB | zstd -3 | xz -6 | LPCM | Its maker left out |")
    for source in sources:
        data = b"".join(path.read_bytes() for path in sorted(source.iterdir()))
        size, makers = stored(source)
        others = {maker: cells for maker, cells in known.MAKERS.items() if maker not in makers}
        with mock.patch.object(known, "MAKERS", others):
            searched, _ = stored(source)
        figures = len(data), len(zstandard.compress(data, 3)), len(lzma.compress(data)), size, searched
        print(f"| {source.name} |", " | ".join(f"{figure / 1000:,.0f}" for figure in figures), "|", flush=True)


def speed(capture: Path, folder: Path) -> None:
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    data, seconds = capture.read_bytes(), []
    long, archive, restored = folder / "long.pcap", folder / "long.lpcm", folder / "restored"
    for size in CAPTURE_BYTES:
        with long.open("wb") as file:
            file.writelines([data[:PCAP_HEADER_BYTES], *[data[PCAP_HEADER_BYTES:]] * (size // len(data))])
        encoding = run(f"encode {size // 10**6} MB", *LPCM, "encode", long, "-o", archive, "--force")
        long.unlink()
        seconds.append((encoding, run(f"decode {size // 10**6} MB", *LPCM, "decode", archive, "-o", restored)))
        shutil.rmtree(restored)
    start = time.perf_counter()
    lzma.compress(data)  # only once, or it would find the repeats
    xz = len(data) / (time.perf_counter() - start) / 10**6
    encode, decode = (
        (CAPTURE_BYTES[1] - CAPTURE_BYTES[0]) / (longer - short) / 10**6 for short, longer in zip(*seconds)
    )
    print(f"MB/s: encode {encode:.0f}, decode {decode:.0f}; xz -6 encodes {xz:.1f}")


if __name__ == "__main__":
    {"sizes": sizes, "speed": speed}[sys.argv[1]](*map(Path, sys.argv[2:]))
