"""Streams a selection into one cloud on disk, and from there into the files asked for."""

import logging
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

import numpy as np

from lpcm_core.contracts import Surveyed
from lpcm_core.errors import LpcmError
from lpcm_core.kit.schema import AXES
from lpcm_core.reader import Reader
from lpcm_core.scans import Scan, Track

from ..files.outputs import format_named, source_format
from ..files.staging import staged_file
from ..progress import Progress, silent
from .classifying import GROUND, Classifier
from .rasters import rasterise, write_geotiff
from .selection import Selection, WorldScan, world_scans
from .thinning import Thinner, Thinning

CLASS = "classification"
PRECISION_M = 1e-4  # a map's coordinates are float32, or on a LAS grid, only if that moves no point by more
FLOAT32_REACH_M = 512  # within this, float32 keeps that precision
RASTERS = {"dtm": "terrain", "dsm": "surface", "chm": "canopy"}
CLOUD = "cloud"  # among the outputs, beside the rasters
BLOCK = 1 << 18  # points converted at once
NEEDS_RAYS = "the segmenter needs a spinning sensor's scans"


def _point_type(scan: WorldScan, is_classified: bool) -> np.dtype:
    """float64 coordinates, the scan's other fields, and any new class in place of its own."""
    own = scan.points.dtype
    new = [(CLASS, np.dtype("u1"))] if is_classified else []
    kept = [(name, own[name]) for name in own.names or () if name not in AXES and name not in dict(new)]
    return np.dtype([*((axis, "<f8") for axis in AXES), *kept, *new])


def _map_points(scan: WorldScan, type: np.dtype, classifier: Classifier | None) -> np.ndarray:
    new = dict(zip(AXES, scan.xyz.T))
    if classifier:
        new[CLASS] = classifier.codes(scan.scan)[scan.indices]
    own = scan.points
    points = np.empty(len(own), type)
    for name in type.names or ():
        points[name] = new[name] if name in new else own[name]
    return points


def _spool(scans: Iterator[WorldScan], thinning: Thinning, classifier: Classifier | None, file: BinaryIO) -> np.ndarray:
    """Write the map's points to a scratch file, and map that into memory. So a map may be larger than the memory."""
    thinner = Thinner(thinning)
    type = None
    reach_m = 0.0
    for whole in scans:
        scan = whole.only(thinner.keeps(whole.xyz))
        if not len(scan.xyz):
            continue
        own_type = _point_type(scan, is_classified=classifier is not None)
        if type is not None and own_type != type:
            raise LpcmError("the scans' fields change along the track: name those that all have with --fields")
        type = own_type
        file.write(_map_points(scan, type, classifier).data)
        reach_m = max(reach_m, float(np.abs(scan.xyz).max()))
    if type is None:
        raise LpcmError("no point lies within what was asked for")
    file.flush()
    wide = np.memmap(file, type)
    return _narrowed(wide) if reach_m < FLOAT32_REACH_M else wide


def _narrowed(wide: np.memmap) -> np.ndarray:
    """The same memory, with float32 coordinates."""
    type = np.dtype([(name, "<f4" if name in AXES else wide.dtype[name]) for name in wide.dtype.names or ()])
    narrow = wide.view(np.uint8)[: len(wide) * type.itemsize].view(type)
    for start in range(0, len(wide), BLOCK):
        narrow[start : start + BLOCK] = wide[start : start + BLOCK].astype(type)
    return narrow


def _ground(points: np.ndarray, classified: bool) -> np.ndarray:
    has_own_field = CLASS in (points.dtype.names or ())
    classes = points[CLASS] if has_own_field else points["raw_classification"] & 31  # older LAS adds three flags
    is_ground = classes == GROUND
    if not is_ground.any():
        raise LpcmError(f"no point is ground: {NEEDS_RAYS}" if classified else "no point is ground")
    return is_ground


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
    format = None
    if target:
        plugin, _ = format_named(Path(target).suffix or "(no suffix)")
        format = plugin.create({})
    with ExitStack() as stack:
        reader = stack.enter_context(Reader(source, workers, fields=fields, track=track))
        targets = {CLOUD: target, **rasters}
        paths = {
            name: stack.enter_context(staged_file(path, force, [source])) for name, path in targets.items() if path
        }
        spool = stack.enter_context(tempfile.TemporaryFile(dir=next(iter(paths.values())).parent))

        stored = next((known for known in reader.tracks if track in (None, known.name)), Track())
        is_surveyed = _is_surveyed(stored)
        needs_ground = bool(rasters.keys() - {"dsm"})
        classify = classify or (needs_ground and not is_surveyed)
        classifier = Classifier(weights) if classify else None

        points = _spool(world_scans(reader, selection, progress), thinning, classifier, spool)
        if classify and not points[CLASS].any():
            logging.getLogger("lpcm").warning("no point is classified: %s", NEEDS_RAYS)

        crs = stored.frame if is_surveyed else ""
        if format:
            format.write(Scan(points, track=Track(frame=crs)), paths[CLOUD], PRECISION_M * 0.9)
        if rasters:
            is_ground = _ground(points, classify) if needs_ground else np.zeros(len(points), bool)
            heights = rasterise(points, is_ground, cell)
            for name in rasters:
                write_geotiff(paths[name], heights, getattr(heights, RASTERS[name]), crs)
        return len(points)


def _is_surveyed(track: Track) -> bool:
    format = source_format(track)
    return isinstance(format, Surveyed) and format.is_surveyed
