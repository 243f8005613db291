"""Streams a selection into one cloud on disk, and from there into the files asked for."""

import logging
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

import numpy as np

from lpcm_core.errors import LpcmError
from lpcm_core.kit.schema import AXES
from lpcm_core.reader import Reader
from lpcm_core.scans import Scan, Track

from ..files.outputs import format_named
from ..files.staging import staged_file
from ..progress import Progress, silent
from .rasters import rasterise, write_geotiff
from .selection import Selection, WorldScan, world_scans
from .thinning import Thinner, Thinning

CLASS = "classification"
PRECISION_M = 1e-4  # a map's coordinates are float32, or on a LAS grid, only if that moves no point by more
FLOAT32_REACH_M = 512  # within this, float32 keeps that precision
RASTERS = {"dtm": "terrain", "dsm": "surface", "chm": "canopy"}
BLOCK = 1 << 18


def _record(scan: WorldScan, classify: bool) -> np.dtype:
    type = scan.points.dtype
    names = [name for name in type.names or () if name not in AXES and not (classify and name == CLASS)]
    return np.dtype(
        [(axis, "<f8") for axis in AXES] + [(name, type[name]) for name in names] + [(CLASS, "u1")] * classify
    )


def _spool(
    scans: Iterator[WorldScan], thinning: Thinning, classify: bool, weights: str | None, file: BinaryIO
) -> np.ndarray:
    from .classifying import Classifier

    thinner, classifier = Thinner(thinning), Classifier(weights) if classify else None
    record, reach = None, 0.0
    for scan in scans:
        if not len((scan := scan.only(thinner.keeps(scan.xyz))).xyz):
            continue
        record, own = record or _record(scan, classify), scan.points
        if _record(scan, classify) != record:
            raise LpcmError("the scans' fields change along the track: name those that all have with --fields")
        points = np.empty(len(own), record)
        given = dict(zip(AXES, scan.xyz.T)) | ({CLASS: classifier.codes(scan.scan)[scan.indices]} if classifier else {})
        for name in record.names or ():
            points[name] = given[name] if name in given else own[name]
        file.write(points.data)
        reach = max(reach, float(np.abs(scan.xyz).max()))
    if record is None:
        raise LpcmError("no point lies within what was asked for")
    file.flush()
    wide = np.memmap(file, record)
    return _narrowed(wide) if reach < FLOAT32_REACH_M else wide


def _narrowed(wide: np.memmap) -> np.ndarray:
    """The same memory, with float32 coordinates."""
    type = np.dtype([(name, "<f4" if name in AXES else wide.dtype[name]) for name in wide.dtype.names or ()])
    narrow = wide.view(np.uint8)[: len(wide) * type.itemsize].view(type)
    for start in range(0, len(wide), BLOCK):
        narrow[start : start + BLOCK] = wide[start : start + BLOCK].astype(type)
    return narrow


def _ground(points: np.ndarray, classified: bool) -> np.ndarray:
    from .classifying import GROUND

    names = points.dtype.names or ()
    stored = points[CLASS] if CLASS in names else points["raw_classification"] & 31  # in older LAS, with three flags
    if not (ground := stored == GROUND).any():
        raise LpcmError("no point is ground" + ": the segmenter needs a spinning sensor's scans" * classified)
    return ground


def write_map(
    source: str | Path,
    target: str | Path | None,
    selection: Selection = Selection(),
    thinning: Thinning = Thinning(),
    *,
    rasters: Mapping[str, str | Path] | None = None,
    cell: float = 0.5,
    classify: bool = False,
    weights: str | None = None,
    fields: Sequence[str] | None = None,
    track: str | None = None,
    force: bool = False,
    workers: int | None = None,
    progress: Progress = silent,
) -> int:
    """Write a cloud to `target`, and a GeoTIFF for each of "dtm", "dsm" and "chm" in `rasters`. Returns the points."""
    rasters = rasters or {}
    if target is None and not rasters:
        raise LpcmError("there is nothing to write: give -o, --dtm, --dsm or --chm")
    format = format_named(Path(target).suffix or "(no suffix)")[0].create({}) if target else None
    with ExitStack() as stack:
        reader = stack.enter_context(Reader(source, workers, fields=fields, track=track))
        paths = {
            name: stack.enter_context(staged_file(path, force, [source]))
            for name, path in {"": target, **rasters}.items()
            if path
        }
        stored = reader.tracks[0] if track is None else next(known for known in reader.tracks if known.name == track)
        needs_ground = bool(rasters.keys() - {"dsm"})
        classify = classify or (needs_ground and stored.format != "las")
        spool = stack.enter_context(tempfile.TemporaryFile(dir=next(iter(paths.values())).parent))
        points = _spool(world_scans(reader, selection, progress), thinning, classify, weights, spool)
        if classify and not points[CLASS].any():
            logging.getLogger("lpcm").warning("no point is classified: the segmenter needs a spinning sensor's scans")
        crs = stored.frame if stored.format == "las" else ""
        if format:
            format.write(Scan(points, track=Track(frame=crs)), paths[""], PRECISION_M * 0.9)
        if rasters:
            heights = rasterise(
                points, _ground(points, classify) if needs_ground else np.zeros(len(points), bool), cell
            )
            for name in rasters:
                write_geotiff(paths[name], heights, getattr(heights, RASTERS[name]), crs)
        return len(points)
