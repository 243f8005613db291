"""The coders and predictors beyond the baseline profile."""

from collections.abc import Iterator
from dataclasses import replace

from lpcm_core.contracts import Role
from lpcm_core.kit.poses import pose_of
from lpcm_core.scans import Scan
from lpcm_plugins.layouts.beams.calibration import SIDE

from ..editing import Draft, Stream, written
from ..scenes import altered, fitted, line, random_networks, sector


def streams() -> Iterator[Stream]:
    yield from _coders()
    yield from _predictors()
    yield from _without_guides()


def _coders() -> Iterator[Stream]:
    for coder in ("zstd", "lz4:level=3", "deflate", "brotli", "ppmd:order=4:memory_mb=1"):
        name = coder.partition(":")[0]
        yield Stream(name, written(sector(1, sweep=0.08), coder=coder, sensor=fitted()), name, "coders", full=True)
    yield Stream("ppmd-gap", written([line(200)], coder="ppmd:gap=1"), "ppmd", "coders", full=True)


def _predictors() -> Iterator[Stream]:
    lasers = fitted().stages[0].layout.instance.model.lasers.copy()
    lasers[SIDE] += 2e-5
    turned = altered(fitted(), {"noise_m": 1e-4}, axes=5, lasers=lasers)
    (scan,) = sector(1)
    one_has_no_rays = [scan, Scan(line(50, scan.points.dtype)), scan]
    with random_networks():
        files = {
            "low-delay": written(sector(3), inter="voxel-flow", gop_shape="low-delay", sensor=turned, max_error=0.004),
            "zero-flow": written(sector(3, sweep=0.1), inter="voxel-flow:flow=false,plane-sphere", sensor=fitted()),
            "seam": written(sector(2, sweep=1), inter="pose-warp", fields="x,y,z", max_error=0.05),
            "no-rays": written(
                one_has_no_rays,
                inter="pose-warp",
                gop_shape="low-delay",
                coder="neural",
                fields="x,y,z",
                sensor=fitted(),
            ),
        }
    for name, data in files.items():
        yield Stream(name, data, f"predictors, {name.replace('-', ' ')}", "predictors beams", full=True)


def _without_guides() -> Iterator[Stream]:
    """Two scans that see nothing of each other, with both ways to say so."""
    first, second = sector(2, sweep=0.05)
    far_away = replace(second, pose=pose_of([0, 0, 1, 0], [50, 0, 9]))
    with random_networks():
        draft = Draft.of(written([first, far_away], inter="voxel-flow", sensor=fitted()))
    for name, side in (("no-side", b""), ("no-warps", b"\1")):
        data = draft.stream(Role.SIDE, 0, side).build()
        yield Stream(name, data, "predictors, no guides", "frames predictors", full=True)
