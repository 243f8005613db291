"""Heights on a grid: the terrain (DTM), the surface (DSM), and the one above the other (CHM)."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from lpcm_core.errors import LpcmError

NO_DATA = -9999.0
MOST_CELLS = 1 << 28
BLOCK = 1 << 20  # points gathered at once
GROUND_SHARE = 0.3  # of a cell's points: fewer are likely the foot of a wall, taken for ground
FILLED_M = 3.0  # terrain is interpolated under a thing that lies this near to ground that was seen
ROUGH_M, WINDOW_M = 0.15, 1.5  # ground that stands so far above the ground around it is the foot or the top of a thing
RIDGE = 0.05  # squared cells: it levels a plane through cells that lie in one line
EPSG_CODE = re.compile(r'(?:AUTHORITY|ID)\["EPSG", ?"?(\d+)"?\]\]\s*$')


@dataclass(frozen=True, eq=False)
class Rasters:
    """North is up, and NaN is a cell with no data."""

    west: float
    north: float
    cell: float
    surface: np.ndarray
    terrain: np.ndarray

    @property
    def canopy(self) -> np.ndarray:
        return np.maximum(self.surface - self.terrain, 0)


def _smoothed(heights: np.ndarray, sigma: float) -> np.ndarray:
    """The local plane through the cells that are not NaN, at each cell. It is exact on a slope, even at an edge."""
    from scipy.ndimage import gaussian_filter

    is_known = np.isfinite(heights)
    level = heights[is_known].mean() if is_known.any() else 0.0  # taken off, so that the sums keep their digits
    z = np.where(is_known, heights - level, 0)
    u, v = np.indices(heights.shape, dtype=float)
    weight = gaussian_filter(is_known * 1.0, sigma, mode="constant")
    weight[weight <= 1e-4] = np.nan  # too far from any known cell

    def mean(values: np.ndarray) -> np.ndarray:
        return gaussian_filter(values * is_known, sigma, mode="constant") / weight

    mean_u, mean_v, mean_z = mean(u), mean(v), mean(z)
    uu = mean(u**2) - mean_u * mean_u + RIDGE
    vv = mean(v**2) - mean_v * mean_v + RIDGE
    uv = mean(u * v) - mean_u * mean_v
    uz = mean(u * z) - mean_u * mean_z
    vz = mean(v * z) - mean_v * mean_z
    determinant = uu * vv - uv * uv
    slope_u = (uz * vv - vz * uv) / determinant
    slope_v = (vz * uu - uz * uv) / determinant
    return level + mean_z + slope_u * (u - mean_u) + slope_v * (v - mean_v)


def _terrain(ground: np.ndarray, surface: np.ndarray, cell: float) -> np.ndarray:
    """Drop the ground that stands above its surroundings, ever more strictly, and fill in under what hides it."""
    sigma = max(WINDOW_M / cell, 1.5)
    for rough_m in (4 * ROUGH_M, 2 * ROUGH_M, ROUGH_M, ROUGH_M / 2):
        ground = np.where(ground - _smoothed(ground, sigma) > rough_m, np.nan, ground)
    is_hidden = np.isnan(ground) & np.isfinite(surface)
    return np.where(is_hidden, _smoothed(ground, max(FILLED_M / 3 / cell, 1)), ground)


def rasterise(points: np.ndarray, is_ground: np.ndarray, cell: float) -> Rasters:
    """From structured points in the world. The terrain is the mean of a cell's ground points."""
    west, east = np.floor(np.array([points["x"].min(), points["x"].max()], np.float64) / cell)  # in cells
    south, north = np.floor(np.array([points["y"].min(), points["y"].max()], np.float64) / cell)
    if (east - west + 1) * (north - south + 1) > MOST_CELLS:
        raise LpcmError(f"a raster may have at most {MOST_CELLS:,} cells: give a larger --cell, or a --bbox")
    rows, columns = int(north - south + 1), int(east - west + 1)

    top = np.full(rows * columns, -np.inf)
    counts, ground_counts, ground_sums = np.zeros((3, rows * columns))
    for start in range(0, len(points), BLOCK):
        x, y, z = (points[axis][start : start + BLOCK].astype(np.float64) for axis in "xyz")
        cells = ((north - np.floor(y / cell)) * columns + np.floor(x / cell) - west).astype(np.int64)
        ground = is_ground[start : start + BLOCK]
        np.maximum.at(top, cells, z)
        np.add.at(counts, cells, 1.0)
        np.add.at(ground_counts, cells[ground], 1.0)
        np.add.at(ground_sums, cells[ground], z[ground])

    surface = np.where(counts > 0, top, np.nan).reshape(rows, columns)
    is_mostly_ground = (ground_counts > 0) & (ground_counts >= GROUND_SHARE * counts)
    ground_heights = ground_sums / np.where(is_mostly_ground, ground_counts, np.nan)
    terrain = _terrain(ground_heights.reshape(rows, columns), surface, cell)
    return Rasters(west * cell, (north + 1) * cell, cell, surface, terrain)


def write_geotiff(path: Path, rasters: Rasters, heights: np.ndarray, crs: str) -> None:
    import tifffile

    directory = _geo_keys(crs)
    tags: list[Any] = [
        (33550, "d", 3, (rasters.cell, rasters.cell, 0.0)),  # ModelPixelScale
        (33922, "d", 6, (0.0, 0.0, 0.0, rasters.west, rasters.north, 0.0)),  # ModelTiepoint
        (34735, "H", len(directory), directory),  # GeoKeyDirectory
        (42113, "s", 0, f"{NO_DATA:g}"),  # GDAL_NODATA
    ]
    tifffile.imwrite(path, np.nan_to_num(heights, nan=NO_DATA).astype(np.float32), compression="zlib", extratags=tags)


def _geo_keys(crs: str) -> list[int]:
    """A GeoKeyDirectory, with the EPSG code that ends a projected system's WKT if there is one."""
    code = EPSG_CODE.search(crs) if crs.startswith("PROJ") else None
    keys = {
        1024: 1 if code else 32767,  # GTModelType: projected, or the user's own
        1025: 1,  # GTRasterType: a pixel is an area
        3076: 9001,  # ProjLinearUnits: metres
    }
    if code:
        keys[3072] = int(code[1])  # ProjectedCRS
    directory = [1, 1, 0, len(keys)]  # its version
    for key, value in sorted(keys.items()):
        directory += [key, 0, 1, value]
    return directory
