"""A sensor whose rays are the same in every scan: a 2D scanner, or solid state. All of its data is synthetic."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from lpcm_core.scans import Scan

from .simulator import PERIOD_NS, REACH_M, Street, cast_rays


@dataclass(frozen=True)
class FixedRays:
    rows: int = 48
    columns: int = 200
    field_deg: tuple[float, float] = (120.0, 40.0)  # wide and high
    vector_bits: int | None = None  # its vectors are integers of so many bits; otherwise they are float32
    range_step_m: float = 0.001
    noise_m: float = 0.01
    dropouts: float = 0.03
    no_return: Literal["dropped", "zero", "nan"] = "dropped"
    seed: int = 0


def _vectors(sensor: FixedRays) -> np.ndarray:
    """(rays, 3), column by column. A lens bends the rows, so they lie on no cones."""
    across, up = np.meshgrid(
        np.linspace(-0.5, 0.5, sensor.columns), np.arange(sensor.rows) / sensor.rows, indexing="ij"
    )
    azimuths = np.radians(sensor.field_deg[0]) * across * (1 + 0.1 * up**2)
    elevations = np.radians(sensor.field_deg[1]) * -up * (1 - 0.7 * across**2)
    vectors = (
        np.stack([np.cos(azimuths), np.sin(azimuths), np.tan(elevations)], axis=-1) * np.cos(elevations)[..., None]
    )
    if sensor.vector_bits:
        vectors = np.rint(vectors * 2**sensor.vector_bits) / 2**sensor.vector_bits
    return vectors.reshape(-1, 3).astype(np.float32) + np.float32(0)  # the sum turns -0 into 0


def simulate_fixed_rays(count: int, sensor: FixedRays = FixedRays(), street: Street | None = None) -> Iterator[Scan]:
    """Scans at 10 Hz, of x, y and z."""
    street, vectors = street or Street(), _vectors(sensor)
    for number in range(count):
        random, pose = np.random.default_rng([sensor.seed, number]), street.pose(number, 1.0)
        true_m = cast_rays(street, pose, vectors.astype(float)).ranges
        returned = (true_m < REACH_M) & (random.random(len(vectors)) >= sensor.dropouts)
        steps = np.rint(random.normal(np.where(returned, true_m, 0), sensor.noise_m) / sensor.range_step_m)
        xyz = vectors * (steps.astype(np.float32) * np.float32(sensor.range_step_m))[:, None]
        xyz[~returned] = np.nan if sensor.no_return == "nan" else 0
        points = xyz[returned] if sensor.no_return == "dropped" else xyz
        yield Scan(points, f"{number:06}.npy", number * PERIOD_NS, pose)
