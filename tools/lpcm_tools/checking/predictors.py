"""The tests of a predictor. It runs as both the intra and the inter one, so it meets frames with no references too."""

import io
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from lpcm_core.contracts import HOLE, Reference
from lpcm_core.reader import Reader

from ..images import as_coded, seen_scans
from .files import FileTests
from .subject import OWN_SCANS_HINT, Subject, Test, expect, unchanged


def tests(subject: Subject) -> Iterator[Test]:
    yield "leaving its arguments as they are", partial(_direct_calls, subject)
    files = FileTests(subject, lambda bound_m: [{"intra": subject.text, "inter": subject.text}])
    yield from files.round_trips()
    yield "giving a guide", partial(_gave_a_guide, files)
    yield from files.others()


def _direct_calls(subject: Subject) -> None:
    """Predict the second scan from the first."""
    scans = subject.drive[:2]
    images = [seen.range_image() for seen in as_coded(scans)]
    first, second = images[0], images[-1]
    expect(first and second, "the scans have no rays, so no predictor runs on them")
    assert first and second
    poses = [np.eye(4) if scan.pose is None else scan.pose for scan in scans]
    reference = Reference(first.grid, first.ranges, -1, np.linalg.inv(poses[-1]) @ poses[0])
    lent = {
        "ranges": second.ranges,
        "mask": second.grid.mask,
        "reference_ranges": reference.ranges,
        "reference_mask": reference.grid.mask,
        "reference_motion": reference.motion,
    }
    with unchanged("analyse", **lent):
        side = subject.chosen.instance.analyse(second.grid, second.ranges, [reference])
    if side is not None:
        with unchanged("guide", **lent):
            subject.chosen.stored.restore().guide(second.grid, side, [replace(reference, motion=None)])


def _gave_a_guide(files: FileTests) -> None:
    """A predictor whose `guide` never ran has not been tested."""
    for file in files.written():
        with Reader(io.BytesIO(file)) as reader:
            for seen in seen_scans(reader, range(len(reader))):
                image = seen.range_image()
                if image and any((guide != HOLE).any() for guide in image.context.guides):
                    return
    expect(False, f"it predicted no cell of any scan; {OWN_SCANS_HINT}")
