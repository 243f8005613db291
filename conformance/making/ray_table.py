"""The streams for spec/ray-table.md. The sensors are synthetic."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from lpcm_core.contracts import Cloud, Role
from lpcm_core.kit.lattice import Lattice
from lpcm_core.kit.schema import flatten
from lpcm_core.kit.wire import Packer
from lpcm_core.pipeline.sensor import Sensor, Stage
from lpcm_core.registry import choose
from lpcm_plugins.layouts.ray_table.learning import learn_table
from lpcm_plugins.layouts.ray_table.table import RayTable
from lpcm_tools.fixed_ray_simulator import FixedRays, simulate_fixed_rays

from .editing import Draft, Stream, written

PAGE = "ray-table"
PLANAR = FixedRays(rows=1, columns=200, no_return="zero")
SOLID_STATE = FixedRays(rows=24, columns=180, vector_bits=15, range_step_m=0.005)


def _scans(sensor: FixedRays, count: int = 4) -> list[np.ndarray]:
    return [scan.points for scan in simulate_fixed_rays(count, sensor)]


def ordinary_ray_table() -> Iterator[Stream]:
    yield Stream("ray-table-planar", written(_scans(PLANAR)), "ray-table, float32 vectors, no-return fill", PAGE)
    yield Stream("ray-table-solid-state", written(_scans(SOLID_STATE, 3)), "ray-table, missing rays", PAGE)


def uncommon_ray_table() -> Iterator[Stream]:
    bounded = written(_scans(replace(PLANAR, no_return="nan"), 8), max_error=0.005)
    yield Stream("ray-table-bounded", bounded, "ray-table, a lattice with an offset, NaN", PAGE)
    yield Stream("ray-table-rounded", _rounded(), "ray-table, rounded vectors, runs, missing rays with a fill", PAGE)


def _rounded() -> bytes:
    """The vectors have more bits than float32, and some points lie off their rays."""
    scans = _scans(PLANAR)
    first, second = (Cloud(points.T.astype(float), 0, points.dtype, (1, 1, 1)) for points in scans[:2])
    table = learn_table([first, second])
    finer = table.steps * (1 << 30 - table.bits) + 13
    table = replace(table, steps=finer, bits=30, rounds_vectors=True, period=2, runs=3)
    layout = choose("layout", "ray-table")
    stages = Stage(layout.having(layout.instance.restore(1, table.pack()))), Stage(choose("layout", "sequence"))
    scans[2][5:9] = scans[2][5:9, ::-1]
    return written(scans[2:3], sensor=Sensor(flatten(scans[2])[0], stages))


def faulty_ray_table() -> Iterator[Stream]:
    draft = Draft.of(written(_scans(replace(PLANAR, no_return="dropped"))))
    layout = draft.last.parts[0].layout

    def table(**changes: Any) -> Draft:
        return draft.resource(layout, data=lambda data: replace(RayTable.unpack(data), **changes).pack())

    def bare(rays: int, runs: int) -> Draft:
        head = Lattice().pack(Packer().count(rays).count(1).count(runs).count(8).count(0))
        return draft.resource(layout, data=bytes(head) + bytes(3))

    streams = {
        "no-rays": bare(0, 1),
        "rows": bare(200, 1025),
        "cells": bare(1 << 20, 1),
        "bits": table(bits=31),
        "lattice": table(ranges=Lattice(2e6)),
        "fill": draft.stream(Role.GRID, 0, b"\3"),
        "count": draft.stream(Role.MASK, 0, b""),
    }
    for name, faulty in streams.items():
        yield Stream(f"ray-table-{name}", faulty.build(), "ray-table", PAGE)
