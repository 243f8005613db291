"""Runs any decoder on each stream, and compares what it writes."""

import json
import os
import shlex
import signal
import subprocess
import tempfile
import zipfile
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

STREAMS = Path(__file__).parent / "streams"
REFUSED = 3  # the exit status


@dataclass(frozen=True)
class Result:
    stream: str
    tier: str
    features: list[str]
    spec: list[str]
    fault: str  # empty if it passed


def manifest() -> list[dict[str, Any]]:
    return json.loads((STREAMS / "manifest.json").read_bytes())


def _where(name: str, at: int, scans: Mapping[str, Any]) -> str:
    if not (scan := scans.get(name)):
        return f"{name} differs at byte {at}"
    point, offset = divmod(at, scan["point_size"])
    field = next((field for field, (start, end) in scan["fields"].items() if start <= offset < end), "padding")
    return f"track {scan['track']}, scan {scan['scan']}, point {point}, field {field} differs"


def _difference(entry: Mapping[str, Any], folder: Path) -> str:
    with zipfile.ZipFile(STREAMS / entry["expected"]) as archive:
        for name in archive.namelist():
            if not (folder / name).is_file():
                return f"{name} is missing"
            expected, found = archive.read(name), (folder / name).read_bytes()
            if len(expected) != len(found):
                return f"{name} has {len(found)} bytes, not {len(expected)}"
            if expected != found:
                return _where(
                    name, next(at for at, (a, b) in enumerate(zip(expected, found)) if a != b), entry["scans"]
                )
        extra = sorted({path.name for path in folder.iterdir()} - set(archive.namelist()))
    return f"{extra[0]} is not expected" if extra else ""


def _fault(words: list[str], entry: Mapping[str, Any], seconds: float) -> str:
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as log:
        paths = {"{input}": str(STREAMS / f"{entry['name']}.lpcm"), "{output}": folder}
        command = [word.replace("{output}", paths["{output}"]).replace("{input}", paths["{input}"]) for word in words]
        with subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
        ) as decoder:
            try:
                status = decoder.wait(seconds)
            except subprocess.TimeoutExpired:
                return f"it did not end within {seconds:g} s"
            finally:
                if decoder.poll() is None:
                    os.killpg(decoder.pid, signal.SIGKILL) if hasattr(os, "killpg") else decoder.kill()
        log.seek(max(log.seek(0, os.SEEK_END) - 300, 0))
        said = (log.read().decode(errors="replace").strip().splitlines() or [""])[-1]
        if status not in (0, REFUSED):
            return f"it crashed with status {status}: {said}"
        if entry["tier"] == "faulty":
            return "" if status == REFUSED else "it did not refuse"
        return f"it refused: {said}" if status else _difference(entry, Path(folder))


def run_streams(
    decoder: str, profile: str = "full", only: str = "", seconds: float = 120, jobs: int = 1
) -> Iterator[Result]:
    """`decoder` is a command with {input} and {output} in it. `only` is text that a stream's name must hold."""
    words = shlex.split(decoder)
    if not all(any(mark in word for word in words) for mark in ("{input}", "{output}")):
        raise ValueError("the decoder's command needs {input} and {output} in it")
    entries = [entry for entry in manifest() if only in entry["name"] and profile in ("full", entry["profile"])]
    if not entries or profile not in ("baseline", "full"):
        raise ValueError(f"no stream is of the profile {profile!r} and has {only!r} in its name")
    pool = ThreadPoolExecutor(jobs)
    try:
        for entry, fault in zip(entries, pool.map(lambda entry: _fault(words, entry, seconds), entries)):
            yield Result(entry["name"], entry["tier"], entry["features"], entry["spec"], fault)
    finally:
        pool.shutdown(cancel_futures=True)
