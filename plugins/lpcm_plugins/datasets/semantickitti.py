"""SemanticKITTI's labels: labels/NAME.label beside velodyne/NAME.bin, with 32 bits for each point."""

import re
from dataclasses import replace
from pathlib import Path, PurePosixPath

import numpy as np

from lpcm_core.contracts import Dataset
from lpcm_core.kit.schema import select
from lpcm_core.scans import Scan

LABEL = np.dtype("<u4")


class SemanticKitti(Dataset):
    label_field = "label"
    label_suffix = ".label"
    scan_format = "bin"

    def label_name(self, name: str) -> str | None:
        path = PurePosixPath(name)
        if path.suffix != ".bin" or not path.parent.name.startswith("velodyne"):
            return None
        return str(path.parent.with_name("labels") / f"{path.stem}{self.label_suffix}")

    def with_labels(self, scan: Scan, path: Path) -> Scan | None:
        own_type, count = scan.points.dtype, len(scan.points)
        if path.stat().st_size != LABEL.itemsize * count or self.label_field in (own_type.names or ()):
            return None
        points = np.empty(count, [*own_type.descr, (self.label_field, LABEL)])
        as_bytes = points.view(np.uint8).reshape(count, points.itemsize)
        as_bytes[:, : own_type.itemsize] = scan.points[:, None].view(np.uint8)  # with any padding
        points[self.label_field] = np.fromfile(path, LABEL)
        return replace(scan, points=points)

    def without_labels(self, scan: Scan) -> tuple[Scan, bytes | None]:
        *own_names, last_name = scan.points.dtype.names or ("",)
        stated_fields = re.split("[,= ]", scan.header.decode())  # a label among these is in the .bin itself
        if last_name != self.label_field or self.label_field in stated_fields:
            return scan, None
        own_type = np.dtype([(name, scan.points.dtype[name]) for name in own_names])
        labels = scan.points[self.label_field].astype(LABEL).tobytes()
        return replace(scan, points=select(scan.points, own_type)), labels
