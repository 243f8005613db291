"""Awkward points come back exactly, or within the bound."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import lpcm_core as lpcm
from lpcm_core.registry import installed
from lpcm_tools.simulator import SimulatedSensor
from samples import SMALL, assert_exact, assert_within, cloud, drive, raw, read, scan, written, xyz

CODERS = [plugin.id for plugin in installed("coder")]
NUMBERS = ["i1", "u1", "<i2", "<u2", "<i4", ">u4", "<i8", "<u8", "<f2", "<f4", ">f4", "<f8"]
SPECIALS = np.array([0x7FC00001, 0xFFC12345, 0x7F800001, 0x7F800000, 0xFF800000, 0x80000000, 1, 0x807FFFFF], "u4").view(
    "f4"
)


def retyped(points, coordinates="<f4", **extra):
    fields = [(axis, coordinates) for axis in "xyz"] + [
        (name, value.dtype, value.shape[1:]) for name, value in extra.items()
    ]
    result = np.zeros(len(points), fields)
    for name, values in ({axis: points[axis] for axis in "xyz"} | extra).items():
        result[name] = values
    return result


def with_specials():
    points = scan()
    for index, axis in enumerate("xyz"):
        points[axis][100 + index : 900 : 100] = SPECIALS
        points[axis][2000:2010] = 0
        points[axis][3000] = -0.0
    return points


def shifted(coordinates, offsets):
    points = retyped(scan(), coordinates)
    points["x"] += offsets
    points["y"] += 4.5e6
    return points


def padded():
    layout = {"names": ["ring", "z", "normal", "x", "y"], "formats": ["u1", "<f4", ("<f8", 3), "<f4", "<f4"]}
    dtype = np.dtype(layout | {"offsets": [1, 4, 16, 44, 48], "itemsize": 61})
    points = np.random.default_rng(0).integers(0, 256, len(scan()) * 61, np.uint8).view(dtype)
    for axis in "xyz":
        points[axis] = scan()[axis]
    return points


def timed(dtype, start, step):
    return retyped(scan(), time=(start + step * (np.arange(len(scan())) // 16)).astype(dtype))


def random_words(count):
    return np.random.default_rng(0).integers(0, 2**32, count, np.uint32)


CASES = {
    "no points": lambda: cloud(0),
    "one point": lambda: cloud(1),
    "all equal": lambda: np.repeat(cloud(1), 5000),
    "duplicates": lambda: np.repeat(scan(), 2),
    "NaN, infinities, zeros and denormals": with_specials,
    "organised": lambda: drive(1, SimulatedSensor(16, 512, no_return="nan", order="laser"))[0].points.reshape(16, 512),
    "two returns": lambda: drive(1, SimulatedSensor(16, 512, echoes=2))[0].points,
    "float64 UTM": lambda: shifted("<f8", 691000.0),
    "tiles 45 km apart": lambda: shifted("<f8", 45000.0 * (np.arange(len(scan())) % 2)),
    "float32 coarser than the bound": lambda: shifted("<f4", 691000.0),
    "float16": lambda: retyped(scan(), "<f2"),
    "int16": lambda: retyped(scan(), "<i2"),
    "int64": lambda: retyped(cloud(5000), "<i8"),
    "packed colour": lambda: retyped(scan(), rgb=random_words(len(scan())).view("<f4")),
    "float32 seconds": lambda: timed("<f4", 0, 1e-4),
    "float64 epoch": lambda: timed("<f8", 1.7e9, 1e-4),
    "uint32 nanoseconds": lambda: timed("<u4", 4_000_000_000, 55_296),
    "uint64 nanoseconds": lambda: timed("<u8", 1_700_000_000_000_000_000, 55_296),
    "mixed sizes, counts and padding": padded,
    "big-endian": lambda: scan().astype(scan().dtype.newbyteorder(">")),
    "not contiguous": lambda: np.repeat(scan(), 2)[::2],
    "shuffled": lambda: np.random.default_rng(0).permutation(scan()),
    "cropped": lambda: scan()[scan()["x"] > -2],
    "down-sampled": lambda: drive(1, SimulatedSensor())[0].points[::5],
    "in the world's frame": lambda: drive(1, SimulatedSensor(16, 512, mount=(0.02, 0, 1, 300, -40, 7)))[0].points,
    "random bits": lambda: random_words(4 * 6000).view(cloud().dtype),
}


@pytest.mark.parametrize("case", CASES)
def test_awkward_points_come_back(case):
    points = CASES[case]()
    points.flags.writeable = False
    before = raw(points)
    assert_exact(points)
    assert_within(points, 0.002)
    assert raw(points) == before


@pytest.mark.parametrize("shape", [(0, 3), (7, 3), (7, 4), (4, 5, 6)])
def test_plain_arrays_keep_their_shape(shape):
    assert_exact(np.random.default_rng(0).normal(size=shape).astype("f4"))
    assert_exact(np.asfortranarray(np.random.default_rng(0).normal(size=shape)))


def test_fields_and_sensor_may_change_in_a_sequence():
    other = drive(1, SimulatedSensor(24, 400, ring="true"))[0].points
    arrays = [scan(), cloud(0), scan(), other, retyped(scan(), "<f8"), cloud(3), scan()]
    back = read(written([lpcm.Scan(points) for points in arrays], gop=2))
    assert [(s.points.dtype, raw(s.points)) for s in back] == [(points.dtype, raw(points)) for points in arrays]


def test_points_without_coordinates_are_refused_with_their_fields():
    with pytest.raises(lpcm.LpcmError, match="found: range, bearing"):
        lpcm.compress(np.zeros(3, [("range", "f4"), ("bearing", "f4")]))


def test_the_largest_half_float_gives_no_warning():
    points = cloud(300, [*cloud().dtype.descr[:3], ("intensity", "<f2")])
    points["intensity"][7] = np.finfo(np.float16).max
    assert_exact(points)


def test_a_tiny_point_never_moves_onto_the_origin():
    assert_within(retyped(np.array([(1e-5, 0, 0, 0)] * 40, cloud().dtype)), 0.01)


@st.composite
def clouds(draw):
    types = [draw(st.sampled_from(NUMBERS))] * 3 + draw(st.lists(st.sampled_from([*NUMBERS, "?", "S3"]), max_size=3))
    dtype = np.dtype(list(zip(["x", "y", "z", "a", "b", "c"], types)))
    points = draw(arrays.arrays(dtype, st.integers(0, 40)))
    noise = np.random.default_rng(draw(st.integers(0, 99))).integers(0, 256, 60 * dtype.itemsize, np.uint8)
    return np.concatenate([points.view(np.uint8), noise[: draw(st.sampled_from([0, len(noise)]))]]).view(dtype)


@pytest.mark.parametrize("coder", CODERS)
@given(points=clouds(), bound=st.sampled_from([1e-7, 0.002, 0.7, 300]))
def test_any_values_come_back(coder, points, bound):
    assert_exact(points, coder=coder)
    assert_within(points, bound, coder=coder)


def test_reordering_keeps_each_point_with_its_fields():
    points = np.random.default_rng(0).permutation(np.concatenate([each.points for each in drive(3, SMALL)]))
    points["x"] += np.random.default_rng(1).normal(0, 0.1, len(points)).astype("f4")
    blob = lpcm.compress(points, reorder=True)
    assert raw(np.sort(lpcm.decompress(blob).view("V16"))) == raw(np.sort(points.view("V16")))
    assert len(lpcm.compress(points, 0.002, reorder=True)) < 0.8 * len(lpcm.compress(points, 0.002))


def test_voxel_centres_are_found_wherever_their_grid_starts():
    cells = np.unique(np.floor(xyz(drive(1, SimulatedSensor())[0].points) / 0.1), axis=0)
    centres, decimals = ((cells / 10 + offset).astype("f4") for offset in (0.0216137, 0))
    assert len(lpcm.compress(centres, 0.002, reorder=True)) < 1.1 * len(lpcm.compress(decimals, reorder=True))


def test_a_huge_cloud_is_cut_into_chunks():
    points = np.cumsum(np.random.default_rng(0).integers(-3, 4, ((1 << 21) + 5, 3)), axis=0).astype("i4")
    assert np.array_equal(xyz(lpcm.decompress(lpcm.compress(points, workers=2))), points)
