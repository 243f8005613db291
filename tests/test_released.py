"""Archives that a release wrote go on opening. They are frozen, and hold synthetic files that tests can make again."""

import json
from pathlib import Path

import numpy as np
import pytest

from lpcm_core import Reader, Writer
from lpcm_tools.files.inputs import read_scans
from recordings import messages, read_recording, write_recording
from samples import cloud, raw, save
from scan_files import SCAN_FILES

SOURCES = Path(__file__).parent / "released" / "1.0.0-sources.lpcm"
ROS_LZ4_FRAME = b"\x04\x22\x4d\x18\x64"  # the magic number, and the only flags that ROS 1 reads


@pytest.mark.parametrize("kind", ["bag", "bag lz4", "bag bz2", "mcap", "mcap zstd", "db3"])
def test_a_recording_of_release_1_0_has_all_its_messages(lpcm, kind):
    written = messages(kind, range(2), 60)
    original = write_recording(kind, f"{kind.replace(' ', '-')}/drive", written)
    lpcm("decode", SOURCES, "-o", "out")
    assert read_recording("out" / original) == written
    assert (ROS_LZ4_FRAME in ("out" / original).read_bytes()) == kind.startswith("bag ")
    assert "ok" in lpcm("verify", SOURCES, "--against", original.parent)
    original.unlink()
    write_recording(kind, original.with_suffix(""), [*written[:-1], written[-1]._replace(data=b"other")])
    assert "differs" in lpcm("verify", SOURCES, "--against", original.parent, status=1)


def test_a_cloud_that_release_1_0_kept_as_an_attachment_passes_verify(lpcm):
    """The archive is made here as that release did: a journal, an attachment and no catalogue."""
    path = write_recording("bag", "in/bag/drive", messages("bag", range(2), 60))
    np.savez("in/scan.npz", points=cloud(200))
    with Reader(SOURCES) as old, Writer("a.lpcm") as writer:
        for track in (track for track in old.tracks if track.name.startswith("bag:")):
            for scan in old.of_track(track.name):
                writer.write_scan(scan)
        writer.attach("bag/drive.bag\0bag", old.attachment("bag/drive.bag\0bag"))
        writer.attach("scan.npz", Path("in/scan.npz").read_bytes())
    assert "ok" in lpcm("verify", "a.lpcm", "--against", path.parents[1])


def test_the_scan_files_of_release_1_0_have_all_their_points(lpcm):
    lpcm("decode", SOURCES, "-o", "out")
    restored = sorted(Path("out/scans").iterdir())
    assert len(restored) == 9
    for path in restored:
        original = save(path.name, SCAN_FILES[path.name]())
        assert raw(next(read_scans(path)).points) == raw(next(read_scans(original)).points)
    listed = {entry["path"]: entry["size"] for entry in json.loads(lpcm("ls", SOURCES, "--json"))}
    assert (listed["notes.txt"], listed["empty/"], listed["bag/drive.bag"]) == (9, 0, None)
