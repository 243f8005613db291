import json
import tempfile
import zipfile
from pathlib import Path
from typing import Any

from lpcm_conformance.runner import STREAMS
from lpcm_core.errors import LpcmError
from lpcm_core.kit.schema import flatten
from lpcm_core.reader import Reader
from lpcm_tools.conforming import outputs

from .editing import Stream
from .faulty import faulty_streams
from .ordinary import ordinary_streams
from .originals import faulty_originals, ordinary_originals, uncommon_originals
from .packets import faulty_packets, ordinary_packets, uncommon_packets
from .rans16 import faulty_rans16, ordinary_rans16, uncommon_rans16
from .ray_table import faulty_ray_table, ordinary_ray_table, uncommon_ray_table
from .uncommon import uncommon_streams

TIERS = (
    ("ordinary", ordinary_streams),
    ("uncommon", uncommon_streams),
    ("faulty", faulty_streams),
    ("ordinary", ordinary_originals),
    ("uncommon", uncommon_originals),
    ("faulty", faulty_originals),
    ("ordinary", ordinary_rans16),
    ("uncommon", uncommon_rans16),
    ("faulty", faulty_rans16),
    ("ordinary", ordinary_packets),
    ("uncommon", uncommon_packets),
    ("faulty", faulty_packets),
    ("ordinary", ordinary_ray_table),
    ("uncommon", uncommon_ray_table),
    ("faulty", faulty_ray_table),
)


def _scans(path: Path) -> dict[str, Any]:
    found = {}
    for id, stored in Reader(path).archive.tracks.items():
        for number, scan in enumerate(Reader(path, track=stored.track.name)):
            type = flatten(scan.points)[0].dtype
            fields = {name: [at, at + field.itemsize] for name, (field, at, *_) in (type.fields or {}).items()}
            found[f"{id}-{number}.points"] = {
                "track": id,
                "scan": number,
                "point_size": type.itemsize,
                "fields": fields,
            }
    return found


def _entry(stream: Stream, tier: str) -> dict[str, Any]:
    entry: dict[str, Any] = {
        "name": f"{tier}-{stream.name}",
        "tier": tier,
        "profile": "full" if stream.full else "baseline",
    }
    entry |= {"features": stream.features.split(", "), "spec": stream.spec.split()}
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "stream.lpcm")).write_bytes(stream.data)
        try:
            files = outputs(path)
        except LpcmError as fault:
            if tier != "faulty":
                raise
            print(f"{stream.name}: {fault}")
        else:
            if tier == "faulty":
                raise SystemExit(f"{stream.name} is not refused")
            with zipfile.ZipFile(STREAMS / f"{entry['name']}.zip", "w") as archive:
                for name, data in files.items():
                    archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
            entry |= {"expected": f"{entry['name']}.zip", "scans": _scans(path)}
    (STREAMS / f"{entry['name']}.lpcm").write_bytes(stream.data)
    return entry


def main() -> None:
    STREAMS.mkdir(exist_ok=True)
    listing = STREAMS / "manifest.json"
    entries = {entry["name"]: entry for entry in json.loads(listing.read_bytes())} if listing.exists() else {}
    for tier, streams in TIERS:
        for stream in streams():
            if f"{tier}-{stream.name}" not in entries:
                entries[f"{tier}-{stream.name}"] = _entry(stream, tier)
                listing.write_text("[\n" + ",\n".join(map(json.dumps, entries.values())) + "\n]\n")


main()
