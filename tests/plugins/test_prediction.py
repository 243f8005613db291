"""Predictors and networks: each saves something where it should, and costs only bytes where it is wrong."""

import io
import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import lpcm_core as lpcm
from lpcm_core.contracts import HOLE, Role
from lpcm_core.kit.poses import pose_of
from lpcm_core.kit.wire import Cursor, Packer
from lpcm_core.pipeline.gop import GopDecoder
from lpcm_plugins.networks.segmenter import Kind, Segmenter
from lpcm_plugins.networks.weights import Layer, pack_network, unpack_network
from lpcm_tools.bench.octree import decode_octree, encode_octree
from lpcm_tools.images import as_coded
from lpcm_tools.odometry import with_estimated_poses
from lpcm_tools.simulator import SimulatedSensor
from lpcm_tools.summary import summarise
from samples import drive, raw, read, written

QUIET = SimulatedSensor(32, 1024, noise_m=0.002)


def range_bytes(scans, **options):
    blob = written(scans, fields="x,y,z", **options)
    assert all(np.array_equal(back.xyz(), scan.xyz()) for back, scan in zip(read(blob), scans))
    streams = summarise(io.BytesIO(blob)).tracks[0].streams
    return streams["range"] + streams.get("side", 0)


@pytest.mark.parametrize(("shape", "kinds"), [("ibi", "IBBBI"), ("ibp", "IBBBP"), ("low-delay", "IPPPP")])
def test_a_gop_has_its_shape(shape, kinds):
    seen = list(as_coded(drive(5), inter="pose-warp", gop=5, gop_shape=shape))
    assert "".join(each.frame.kind for each in seen) == kinds
    back = read(written(drive(5), inter="pose-warp", gop=5, gop_shape=shape))
    assert [raw(scan.points) for scan in back] == [raw(scan.points) for scan in drive(5)]


def test_one_scan_decodes_only_what_it_depends_on():
    archive, asked = lpcm.Reader(io.BytesIO(written(drive(9), preset="paper"))).archive, set()
    decoder = GopDecoder(lambda position: asked.add(position) or archive.frame(0, position), archive.resource)
    assert raw(decoder.scans([6])[0].points) == raw(drive(9)[6].points)
    assert asked == {0, 4, 6, 8}


def test_a_warped_neighbour_lands_on_the_scan():
    seen = list(as_coded(drive(3, QUIET), inter="pose-warp"))[1]
    plane, context = next((plane, context) for plane, context in seen.planes if context.role == Role.RANGE)
    for guide in context.guides:
        known = context.mask & (guide != HOLE)
        assert known.sum() > 0.8 * context.mask.sum()
        assert np.median(np.abs(guide - plane)[known]) * context.grid.step_m < 0.006
    assert len(context.guides) == 2


def test_prediction_pays_with_poses_and_without_and_survives_wrong_ones():
    scans, alone = drive(5, QUIET), range_bytes(drive(5, QUIET))
    astray = [
        replace(scan, pose=pose_of([0, 0.6, 0, 0.8], [9, 90, 0]) if n % 2 else scan.pose)
        for n, scan in enumerate(scans)
    ]
    assert range_bytes(scans, inter="pose-warp") < 0.97 * alone
    assert range_bytes([replace(scan, pose=None) for scan in scans], inter="pose-warp") < 0.97 * alone
    assert range_bytes(astray, inter="voxel-flow") < 1.02 * alone


def test_planes_pay_on_flat_ground():
    assert range_bytes(drive(1, SimulatedSensor()), intra="plane-sphere") < range_bytes(drive(1, SimulatedSensor()))


def test_the_segmenter_finds_the_ground_of_another_sensor():
    placement = next(as_coded(drive(1, QUIET))).parts[0][1]
    xyz = placement.grid.rays.points(placement.ranges[0])
    found, true = Segmenter().kinds(xyz)[placement.grid.mask[0]] == Kind.GROUND, xyz[2][placement.grid.mask[0]] < -1.75
    assert (found & true).sum() > 0.85 * (found | true).sum()


def test_best_is_never_larger_than_fast_on_one_gop():
    assert len(written(drive(2), preset="best")) <= len(written(drive(2)))
    assert len(lpcm.compress(drive(1)[0].points, preset="best")) <= len(lpcm.compress(drive(1)[0].points))


@pytest.mark.parametrize("count", [1, 2])
def test_best_carries_no_weights_where_they_do_not_pay(count):
    best, fast = (summarise(io.BytesIO(written(drive(count), preset))).tracks for preset in ("best", "fast"))
    assert best == fast


def test_the_neural_coder_beats_rans():
    assert range_bytes(drive(2, SimulatedSensor()), coder="neural") < 0.97 * range_bytes(drive(2, SimulatedSensor()))


def test_odometry_follows_the_path():
    scans = drive(8, QUIET)
    poses = [scan.pose for scan in with_estimated_poses(replace(scan, pose=None) for scan in scans)]
    np.testing.assert_allclose(poses, [np.linalg.inv(scans[0].pose) @ scan.pose for scan in scans], atol=0.05)


def test_weights_whose_sums_could_be_inexact_are_refused():
    heavy = Layer(np.full((1, 100, 1, 1), 127, np.int8), np.zeros(1, np.int32), 0)
    with pytest.raises(lpcm.LpcmError, match="overflow"):
        unpack_network(Cursor(bytes(pack_network(Packer(), [heavy]))), 100, 1)


def test_the_octree_gives_each_occupied_cell_once():
    xyz = np.array([[0, 0, 0], [0.1, 0, 0], [5, 2, 1], [7, 7, 3.0]])
    assert sorted(decode_octree(encode_octree(xyz, 1.0)).tolist()) == [[0, 0, 0], [5, 2, 1], [7, 7, 3]]


MACHINES = {
    "a generic CPU": {"NUMBA_CPU_NAME": "generic", "OPENBLAS_CORETYPE": "Nehalem", "OPENBLAS_NUM_THREADS": "1"},
    "other BLAS kernels": {"OPENBLAS_CORETYPE": "Sandybridge", "OPENBLAS_NUM_THREADS": "3"},
    "no JIT": {"NUMBA_DISABLE_JIT": "1"},
}


@pytest.mark.parametrize("machine", MACHINES)
def test_every_machine_decodes_the_same_bits(machine, tmp_path):
    scans = drive(2, SimulatedSensor(8, 640, elevations_deg=(0, -20)))
    (tmp_path / "networks.lpcm").write_bytes(written(scans, coder="neural", intra="plane-sphere", inter="voxel-flow"))
    (tmp_path / "fast.lpcm").write_bytes(written(scans[:1]))
    code = (
        "import sys, lpcm_core as l\n"
        "for s in [*l.Reader('networks.lpcm', 1), *l.Reader('fast.lpcm', 1)]: sys.stdout.buffer.write(s.points.data)"
    )
    environment = os.environ | MACHINES[machine]
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=environment, capture_output=True)
    assert done.stdout == b"".join(raw(scan.points) for scan in [*scans, scans[0]]), done.stderr.decode()
    assert range_bytes(scans, coder="neural", inter="voxel-flow") < range_bytes(scans, inter="voxel-flow")
