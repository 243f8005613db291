"""Whatever is done to a file, it comes back: byte for byte, or if compressed inside with equal content."""

import functools
import tempfile
from pathlib import Path

import laspy
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pypcd4 import PointCloud

import recordings
from lpcm_tools.decoding import decode
from lpcm_tools.encoding import encode
from lpcm_tools.listing import list_paths
from samples import raw, save
from scan_files import SCAN_FILES


@functools.cache
def sample(kind):
    """The name and the bytes of a whole file."""
    if kind in SCAN_FILES:
        return kind, SCAN_FILES[kind]()
    with tempfile.TemporaryDirectory() as folder:
        path = recordings.write_recording(kind, Path(folder, "drive"))
        return path.name, path.read_bytes()


def content_of(path):
    """What a file's own libraries find in it, or None if they refuse it."""
    try:
        if path.suffix == ".laz":
            return raw(laspy.read(path).points.array)
        if path.suffix == ".pcd":
            return raw(PointCloud.from_path(path).pc_data)
        return recordings.read_recording(path)
    except Exception:
        return None


def mutated(data, random):
    """Bytes changed, cut, lost, added or joined on. Headers and indexes lie at the ends, so those get more."""
    for _ in range(random.randint(1, 3)):
        size = len(data)
        near = min(size, random.choice([120, 600, size]))
        at = random.choice([random.randint(0, near), size - random.randint(0, near)])
        noise = random.choice([random.randbytes(1), random.randbytes(8), b"\0" * 4, b"\xff" * 4, b"\0" * 700])
        changed, cut = data[:at] + noise + data[at + len(noise) :], data[:at]
        lost, added = cut + data[at + len(noise) :], cut + noise + data[at:]
        data = random.choice([changed, changed, changed, cut, lost, added, data + data, cut + data])
    return data


def assert_comes_back(kind, data):
    with tempfile.TemporaryDirectory() as folder:
        original, archive = save(Path(folder, "in", sample(kind)[0]), data), Path(folder, "a.lpcm")
        encode(original, archive, verify=True, workers=1)
        decode(archive, Path(folder, "out"), workers=1)
        (restored,) = Path(folder, "out").iterdir()
        (listed,) = list_paths(archive)
        assert listed.exact or kind in (*recordings.PACKED_KINDS, "a.laz", "compressed.pcd")
        if restored.read_bytes() != data:
            assert not listed.exact
            assert content_of(original) in (None, content_of(restored))
        return listed


@pytest.mark.parametrize("kind", [*SCAN_FILES, *recordings.KINDS])
@settings(max_examples=25)
@given(random=st.randoms(use_true_random=True))
def test_a_file_that_was_mutated_cut_or_joined_comes_back(kind, random):
    assert_comes_back(kind, mutated(sample(kind)[1], random))


@pytest.mark.parametrize("kind", [*SCAN_FILES, *recordings.KINDS])
def test_a_whole_file_is_stored_as_scans_with_nothing_to_say(lpcm, kind):
    path = save(*sample(kind))
    assert "lpcm:" not in lpcm("encode", path, "-o", "a.lpcm", "--strict")
    assert ("1 scan" if kind in SCAN_FILES else "4 scans") in lpcm("verify", "a.lpcm", "--against", path)
    is_packed = kind in (*recordings.PACKED_KINDS, "a.laz", "compressed.pcd")
    assert assert_comes_back(kind, sample(kind)[1]).exact != is_packed
    assert not is_packed or content_of(path) is not None
