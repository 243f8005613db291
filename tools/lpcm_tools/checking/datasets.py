"""The tests of a data set. It must leave other folders alone, and can be tried on one of its own with `--scans`."""

import tempfile
from collections.abc import Iterator
from functools import partial
from itertools import groupby
from pathlib import Path

import numpy as np

from lpcm_core.contracts import Dataset, LabelledDataset
from lpcm_core.kit.poses import checked_pose
from lpcm_core.scans import Scan

from ..encoding import store
from ..files.formats import Formats
from .subject import Subject, Test, expect


def tests(subject: Subject) -> Iterator[Test]:
    yield "leaving other folders alone", partial(_other_folder, subject.chosen.instance)
    if subject.input is not None:
        yield "knowing its own folders", partial(_own_folders, subject.chosen.instance, Path(subject.input))
        yield "round trip of its own folders", partial(_round_trip, subject.input)


def _other_folder(dataset: Dataset) -> None:
    with tempfile.TemporaryDirectory() as root:
        folder = Path(root, "a", "plain", "folder", "of scans")
        folder.mkdir(parents=True)
        scan = folder / "first.npy"
        points = np.ones((2, 3), np.float32)
        np.save(scan, points)
        expect(not _answers(dataset, [scan]), "it claims a folder that is not its own")
        expect(dataset.suffix(Scan(points), "npy") is None, "it renames a scan that is not its own")
        poses = dataset.sensor_poses([np.eye(4)], folder / "poses.txt", folder, named=True)
        expect(poses is not None and np.array_equal(poses, [np.eye(4)]), "it changes poses that are not its own")


def _answers(dataset: Dataset, scans: list[Path]) -> bool:
    """Whether the data set has anything to say of some scan files. What it says must be well formed."""
    stamps, poses = dataset.stamps(scans), dataset.poses(scans)
    expect(stamps is None or len(stamps) == len(scans), "it does not give one stamp for each scan")
    expect(poses is None or len(poses) == len(scans), "it does not give one pose for each scan")
    for pose in poses or ():
        if pose is not None:
            checked_pose(pose)
    has_labels = isinstance(dataset, LabelledDataset) and dataset.label_name(scans[0].as_posix())
    return bool(stamps or poses or has_labels or dataset.pose_table(scans[0].parent))


def _own_folders(dataset: Dataset, root: Path) -> None:
    formats = Formats()
    scans = sorted(path for path in root.absolute().rglob("*") if path.is_file() and formats.of(path.name))
    answers = [_answers(dataset, list(own)) for _, own in groupby(scans, key=lambda path: path.parent)]
    expect(any(answers), f"it finds no stamps, poses or labels in {root}")


def _round_trip(input: str | Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        store(input, Path(folder, "stored.lpcm"), verify=True)
