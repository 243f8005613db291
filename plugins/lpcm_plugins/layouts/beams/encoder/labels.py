"""Guesses at each point's laser that do not need the cones: from a field, from the index, or from the azimuth.

The fit starts from one, since it has no cones yet. So does the encoder for a scan that is motion compensated, since its
points lie off the cones until the motion is known. A guess gives an int32 group to every
`stride`-th point of a cloud, and `returns` says which of those can lie on a ray.
"""

from dataclasses import dataclass

import numpy as np

from lpcm_core.contracts import Cloud
from lpcm_core.kit.jit import f32, inline, kernel

from ..motion import azimuth_turns
from .locating import FARTHEST_M

BACKWARDS = 0.06  # turns: parallax and motion may set a point back by this much within one laser's run
MOST_GROUPS = 1 << 16


def returns_of(xyz: np.ndarray) -> np.ndarray:
    """Which of the (3, N) points can lie on a ray: they are finite, and off the axis."""
    returns = np.empty(xyz.shape[1], bool)
    _find_returns(np.ascontiguousarray(xyz), returns)
    return returns


@inline
def is_return(x: float, y: float, z: float) -> bool:
    size = abs(x) + abs(y)
    return (size > 0) & (size + abs(z) < FARTHEST_M)


@kernel
def _find_returns(xyz: np.ndarray, returns: np.ndarray) -> None:
    """Fill the (N,) `returns`."""
    x, y, z = xyz[0], xyz[1], xyz[2]
    for i in range(len(returns)):
        returns[i] = is_return(x[i], y[i], z[i])


def among(xyz: np.ndarray, is_chosen: np.ndarray) -> np.ndarray:
    """Some of the (3, N) points. If they are all chosen, they are not copied."""
    return xyz if is_chosen.all() else np.compress(is_chosen, xyz, axis=1)


def swept_turns(xyz: np.ndarray, spin: int, backwards: float) -> np.ndarray:
    """The turns since the first point, counted along the order of the points. None steps back more than `backwards`."""
    turns = azimuth_turns(xyz, np.float32).astype(np.float64)
    _unwrap(turns, spin, backwards)
    return turns


@kernel
def _unwrap(turns: np.ndarray, spin: int, backwards: float) -> None:
    """Replace (N,) azimuths, in turns, by the turns swept."""
    first = last = turns[0] if len(turns) else 0.0
    whole_turns = 0.0
    for i in range(len(turns)):
        whole_turns -= np.floor(spin * (turns[i] - last) + backwards)
        last = turns[i]
        turns[i] = spin * (last - first) + whole_turns


@dataclass(frozen=True)
class ByField:
    """A field, such as a ring number, names each point's laser."""

    name: str

    def __call__(self, cloud: Cloud, returns: np.ndarray, stride: int = 1) -> np.ndarray:
        values = cloud.hints[self.name][::stride] if self.name in cloud.hints else np.full(len(returns), -1)
        with np.errstate(invalid="ignore"):
            return np.where((values >= 0) & (values < f32(MOST_GROUPS)), values, 0).astype(np.int32)


@dataclass(frozen=True)
class ByIndex:
    """Every ray has a point, and they come firing by firing or else laser by laser."""

    lasers: int
    by_firing: bool

    def __call__(self, cloud: Cloud, returns: np.ndarray, stride: int = 1) -> np.ndarray:
        indices = np.arange(0, len(cloud), stride, dtype=np.int32)
        return indices % self.lasers if self.by_firing else indices // max(len(cloud) // self.lasers, 1)


@dataclass(frozen=True)
class ByRuns:
    """The points come laser by laser, and each laser starts at one azimuth. So each whole turn is the next laser."""

    spin: int
    seam: float  # that azimuth, in turns

    def __call__(self, cloud: Cloud, returns: np.ndarray, stride: int = 1) -> np.ndarray:
        xyz = among(cloud.xyz[:, ::stride], returns)
        groups = np.zeros(len(returns), np.int32)
        if xyz.size:
            first = azimuth_turns(xyz[:, :1].copy())[0]
            past_seam = (self.spin * (first - self.seam) + BACKWARDS) % 1 - BACKWARDS
            groups[returns] = np.clip(past_seam + swept_turns(xyz, self.spin, BACKWARDS), 0, MOST_GROUPS)
        return groups


type Guess = ByField | ByIndex | ByRuns


@dataclass(frozen=True, eq=False)
class Labeller:
    """Gives each point its row, or -1."""

    guess: Guess
    rows: np.ndarray  # the row of each of the guess's groups, or -1; the last entry stands for all later groups

    def __call__(self, cloud: Cloud, returns: np.ndarray, stride: int = 1) -> np.ndarray:
        return np.where(returns, self.rows.take(self.guess(cloud, returns, stride), mode="clip"), np.int32(-1))
