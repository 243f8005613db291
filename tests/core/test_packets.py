"""Any description gives any bytes back, and the search finds what a made-up sensor's packets are."""

import lzma
import zlib
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from lpcm_core.container.streams import pack_streams, unpack_streams
from lpcm_core.kit.wire import Cursor, Packer
from lpcm_core.packets import checksums
from lpcm_core.packets.description import Cells, Check, Description, Field, Method, Number
from lpcm_core.packets.group import decode_group, encode_group
from lpcm_core.packets.runs import Runs, without_overlaps
from lpcm_core.packets.search.describing import describe
from lpcm_core.packets.search.trials import Sample
from lpcm_core.pipeline.planes import PlaneReader, PlaneWriter
from lpcm_core.registry import choose
from lpcm_tools.packet_simulator import SENSOR, PacketFormat, simulate_packets

CODER = choose("coder", "rans16").instance
SIZE = 96


def assert_comes_back(packets, description, coder=CODER):
    planes, plain = PlaneWriter(coder), Packer()
    encode_group(packets.copy(), description, planes, plain)
    parsed = Description.parse(Cursor(description.pack()))
    assert parsed == description
    reader = PlaneReader(unpack_streams(pack_streams(planes.streams)), coder)
    assert np.array_equal(decode_group(len(packets), parsed, reader, Cursor(bytes(plain))), packets)


def earlier(indices):
    return st.sampled_from([None, *indices])


@st.composite
def fields(draw):
    drawn = []
    for index in range(draw(st.integers(1, 5))):
        width, leads = draw(st.integers(1, 4)), draw(st.booleans())
        low_bits = draw(st.integers(0, 8 * width - 1)) * draw(st.booleans())
        high_bits = draw(st.integers(0, 8 * width - 1 - low_bits)) * draw(st.booleans())
        leader = None if leads else draw(earlier(at for at, each in enumerate(drawn) if each.leads))
        echo, hint, step = draw(earlier(range(index))), draw(earlier(range(index))), draw(st.sampled_from([1, 1, 12]))
        may_fall_off = echo is None and None not in (leader, hint)
        falloff = draw(st.sampled_from([0, 1000, (1 << 31) - 1])) * may_fall_off
        is_ranked = (echo, step, falloff) == (None, 1, 0) and draw(st.booleans())
        bits = draw(st.integers(0, 4)), width, draw(st.booleans()), low_bits, high_bits
        drawn.append(Field(*bits, is_ranked, leads, leader, echo, hint, step, falloff))
    return tuple(drawn)


@st.composite
def descriptions(draw):
    lasers = draw(st.integers(1, 9))
    rows = tuple(draw(st.permutations(range(lasers)))) * draw(st.booleans())
    staggers = tuple(draw(st.integers(-500, 500)) for _ in rows)
    grid = (draw(st.integers(least, most)) for least, most in ((0, 9), (1, 3), (0, 24), (1, 5), (0, 7)))
    cells = Cells(*grid, lasers, draw(fields()), rows, staggers, draw(st.booleans()))
    numbers = [
        Number(
            *(draw(each) for each in (st.integers(0, SIZE - 8), st.integers(1, 8), st.booleans(), st.integers(0, 2)))
        )
        for _ in range(draw(st.integers(0, 4)))
    ]
    numbers = [
        replace(number, is_ranked=draw(st.booleans()), base=draw(earlier(range(index))))
        for index, number in enumerate(numbers)
    ]
    checks = []
    for method in draw(st.lists(st.sampled_from(Method), max_size=3)):
        start, end = sorted(draw(st.integers(0, SIZE)) for _ in range(2))
        width = 2 if method == Method.SUM else draw(st.integers(1, 8))
        place = draw(st.integers(0, SIZE - 8)), width, draw(st.booleans())
        checks.append(Check(method, start, end, *place, draw(st.integers(0, (1 << 8 * width) - 1))))
    return Description(SIZE, tuple(checks), cells, tuple(numbers))


@pytest.mark.parametrize("values", [range(256), [0, 0, 0, 1, 128, 255], [255], [0]], ids=str)
@given(descriptions(), st.integers(1, 60), st.sampled_from(["rans16", "zstd", "neural"]))
def test_any_description_gives_any_bytes_back(values, description, count, coder):
    assume(description.cells.fits(SIZE) and count <= description.most_packets)
    packets = np.random.default_rng(count).choice(values, (count, SIZE)).astype(np.uint8)
    assert_comes_back(packets, description, choose("coder", coder).instance)


@pytest.mark.parametrize(
    ("method", "width", "polynomial", "of_digits"),
    [  # the check values of the catalogue of CRCs, for those that start from 0 and are not inverted
        (Method.CRC, 2, 0x1021, 0x31C3),
        (Method.REFLECTED_CRC, 2, 0xA001, 0xBB3D),
        (Method.CRC, 8, 0x42F0E1EBA9EA3693, 0x6C40DF5F0B497347),
    ],
)
def test_a_right_crc_cancels_to_zero(method, width, polynomial, of_digits):
    packets = np.array([list(b"123456789" + of_digits.to_bytes(width))], np.uint8)
    checksums.cancel(packets, Check(method, 0, 9, 9, width, True, polynomial))
    assert not packets[0, 9:].any()


SENSORS = {
    "plain": PacketFormat(has_crc=True),
    "dual, big-endian": PacketFormat(replace(SENSOR, echoes=2), range_type=">u2"),
    "wide cells": PacketFormat(replace(SENSOR, lasers=50), blocks=3, range_type="<u4", spare_bytes=3),
    "odd numbers": PacketFormat(replace(SENSOR, lasers=17), blocks=7, mark=b"abcdefghij", spare_bytes=2),
}


@pytest.mark.parametrize("format", SENSORS.values(), ids=SENSORS)
def test_the_search_finds_the_cells_of_a_sensor_that_no_table_has(format):
    packets = simulate_packets(300, format)
    sample = Sample(packets, CODER)
    description, maker, _ = describe(sample)
    assert (maker, description.cells.lasers) == ("", format.sensor.lasers)
    assert description.cells.blocks * format.sensor.echoes == format.blocks
    assert sample.cost(description) < 0.75 * len(lzma.compress(packets.tobytes()))
    assert_comes_back(packets, description)


def test_the_search_finds_a_crc_that_starts_and_ends_anywhere():
    packets = np.random.default_rng(0).integers(0, 4, (40, 200), np.uint8)
    packets[:, 150:154] = np.array([[zlib.crc32(row[31:150].data)] for row in packets], ">u4").view(np.uint8)
    found = describe(Sample(packets, CODER)).description.checks
    assert found == (Check(Method.REFLECTED_CRC, 31, 150, 150, 4, True, 0xEDB88320),)


def test_the_search_puts_interleaved_lasers_in_order():
    rows = describe(Sample(simulate_packets(300), CODER)).description.cells.rows
    elevations = np.array([*range(0, 24, 2), *range(1, 24, 2)])[list(rows)]
    assert np.median(np.abs(np.diff(elevations))) == 1


@given(st.integers(8, 30), st.sampled_from([1, 2, 7, 97, 130, 700]), st.sampled_from([1, 2, 256]), st.integers(1, 50))
def test_the_search_takes_any_bytes(count, size, values, period):
    packets = np.random.default_rng(size).integers(0, values, (count, size), np.uint8)
    packets[:, ::period] = 0xFF if period > 1 else packets
    assert_comes_back(packets, describe(Sample(packets, CODER)).description)


def test_ranges_are_cut_where_packets_end():
    runs = Runs.cut(10, np.array([100, 0, 50]), np.array([25, 3, 9]))
    assert (runs.starts.tolist(), runs.sizes.tolist()) == ([100, 110, 120, 0, 50], [10, 10, 5, 3, 2])
    assert runs.between(2, 3).starts.tolist() == [120, 0, 50]


def test_a_packet_that_overlaps_another_is_left_out():
    first, second = without_overlaps([Runs.cut(10, np.array([start]), np.array([30])) for start in (0, 25)])
    assert (first.starts.tolist(), second.starts.tolist()) == ([0, 10, 20], [35, 45])
