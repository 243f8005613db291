"""Asks the installed data sets what they know of a folder of scans. No tool knows one by name."""

import functools
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from lpcm_core.contracts import Dataset, LabelledDataset, Poses
from lpcm_core.registry import Plugin, installed
from lpcm_core.scans import Scan


@functools.cache
def _created(plugin: Plugin) -> Dataset:
    return plugin.create({})


def _first[Answer](answers: Iterable[Answer | None]) -> Answer | None:
    return next((answer for answer in answers if answer is not None), None)


class Datasets:
    def __init__(self) -> None:
        self._all = [_created(plugin) for plugin in installed("dataset")]
        self.labelled = [dataset for dataset in self._all if isinstance(dataset, LabelledDataset)]

    def stamps(self, scans: Sequence[Path]) -> Sequence[int | None] | None:
        return _first(dataset.stamps(scans) for dataset in self._all)

    def poses(self, scans: Sequence[Path]) -> Poses | None:
        return _first(dataset.poses(scans) for dataset in self._all)

    def pose_table(self, folder: Path) -> Path | None:
        return _first(dataset.pose_table(folder) for dataset in self._all)

    def sensor_poses(self, rows: list[np.ndarray], table: Path, folder: Path, named: bool) -> list[np.ndarray] | None:
        for dataset in self._all:
            converted = dataset.sensor_poses(rows, table, folder, named)
            if converted is None:
                return None
            rows = converted
        return rows

    def suffix(self, scan: Scan, format: str) -> str | None:
        return _first(dataset.suffix(scan, format) for dataset in self._all)

    def label_name(self, name: str) -> str | None:
        """The path that the labels of a scan file would have."""
        return _first(dataset.label_name(name) for dataset in self.labelled)

    def label_field(self, name: str) -> str | None:
        """The field that a file would become, if its name is that of a label file."""
        owners = (dataset for dataset in self.labelled if name.lower().endswith(dataset.label_suffix))
        return _first(dataset.label_field for dataset in owners)

    def with_labels(self, scan: Scan, name: str, labels: Path) -> Scan | None:
        """The scan of the file `name`, with its labels as its last field; None if they do not match its points."""
        return _first(dataset.with_labels(scan, labels) for dataset in self.labelled if dataset.label_name(name))

    def without_labels(self, scan: Scan, format: str) -> tuple[Scan, bytes | None]:
        """The scan as a file of that format holds it, and the bytes of its label file if it then needs one."""
        for dataset in self.labelled:
            if dataset.scan_format == format and dataset.label_name(scan.name):
                return dataset.without_labels(scan)
        return scan, None
