"""LPCM's own decoder, as the conformance runner calls one: python -m lpcm_tools.conforming INPUT OUTPUT."""

import sys
import tempfile
from pathlib import Path

from lpcm_conformance.runner import REFUSED
from lpcm_core.errors import LpcmError
from lpcm_core.kit.schema import flatten
from lpcm_core.originals.catalogue import Form, read_catalogue
from lpcm_core.reader import Reader

from .files.destinations import Folder
from .files.staging import relative
from .restoring.restorer import Restorer
from .verifying.records import check_records

WRITTEN_FORMS = (Form.PIECES, Form.COPIED, Form.COLUMNS, Form.SPELLED)


def _originals(reader: Reader) -> dict[str, bytes]:
    entries = list(read_catalogue(reader.archive))
    if not entries:
        return {}
    with tempfile.TemporaryDirectory() as folder:
        Restorer(reader, Folder(Path(folder)), lambda _: None, compresses=False).restore_entries()
        return {
            f"{number}.original": Path(folder, relative(entry.path)).read_bytes()
            for number, entry in enumerate(entries)
            if entry.form in WRITTEN_FORMS
        }


def outputs(source: str | Path) -> dict[str, bytes]:
    """The files of spec/conformance.md, by name."""
    check_records(source)
    with Reader(source) as whole:
        paths = whole.archive.attachments
        found = {f"{number}.attachment": whole.attachment(path) for number, path in enumerate(paths)}
        found |= _originals(whole)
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
