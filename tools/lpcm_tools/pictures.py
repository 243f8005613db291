"""PNG pictures of a map, of one scan's insides, and of a benchmark."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import ListedColormap, LogNorm, Normalize
from matplotlib.figure import Figure

from lpcm_core.contracts import HOLE, MetersCells
from lpcm_core.errors import LpcmError
from lpcm_core.pipeline.lookup import Resources
from lpcm_core.reader import Reader
from lpcm_plugins.coders.image.costs import cell_bits, cell_predictions
from lpcm_plugins.networks.segmenter import Kind, Segmenter

from .images import SeenRanges, seen_scans
from .maps import Selection, Thinning, world_scans
from .maps.thinning import Thinner
from .progress import Progress, silent

if TYPE_CHECKING:
    from .bench.measuring import Row

PIXELS = 1400  # along the longer side of a map
SMALLEST_MAP_M = 1e-3
KIND_COLOURS = ("#c9b38c", "#c0504d", "#4f9d4f", "#3f74c9", "#f2c522")


def _figure(size: tuple[float, float], caption: str) -> Figure:
    figure = Figure(size, dpi=110, layout="constrained")
    if caption:
        figure.supxlabel(caption, fontsize=8, color="0.35", parse_math=False)
    return figure


def draw_map(
    reader: Reader, path: Path, selection: Selection = Selection(), caption: str = "", progress: Progress = silent
) -> None:
    """The map from above, coloured by how tall things stand, with the trajectory."""
    xyz, trajectory = _thinned_map(reader, selection, progress)
    heights, extent = _heights(xyz)
    rows, columns = heights.shape
    figure = _figure((12, np.clip(11 * rows / columns, 3, 12) + 0.8), caption)
    axes = figure.add_subplot(xlabel="x, m", ylabel="y, m")
    colours = ListedColormap(colormaps["bone_r"](np.linspace(0.14, 1, 64)))  # never white, which is no data
    image = axes.imshow(heights, colours, vmin=0, vmax=2, origin="lower", extent=extent)
    figure.colorbar(image, label="height of what stands here, m", shrink=0.6, extend="max")
    if trajectory:
        x, y = np.transpose(trajectory)
        axes.plot(x, y, color="#d62728", marker="o", markevery=[0], label="trajectory", scalex=False, scaley=False)
        axes.legend(loc="upper right")
    figure.savefig(path, format="png")


def _thinned_map(reader: Reader, selection: Selection, progress: Progress) -> tuple[np.ndarray, list[np.ndarray]]:
    """(N, 3) points at about one to a pixel's cube, and the x and y of each pose."""
    thinner, clouds, trajectory = None, [], []
    for scan in world_scans(reader, selection, progress):
        if len(scan.xyz):
            thinner = thinner or Thinner(Thinning(voxel=_likely_size(reader, selection, scan.xyz) / PIXELS))
            clouds.append(scan.xyz[thinner.keeps(scan.xyz)])
        if scan.scan.pose is not None or selection.poses is not None:
            trajectory.append(scan.pose[:2, 3])
    if not clouds:
        raise LpcmError("no point lies within what was asked for")
    return np.concatenate(clouds), trajectory


def _likely_size(reader: Reader, selection: Selection, first: np.ndarray) -> float:
    """The map's longer side in metres, from its first scan's points and from how far the GOPs' boxes move."""
    size_m = np.ptp(np.quantile(first[:, :2], [0.02, 0.98], axis=0), axis=0).max()
    if not selection.bbox:
        boxes = reader.archive.index.gops["box"][reader.gops]
        size_m += np.ptp(np.nan_to_num(boxes, posinf=0, neginf=0).mean(axis=1), axis=0).max()
    return max(size_m, SMALLEST_MAP_M)


def _heights(xyz: np.ndarray) -> tuple[np.ndarray, tuple[float, float, float, float]]:
    """For each pixel, from its lowest point to its highest, or NaN; and the left, right, bottom and top in metres."""
    low, high = np.quantile(xyz[:, :2], [0.003, 0.997], axis=0)  # a few strays must not set the scale
    if len(xyz) > 1000:
        xyz = xyz[((xyz[:, :2] >= low) & (xyz[:, :2] <= high)).all(axis=1)]
    pixel_m = max((high - low).max(), SMALLEST_MAP_M) / PIXELS
    columns, rows = ((xyz[:, :2] - low) / pixel_m).astype(int).clip(0, PIXELS).T
    shape = rows.max() + 1, columns.max() + 1
    top, bottom = np.full(shape, -np.inf), np.full(shape, np.inf)
    np.maximum.at(top, (rows, columns), xyz[:, 2])
    np.minimum.at(bottom, (rows, columns), xyz[:, 2])
    extent = (low[0], low[0] + pixel_m * shape[1], low[1], low[1] + pixel_m * shape[0])
    return np.where(top >= bottom, top - bottom, np.nan), extent


class _Panel(NamedTuple):
    title: str
    values: np.ndarray
    colours: Any
    scale: Normalize
    ticks: Mapping[float, str] | None = None  # of its colour bar, where the usual ones will not do


def draw_scan(reader: Reader, number: int, path: Path, caption: str = "") -> None:
    """One scan's range image, its segments, the error of its prediction, and the bits of each pixel."""
    (seen,) = seen_scans(reader, [number])
    image = seen.range_image()
    if image is None:
        raise LpcmError(f"scan {number} has no range image: no spinning sensor was found in it")
    coder = Resources(reader.archive.resource).plugin(seen.frame.coder, "coder")
    panels = list(_panels(image, coder))
    figure = _figure((14, 1.75 * len(panels) + 0.4), caption)
    figure.suptitle(f"scan {number}, {seen.frame.kind}-frame")
    for axes, panel in zip(figure.subplots(len(panels), sharex=True), panels):
        values = np.where(image.grid.mask[0], panel.values, np.nan)
        drawn = axes.imshow(values, panel.colours, panel.scale, aspect="auto", interpolation="nearest")
        axes.set_title(panel.title, loc="left", fontsize=10)
        bar = figure.colorbar(drawn, aspect=8, pad=0.005)
        bar.minorticks_off()
        if panel.ticks is not None:
            shown = {tick: label for tick, label in panel.ticks.items() if 0 < panel.scale(tick) < 1}
            bar.set_ticks(list(shown), labels=list(shown.values()))
    figure.savefig(path, format="png")


def _panels(image: SeenRanges, coder: object) -> Iterator[_Panel]:
    ranges, context, grid = image
    assert grid.rays
    range_ticks = {tick: f"{tick:g}" for tick in (0.3, 1, 3, 10, 30, 100, 300)}
    yield _Panel("range, m", np.maximum(ranges * grid.step_m, 0.1), "viridis", LogNorm(), range_ticks)

    kinds = Segmenter().kinds(grid.rays.points(ranges))
    kind_ticks = {float(kind): kind.name.lower() for kind in Kind}
    yield _Panel("segments", kinds, ListedColormap(KIND_COLOURS), Normalize(-0.5, len(Kind) - 0.5), kind_ticks)

    cm_a_step = 100 * grid.step_m
    for guide in context.guides[:1]:
        errors_cm = np.where(guide == HOLE, np.nan, (guide - ranges) * cm_a_step)
        yield _Panel("guide less range, cm", errors_cm, "coolwarm", Normalize(-10, 10))
    errors_cm = (cell_predictions(ranges, context) - ranges) * cm_a_step
    yield _Panel("prediction less range, cm", errors_cm, "coolwarm", Normalize(-10, 10))

    bits = coder.cell_bits(ranges, context) if isinstance(coder, MetersCells) else cell_bits(ranges, context)
    yield _Panel(f"bits for each pixel, {bits[context.mask].mean():.2f} on average", bits, "magma", Normalize(0, 16))


def draw_benchmark(rows: Sequence[Row], path: Path, caption: str = "") -> None:
    """Rate against distortion, and size against speed at the finest bound."""
    figure = _figure((11, 4.4), caption)
    left, right = figure.subplots(1, 2)
    for index, name in enumerate(dict.fromkeys(row.codec for row in rows)):
        own = [row for row in rows if row.codec == name]
        colour = f"C{index}"
        if len(own) > 1:
            left.plot([row.max_error_mm for row in own], [row.bpp for row in own], "o-", color=colour, label=name)
        if own[0].bound_mm == rows[0].bound_mm:
            right.plot(own[0].encode_ms + own[0].decode_ms, own[0].bpp, "o", color=colour, label=name)
    left.set(title="Rate against distortion", xlabel="largest error, mm", ylabel="bits a point", ylim=0)
    right.set(title="Size against speed", xlabel="encode and decode, ms a scan", ylabel="bits a point", xscale="log")
    right.margins(0.15)
    right.set_ylim(0)
    right.legend()
    left.legend()
    for axes in (left, right):
        axes.grid(alpha=0.3)
    figure.savefig(path, format="png")
