"""Casts a spinning sensor's rays into a small street, along a path. All of its data is synthetic."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from lpcm_core.kit.jit import kernel
from lpcm_core.kit.poses import moved, pose_of
from lpcm_core.scans import Scan

BLOCK_M = 12.0  # of street, with its own buildings, car and pole
REACH_M = 60.0
HEIGHT_M = 1.8
PERIOD_NS = 100_000_000


@dataclass(frozen=True)
class SimulatedSensor:
    lasers: int = 32
    firings: int = 1024  # in a whole turn
    elevations_deg: tuple[float, float] = (10.0, -25.0)
    range_step_m: float = 0.002
    noise_m: float = 0.01
    dropouts: float = 0.02
    spin: int = -1
    sweep: float = 1.0  # of a turn
    uneven: bool = False  # firings lie on a finer lattice, at uneven steps
    staggered: bool = False  # each laser has its own azimuth
    echoes: int = 1
    order: Literal["firing", "interleaved", "laser"] = "firing"
    no_return: Literal["dropped", "zero", "nan"] = "dropped"
    ring: Literal["absent", "true", "lying"] = "absent"
    mount: tuple[float, ...] = (0, 0, 0, 0, 0, 0)  # a rotation vector and a translation, in the cloud's frame
    seed: int = 0


@dataclass(frozen=True)
class Street:
    slope: float = 0.0  # of the ground, along x
    seed: int = 0

    def boxes(self, x: float) -> np.ndarray:
        """(boxes, 2, 3): the corners of the things within reach of a place."""
        boxes = []
        for block in range(int((x - REACH_M) // BLOCK_M), int((x + REACH_M) // BLOCK_M) + 1):
            random, start = np.random.default_rng([self.seed, block % (1 << 32)]), block * BLOCK_M
            for side in (-1, 1):
                front, along = side * random.uniform(9, 13), start + random.uniform(0, 7)
                boxes.append(
                    [[start, front, -9], [start + random.uniform(7, 11), front + 8 * side, random.uniform(4, 12)]]
                )
                size = (4.2, 1.8, 1.5) if random.random() < 0.6 else (0.3, 0.3, 5)
                boxes.append([[along, 4 * side, -9], [along + size[0], (4 + size[1]) * side, size[2]]])
        corners = np.sort(np.array(boxes), axis=1)
        corners[:, :, 2] += self.slope * corners[:, :1, 0]
        return corners

    def pose(self, number: int, speed: float) -> np.ndarray:
        x = speed * number * PERIOD_NS / 1e9
        yaw = np.arctan(0.075 * np.cos(x / 20))
        return pose_of([0, 0, np.sin(yaw / 2), np.cos(yaw / 2)], [x, 1.5 * np.sin(x / 20), HEIGHT_M + self.slope * x])


@kernel
def _cast(origin: np.ndarray, rays: np.ndarray, boxes: np.ndarray, ranges: np.ndarray, hit: np.ndarray) -> None:
    """Shorten each range to the nearest box along its ray, and note that box."""
    for i in range(len(rays)):
        for box in range(len(boxes)):
            near, far = 0.0, ranges[i]
            for axis in range(3):
                first = (boxes[box, 0, axis] - origin[axis]) / rays[i, axis]
                second = (boxes[box, 1, axis] - origin[axis]) / rays[i, axis]
                near, far = max(near, min(first, second)), min(far, max(first, second))
            if 0 < near < far:
                ranges[i], hit[i] = near, box + 1


def _rays(sensor: SimulatedSensor, random: np.random.Generator) -> np.ndarray:
    """(firings, lasers, 3) unit vectors."""
    steps = 16 if sensor.uneven else 1  # between firings
    count, fixed = int(sensor.firings * sensor.sweep), np.random.default_rng(sensor.seed)
    firings = np.arange(count) * steps + random.integers(0, steps // 4 + 1, count)
    shifts = fixed.integers(-8 * steps, 8 * steps + 1, sensor.lasers) * sensor.staggered
    azimuths = (sensor.spin * firings[:, None] + shifts) * (2 * np.pi / (sensor.firings * steps))
    spacing = np.ptp(sensor.elevations_deg) / sensor.lasers
    elevations = np.radians(
        np.linspace(*sensor.elevations_deg, sensor.lasers) + fixed.uniform(-0.2, 0.2, sensor.lasers) * spacing
    )
    flat = np.cos(elevations)
    return np.stack([flat * np.cos(azimuths), flat * np.sin(azimuths), np.sin(elevations) + 0 * azimuths], axis=-1)


def mount_of(sensor: SimulatedSensor) -> np.ndarray:
    angle = np.linalg.norm(sensor.mount[:3])
    return pose_of(
        [*np.multiply(sensor.mount[:3], np.sinc(angle / 2 / np.pi) / 2), np.cos(angle / 2)], sensor.mount[3:]
    )


def simulate_scan(sensor: SimulatedSensor, street: Street, pose: np.ndarray, number: int = 0) -> np.ndarray:
    """Structured points, in the frame whose pose in the street is `pose`."""
    random, mount = np.random.default_rng([sensor.seed, number]), mount_of(sensor)
    rays = _rays(sensor, random)
    origin, in_world = (pose @ mount)[:3, 3].copy(), rays.reshape(-1, 3) @ (pose @ mount)[:3, :3].T
    with np.errstate(divide="ignore"):
        ranges = (street.slope * origin[0] - origin[2]) / (in_world[:, 2] - street.slope * in_world[:, 0])
    ranges[~(ranges > 0)] = np.inf
    _cast(origin, in_world, street.boxes(origin[0]), ranges, hit := np.zeros(len(ranges), np.int64))
    shape = (*rays.shape[:2], sensor.echoes)
    ranges = (ranges + random.normal(0, sensor.noise_m, len(ranges))).reshape(*shape[:2], 1)
    ranges = ranges + np.arange(sensor.echoes) * random.uniform(0.5, 3, shape) * (random.random(shape) < 0.05)
    returned = (ranges < REACH_M) & (random.random((*shape[:2], 1)) >= sensor.dropouts)
    ranges = np.rint(np.where(returned, ranges, 0) / sensor.range_step_m) * sensor.range_step_m
    xyz = ranges[..., None] * rays[:, :, None]
    xyz = moved(xyz, mount) if any(sensor.mount) else xyz
    xyz[~returned] = np.nan if sensor.no_return == "nan" else 0
    fields = [(name, "<f4") for name in ("x", "y", "z", "intensity")] + [("ring", "<u2")] * (sensor.ring != "absent")
    points = np.empty(shape, fields)
    points["x"], points["y"], points["z"] = np.moveaxis(xyz, -1, 0)
    shades = 20 + hit.astype(bool) * (
        10 + np.rint(np.abs(origin[1] + ranges[..., 0].ravel() * in_world[:, 1]) * 2) % 40
    )
    points["intensity"] = returned * (shades + random.integers(-3, 4, len(hit))).reshape(*shape[:2], 1) / 100
    if sensor.ring != "absent":
        points["ring"] = np.arange(sensor.lasers)[:, None] // (1 if sensor.ring == "true" else 3)
    lasers = np.arange(sensor.lasers)
    lasers = np.concatenate([lasers[::2], lasers[1::2]]) if sensor.order == "interleaved" else lasers
    points, returned = (
        cells[:, lasers].swapaxes(0, int(sensor.order == "laser")).ravel() for cells in (points, returned)
    )
    return points[returned] if sensor.no_return == "dropped" else points


def simulate_drive(
    count: int,
    sensor: SimulatedSensor = SimulatedSensor(),
    street: Street = Street(),
    speed: float = 8.0,
) -> Iterator[Scan]:
    """Scans at 10 Hz with their poses. `speed` is in metres a second."""
    for number in range(count):
        pose = street.pose(number, speed)
        yield Scan(simulate_scan(sensor, street, pose, number), f"{number:06}.bin", number * PERIOD_NS, pose)
