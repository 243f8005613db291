"""SemanticKITTI's label files, which travel as the last field of their scans."""

import re
from dataclasses import replace
from pathlib import Path, PurePosixPath

import numpy as np

from lpcm_core.kit.schema import select
from lpcm_core.scans import Scan

FIELD, TYPE = "label", "<u4"


def label_name(name: str) -> str | None:
    path = PurePosixPath(name)
    if path.suffix != ".bin" or not path.parent.name.startswith("velodyne"):
        return None
    return str(path.parent.with_name("labels") / f"{path.stem}.label")


def with_labels(scan: Scan, path: Path) -> Scan | None:
    """None if the file does not have one label for each point."""
    type = scan.points.dtype
    if path.stat().st_size != 4 * len(scan.points) or FIELD in (type.names or ()):
        return None
    points = np.empty(len(scan.points), [*type.descr, (FIELD, TYPE)])
    points.view(np.uint8).reshape(len(points), points.itemsize)[:, :-4] = scan.points[:, None].view(np.uint8)
    points[FIELD] = np.fromfile(path, TYPE)
    return replace(scan, points=points)


def without_labels(scan: Scan) -> tuple[Scan, np.ndarray | None]:
    names = scan.points.dtype.names or ()
    if names[-1:] != (FIELD,) or not label_name(scan.name) or FIELD in re.split("[,= ]", scan.header.decode()):
        return scan, None
    rest = np.dtype([(name, scan.points.dtype[name]) for name in names[:-1]])
    return replace(scan, points=select(scan.points, rest)), scan.points[FIELD].astype(TYPE)
