"""Guesses at each point's laser that do not need the cones: from a field, from the index, or from the azimuth."""

from dataclasses import dataclass

import numpy as np

from lpcm_core.contracts import Cloud
from lpcm_core.kit.jit import kernel

from ..motion import azimuth_turns

BACKWARDS = 0.06  # turns: parallax and motion may set a point back by this much within one laser's run


@kernel
def _returns(xyz: np.ndarray, out: np.ndarray) -> None:
    x, y, z = xyz[0], xyz[1], xyz[2]
    for i in range(len(out)):
        size = abs(x[i]) + abs(y[i])
        out[i] = (size > 0) & (size + abs(z[i]) < 1e6)


def returns_of(xyz: np.ndarray) -> np.ndarray:
    """Which points can lie on a ray."""
    _returns(np.ascontiguousarray(xyz), out := np.empty(xyz.shape[1], bool))
    return out


@kernel
def _sweep(turns: np.ndarray, spin: int, backwards: float) -> None:
    first = last = turns[0] if len(turns) else 0.0
    whole = 0.0
    for i in range(len(turns)):
        whole, last = whole - np.floor(spin * (turns[i] - last) + backwards), turns[i]
        turns[i] = spin * (last - first) + whole


def swept_turns(xyz: np.ndarray, spin: int, backwards: float) -> np.ndarray:
    """The turns since the first point, counted along the order of the points."""
    _sweep(turns := azimuth_turns(xyz), spin, backwards)
    return turns


@dataclass(frozen=True)
class ByField:
    name: str

    def __call__(self, cloud: Cloud, returns: np.ndarray) -> np.ndarray:
        values = cloud.hints.get(self.name, np.full(len(cloud), -1))
        with np.errstate(invalid="ignore"):
            return np.where((values >= 0) & (values < np.float32(1 << 16)), values, 0).astype(np.int32)


@dataclass(frozen=True)
class ByIndex:
    lasers: int
    by_firing: bool

    def __call__(self, cloud: Cloud, returns: np.ndarray) -> np.ndarray:
        indices = np.arange(len(cloud), dtype=np.int32)
        return indices % self.lasers if self.by_firing else indices // max(len(cloud) // self.lasers, 1)


@dataclass(frozen=True)
class ByRuns:
    """The points come laser by laser, and each laser starts at one azimuth."""

    spin: int
    seam: float  # turns

    def __call__(self, cloud: Cloud, returns: np.ndarray) -> np.ndarray:
        xyz = np.compress(returns, cloud.xyz, axis=1)
        start = (self.spin * (azimuth_turns(xyz[:, :1].copy())[0] - self.seam) + BACKWARDS) % 1 - BACKWARDS
        runs = np.zeros(len(cloud), np.int32)
        runs[returns] = np.clip(start + swept_turns(xyz, self.spin, BACKWARDS), 0, 1 << 16)
        return runs


type Guess = ByField | ByIndex | ByRuns


@dataclass(frozen=True, eq=False)
class Labeller:
    guess: Guess
    rows: np.ndarray  # the row of each of the guess's groups, or -1; the last entry stands for all later groups

    def __call__(self, cloud: Cloud, returns: np.ndarray) -> np.ndarray:
        return np.where(returns, self.rows.take(self.guess(cloud, returns), mode="clip"), np.int32(-1))
