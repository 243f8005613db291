"""LPCM's own decoder, as the conformance runner calls one: python -m lpcm_tools.conforming INPUT OUTPUT."""

import sys
from pathlib import Path

from lpcm_conformance.runner import REFUSED
from lpcm_core.errors import LpcmError
from lpcm_core.reader import Reader
from lpcm_core.schema import flatten

from .verifying import check_records


def outputs(source: str | Path) -> dict[str, bytes]:
    """The files of spec/conformance.md, by name."""
    check_records(source)
    with Reader(source) as whole:
        found = {f"{number}.attachment": whole.attachment(path) for number, path in enumerate(whole.attachments)}
        tracks = whole.archive.tracks
    for id, stored in tracks.items():
        with Reader(source, 1, track=stored.track.name) as reader:
            for number, scan in enumerate(reader):
                around = {f"{id}-{number}.header": scan.header, f"{id}-{number}.trailer": scan.trailer}
                found[f"{id}-{number}.points"] = flatten(scan.points)[2].view("u1").tobytes()
                found |= {name: data for name, data in around.items() if data}
    return found


if __name__ == "__main__":
    try:
        for name, data in outputs(sys.argv[1]).items():
            Path(sys.argv[2], name).write_bytes(data)
    except LpcmError as fault:
        print(fault, file=sys.stderr)
        sys.exit(REFUSED)
