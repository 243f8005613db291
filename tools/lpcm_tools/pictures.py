"""PNG pictures of a map, of one scan's insides, and of a benchmark."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import ListedColormap, LogNorm, Normalize
from matplotlib.figure import Figure

from lpcm_core.contracts import HOLE, Role
from lpcm_core.errors import LpcmError
from lpcm_core.reader import Reader
from lpcm_core.registry import PluginRecord
from lpcm_plugins.coders.image.costs import cell_bits, cell_predictions
from lpcm_plugins.networks.segmenter import Kind, Segmenter

from .images import seen_scans
from .maps import Selection, Thinning, world_scans
from .maps.thinning import Thinner
from .progress import Progress, silent

if TYPE_CHECKING:
    from .bench.measuring import Row

PIXELS = 1400  # along the longer side of a map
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
    boxes, thinner, clouds, path_xy = reader.archive.index.gops["box"][reader.gops], None, [], []
    for scan in world_scans(reader, selection, progress):
        if len(scan.xyz):
            travelled = np.ptp(np.nan_to_num(boxes, posinf=0, neginf=0).mean(axis=1), axis=0).max()
            reach = np.ptp(np.quantile(scan.xyz[:, :2], [0.02, 0.98], axis=0), axis=0).max()
            thinner = thinner or Thinner(Thinning(voxel=max(reach + travelled * (not selection.bbox), 1e-3) / PIXELS))
            clouds.append(scan.xyz[thinner.keeps(scan.xyz)])
        path_xy += [scan.pose[:2, 3]] * (scan.scan.pose is not None or selection.poses is not None)
    if not clouds:
        raise LpcmError("no point lies within what was asked for")
    xyz = np.concatenate(clouds)
    low, high = np.quantile(xyz[:, :2], [0.003, 0.997], axis=0)
    cell = max((high - low).max(), 1e-3) / PIXELS
    xyz = xyz[((xyz[:, :2] >= low) & (xyz[:, :2] <= high)).all(axis=1)] if len(xyz) > 1000 else xyz
    (x, y), z = ((xyz[:, :2] - low) / cell).astype(int).clip(0, PIXELS).T, xyz[:, 2]
    top, bottom = (np.full((y.max() + 1, x.max() + 1), start) for start in (-np.inf, np.inf))
    np.maximum.at(top, (y, x), z)
    np.minimum.at(bottom, (y, x), z)
    figure = _figure((12, np.clip(11 * top.shape[0] / top.shape[1], 3, 12) + 0.8), caption)
    axes = figure.add_subplot(xlabel="x, m", ylabel="y, m")
    colours = ListedColormap(colormaps["bone_r"](np.linspace(0.14, 1, 64)))
    extent = (low[0], low[0] + cell * top.shape[1], low[1], low[1] + cell * top.shape[0])
    image = axes.imshow(
        np.where(top >= bottom, top - bottom, np.nan), colours, vmin=0, vmax=2, origin="lower", extent=extent
    )
    figure.colorbar(image, label="height of what stands here, m", shrink=0.6, extend="max")
    if path_xy:
        axes.plot(
            *np.transpose(path_xy),
            color="#d62728",
            marker="o",
            markevery=[0],
            label="trajectory",
            scalex=False,
            scaley=False,
        )
        axes.legend(loc="upper right")
    figure.savefig(path, format="png")


def draw_scan(reader: Reader, number: int, path: Path, caption: str = "") -> None:
    """One scan's range image, its segments, the error of its prediction, and the bits of each pixel."""
    seen = next(seen_scans(reader, [number]))
    plane, context = next(
        ((p, c) for p, c in seen.planes if c.role == Role.RANGE and c.grid and c.grid.rays), (None, None)
    )
    if plane is None or not context or not context.grid or not context.grid.rays:
        raise LpcmError(f"scan {number} has no range image: no spinning sensor was found in it")
    stored, step = reader.archive.resource(seen.frame.coder), context.grid.step_m
    assert isinstance(stored, PluginRecord)
    coder = stored.restore()
    bits = coder.cell_bits(plane, context) if hasattr(coder, "cell_bits") else cell_bits(plane, context)
    errors, kinds = Normalize(-10, 10), Normalize(-0.5, len(Kind) - 0.5)
    panels: list[tuple[str, np.ndarray, Any, Normalize]] = [
        ("range, m", np.maximum(plane * step, 0.1), "viridis", LogNorm()),
        ("segments", Segmenter().kinds(context.grid.rays.points(plane)), ListedColormap(KIND_COLOURS), kinds),
        *(
            ("guide less range, cm", np.where(g == HOLE, np.nan, (g - plane) * step * 100), "coolwarm", errors)
            for g in context.guides[:1]
        ),
        ("prediction less range, cm", (cell_predictions(plane, context) - plane) * step * 100, "coolwarm", errors),
        (f"bits for each pixel, {bits[context.mask].mean():.2f} on average", bits, "magma", Normalize(0, 16)),
    ]
    figure = _figure((14, 1.75 * len(panels) + 0.4), caption)
    figure.suptitle(f"scan {number}, {seen.frame.kind}-frame")
    for axes, (title, values, colours, scale) in zip(figure.subplots(len(panels), sharex=True), panels):
        image = axes.imshow(
            np.where(context.grid.mask[0], values, np.nan), colours, scale, aspect="auto", interpolation="nearest"
        )
        axes.set_title(title, loc="left", fontsize=10)
        bar = figure.colorbar(image, aspect=8, pad=0.005)
        bar.minorticks_off()
        if isinstance(scale, LogNorm):
            ticks = [tick for tick in (0.3, 1, 3, 10, 30, 100, 300) if 0 < scale(tick) < 1]
            bar.set_ticks(ticks, labels=[f"{tick:g}" for tick in ticks])
        if scale is kinds:
            bar.set_ticks(list(Kind), labels=[kind.name.lower() for kind in Kind])
    figure.savefig(path, format="png")


def draw_benchmark(rows: Sequence[Row], path: Path, caption: str = "") -> None:
    """Rate against distortion, and size against speed at the finest bound."""
    figure = _figure((11, 4.4), caption)
    left, right = figure.subplots(1, 2)
    for index, name in enumerate(dict.fromkeys(row.codec for row in rows)):
        own, colour = [row for row in rows if row.codec == name], f"C{index}"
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
