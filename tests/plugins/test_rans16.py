"""Planes of every kind that the default coder takes come back exactly, and damaged ones are refused or harmless."""

import contextlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lpcm_core.contracts import HOLE, Context, Role
from lpcm_core.errors import DamagedError
from lpcm_plugins.coders.rans16.coder import Rans16
from lpcm_plugins.coders.rans16.head import is_narrow

SEEDS = st.integers(0, 2**32 - 1)


def with_outliers(values, random):
    """Some values at the ends of 16 bits, and some past them."""
    ends = np.array([-(2**31), -(2**15) - 1, -(2**15), 2**15, 2**16 - 1, 2**16, 2**31 - 1])
    values.flat[random.integers(values.size, size=20)] = random.choice(ends, 20)
    return values.astype(np.int32)


def random_image(seed):
    random = np.random.default_rng(seed)
    rows = int(random.choice([1, 2, 15, 16, 17, 40, 130]))
    shape = rows, int(random.integers(12_000, 30_000)) // rows
    walk = np.cumsum(random.integers(-9, 10, shape), axis=1) + random.choice([0, 20_000, 50_000])
    mask = random.random(shape) < random.choice([0.5, 0.98, 1])
    guide = np.where(random.random(shape) < 0.1, HOLE, walk + random.choice([0, 1, 40]) * random.integers(-1, 2, shape))
    guides = [[], [guide.astype(np.int32)], [np.zeros(shape, np.int32)]][random.integers(3)]
    return with_outliers(walk, random) * mask, Context(Role.RANGE, shape, mask, guides)


def random_list(seed):
    random = np.random.default_rng(seed)
    classes = random.integers(0, random.choice([1, 5, 12]), random.integers(9000, 60_000)).astype(np.uint8)
    values = with_outliers(np.rint(random.normal(0, 2.0 ** classes.astype(int))), random)
    return values, Context(Role.CORRECTION, values.shape, classes=classes if classes.any() else None)


@pytest.mark.parametrize("make", [random_image, random_list])
@given(seed=SEEDS)
def test_a_plane_comes_back(make, seed):
    plane, context = make(seed)
    decoded = Rans16().decode(Rans16().encode(plane, context), context)
    has_value = np.ones(plane.shape, bool) if context.mask is None else context.mask
    np.testing.assert_array_equal(decoded[has_value], plane[has_value])


@pytest.mark.parametrize("make", [random_image, random_list])
def test_most_of_those_planes_are_narrow(make):
    assert sum(is_narrow(Rans16().encode(*make(seed))) for seed in range(20)) > 12


@pytest.mark.parametrize("make", [random_image, random_list])
@given(seed=SEEDS)
def test_a_damaged_plane_is_refused_or_keeps_its_shape(make, seed):
    plane, context = make(seed)
    data, random = Rans16().encode(plane, context), np.random.default_rng(seed)
    for reach in (8, 300, len(data)):
        damaged = bytearray(data)
        damaged[random.integers(min(reach, len(data)))] ^= int(random.integers(1, 256))
        with contextlib.suppress(DamagedError):
            assert Rans16().decode(bytes(damaged), context).shape == plane.shape
    with pytest.raises(DamagedError):
        Rans16().decode(data[: len(data) // 2], context)
