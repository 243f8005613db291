"""Casts a spinning sensor's rays into a small street, along a path. All of its data is synthetic.

The street is a plane and boxes. Each scan is seeded by its number, so the same call always gives the same points.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from lpcm_core.kit.jit import kernel
from lpcm_core.kit.poses import pose_of, transformed
from lpcm_core.scans import Scan

BLOCK_M = 12.0  # of street, with its own buildings, car and pole
CAR_M, POLE_M = (4.2, 1.8, 1.5), (0.3, 0.3, 5)
KERB_M = 4  # from the middle of the street
FOOT_M = -9  # every box reaches this far below the ground, whatever its slope
REACH_M = 60.0
HEIGHT_M = 1.8
PERIOD_NS = 100_000_000
SECOND_ECHO_SHARE = 0.05  # of the rays, whose later echo is another surface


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
        blocks = range(int((x - REACH_M) // BLOCK_M), int((x + REACH_M) // BLOCK_M) + 1)
        corners = np.sort(np.array([box for block in blocks for box in self._block(block)]), axis=1)
        corners[:, :, 2] += self.slope * corners[:, :1, 0]
        return corners

    def _block(self, number: int) -> Iterator[list[list[float]]]:
        """On each side a building, and a car or a pole."""
        random = np.random.default_rng([self.seed, number % (1 << 32)])
        start = number * BLOCK_M
        for side in (-1, 1):
            front = side * random.uniform(9, 13)
            parked_at = start + random.uniform(0, 7)
            length, height = random.uniform(7, 11), random.uniform(4, 12)
            yield [[start, front, FOOT_M], [start + length, front + 8 * side, height]]
            length, width, height = CAR_M if random.random() < 0.6 else POLE_M
            yield [[parked_at, KERB_M * side, FOOT_M], [parked_at + length, (KERB_M + width) * side, height]]

    def pose(self, number: int, speed: float) -> np.ndarray:
        """The vehicle weaves along the street."""
        x = speed * number * PERIOD_NS / 1e9
        y = 1.5 * np.sin(x / 20)
        yaw = np.arctan(0.075 * np.cos(x / 20))
        return pose_of([0, 0, np.sin(yaw / 2), np.cos(yaw / 2)], [x, y, HEIGHT_M + self.slope * x])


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


def simulate_scan(sensor: SimulatedSensor, street: Street, pose: np.ndarray, number: int = 0) -> np.ndarray:
    """Structured points, in the frame whose pose in the street is `pose`."""
    random = np.random.default_rng([sensor.seed, number])
    mount = mount_of(sensor)
    rays = _rays(sensor, random)
    hits = cast_rays(street, pose @ mount, rays.reshape(-1, 3))
    ranges, returned = _measure(sensor, hits.ranges.reshape(rays.shape[:2]), random)

    xyz = ranges[..., None] * rays[:, :, None]
    if any(sensor.mount):
        xyz = transformed(xyz, mount)
    xyz[~returned] = np.nan if sensor.no_return == "nan" else 0

    points = np.empty(ranges.shape, _point_type(sensor))
    points["x"], points["y"], points["z"] = np.moveaxis(xyz, -1, 0)
    shades = _shades(hits, ranges[..., 0].ravel(), random)
    points["intensity"] = returned * shades.reshape(*ranges.shape[:2], 1) / 100
    if sensor.ring != "absent":
        points["ring"] = np.arange(sensor.lasers)[:, None] // (1 if sensor.ring == "true" else 3)

    points = _in_point_order(sensor, points)
    return points[_in_point_order(sensor, returned)] if sensor.no_return == "dropped" else points


def mount_of(sensor: SimulatedSensor) -> np.ndarray:
    rotation, translation = sensor.mount[:3], sensor.mount[3:]
    angle = np.linalg.norm(rotation)
    half_sine_over_angle = np.sinc(angle / 2 / np.pi) / 2
    return pose_of([*np.multiply(rotation, half_sine_over_angle), np.cos(angle / 2)], translation)


def _rays(sensor: SimulatedSensor, random: np.random.Generator) -> np.ndarray:
    """(firings, lasers, 3) unit vectors."""
    of_sensor = np.random.default_rng(sensor.seed)  # the same for every scan
    steps = 16 if sensor.uneven else 1  # between firings
    count = int(sensor.firings * sensor.sweep)
    firings = np.arange(count) * steps + random.integers(0, steps // 4 + 1, count)
    phases = of_sensor.integers(-8 * steps, 8 * steps + 1, sensor.lasers) * sensor.staggered
    azimuths = (sensor.spin * firings[:, None] + phases) * (2 * np.pi / (sensor.firings * steps))

    spacing_deg = np.ptp(sensor.elevations_deg) / sensor.lasers
    jitter_deg = of_sensor.uniform(-0.2, 0.2, sensor.lasers) * spacing_deg
    elevations = np.radians(np.linspace(*sensor.elevations_deg, sensor.lasers) + jitter_deg)
    level, up = np.cos(elevations), np.broadcast_to(np.sin(elevations), azimuths.shape)
    return np.stack([level * np.cos(azimuths), level * np.sin(azimuths), up], axis=-1)


class Hits(NamedTuple):
    """Where flat rays end, in the street's frame."""

    origin: np.ndarray
    rays: np.ndarray
    ranges: np.ndarray  # infinite for the sky
    is_box: np.ndarray


def cast_rays(street: Street, pose: np.ndarray, rays: np.ndarray) -> Hits:
    origin = pose[:3, 3].copy()
    rays = rays @ pose[:3, :3].T
    with np.errstate(divide="ignore"):
        ranges = (street.slope * origin[0] - origin[2]) / (rays[:, 2] - street.slope * rays[:, 0])  # to the ground
    ranges[~(ranges > 0)] = np.inf
    is_box = np.zeros(len(ranges), bool)
    _cast_at_boxes(origin, rays, street.boxes(origin[0]), ranges, is_box)
    return Hits(origin, rays, ranges, is_box)


@kernel
def _cast_at_boxes(
    origin: np.ndarray, rays: np.ndarray, boxes: np.ndarray, ranges: np.ndarray, is_box: np.ndarray
) -> None:
    """Shorten each of the (N, 3) rays to its nearest box. A ray is in a box while it is in all three slabs."""
    for i in range(len(rays)):
        for box in range(len(boxes)):
            enters, leaves = 0.0, ranges[i]
            for axis in range(3):
                first = (boxes[box, 0, axis] - origin[axis]) / rays[i, axis]
                second = (boxes[box, 1, axis] - origin[axis]) / rays[i, axis]
                enters = max(enters, min(first, second))
                leaves = min(leaves, max(first, second))
            if 0 < enters < leaves:
                ranges[i] = enters
                is_box[i] = True


def _measure(sensor: SimulatedSensor, true: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """From (firings, lasers) true ranges to (firings, lasers, echoes) measured ones, and which of them returned."""
    shape = (*true.shape, sensor.echoes)
    noisy = (true + random.normal(0, sensor.noise_m, true.shape))[..., None]
    behind = np.arange(sensor.echoes) * random.uniform(0.5, 3, shape) * (random.random(shape) < SECOND_ECHO_SHARE)
    ranges = noisy + behind
    returned = (ranges < REACH_M) & (random.random(noisy.shape) >= sensor.dropouts)
    return np.rint(np.where(returned, ranges, 0) / sensor.range_step_m) * sensor.range_step_m, returned


def _shades(hits: Hits, ranges: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Hundredths: the ground is dark, and a box has a shade for its distance from the middle of the street."""
    across = np.abs(hits.origin[1] + ranges * hits.rays[:, 1])
    of_boxes = 10 + np.rint(across * 2) % 40
    return 20 + hits.is_box * of_boxes + random.integers(-3, 4, len(ranges))


def _point_type(sensor: SimulatedSensor) -> np.dtype:
    fields = [(name, "<f4") for name in ("x", "y", "z", "intensity")]
    return np.dtype(fields if sensor.ring == "absent" else [*fields, ("ring", "<u2")])


def _in_point_order(sensor: SimulatedSensor, cells: np.ndarray) -> np.ndarray:
    """(firings, lasers, echoes) values, flat, as the driver lists them."""
    lasers = np.arange(sensor.lasers)
    if sensor.order == "interleaved":
        lasers = np.concatenate([lasers[::2], lasers[1::2]])
    cells = cells[:, lasers]
    return (cells.swapaxes(0, 1) if sensor.order == "laser" else cells).ravel()
