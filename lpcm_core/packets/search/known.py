"""The cells of some makers' packets. They are only proposed, and kept if the search finds nothing smaller.

A packet comes wrapped in a capture's or a message's own bytes, so each entry is sought by its marks.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np

from ..description import Cells, Field
from ..integers import read_integers
from .cutting import paired
from .trials import Sample

LONGEST_WRAPPING = 160  # bytes before a packet's own
LOOKED_AT_PACKETS = 16


def _fields(*widths: int, is_big_endian: bool = False) -> tuple[Field, ...]:
    """Side by side."""
    offsets = np.cumsum([0, *widths]).tolist()
    return tuple(Field(offset, width, is_big_endian, leads=True) for offset, width in zip(offsets, widths))


def _marked(packets: np.ndarray, mark: bytes, blocks: int = 1, block_stride: int = 0) -> Iterator[int]:
    """The offsets at which most packets have a mark, and have it again in each further block."""
    expected = int.from_bytes(mark)
    last_start = packets.shape[1] - (blocks - 1) * block_stride - len(mark)
    for start in np.flatnonzero(
        np.median(packets[:, :LONGEST_WRAPPING], axis=0)[: max(last_start + 1, 0)] == mark[0]
    ).tolist():
        found = [read_integers(packets, start + block * block_stride, len(mark), True) for block in range(blocks)]
        if np.mean(np.array(found) == expected) > 0.5:
            yield start


def _either_mode(cells: Cells) -> list[Cells]:
    """In dual mode, the blocks of the two returns come in turn."""
    return [cells, paired(cells)] if cells.blocks % 2 == 0 else [cells]


def _velodyne(packets: np.ndarray) -> Iterator[Cells]:
    """12 blocks of a mark, an azimuth and 32 cells. The mark's second byte tells which 32 lasers those are."""
    for start in _marked(packets, b"\xff", blocks=12, block_stride=100):
        for lasers in (16, 32, 64, 128):
            cells = Cells(start + 4, 12, 100, 32, 3, lasers, _fields(2, 1))
            yield from _either_mode(cells)
        yield paired(replace(cells, blocks=8))  # 128 lasers in dual mode leave four blocks empty


def _hesai(packets: np.ndarray) -> Iterator[Cells]:
    """Blocks of an azimuth and a cell for each laser. All but the oldest packets state their numbers in a header."""
    for start in _marked(packets, b"\xff\xee", blocks=10, block_stride=124):
        yield from _either_mode(Cells(start + 4, 10, 124, 40, 3, 40, _fields(2, 1)))
    headers = ((8, 2), (12, 6))  # their size, and the offset of the numbers of lasers and of blocks
    for start, (size, at) in product(_marked(packets[:, :-12], b"\xee\xff"), headers):
        lasers, blocks = np.median(packets[:, start + at : start + at + 2], axis=0).astype(int).tolist()
        for azimuth_bytes, widths in ((2, (2, 1)), (2, (2, 1, 1)), (3, (2, 1, 1))):
            stride, first = sum(widths), start + size + azimuth_bytes
            yield from _either_mode(
                Cells(first, blocks, azimuth_bytes + lasers * stride, lasers, stride, lasers, _fields(*widths))
            )


def _robosense(packets: np.ndarray) -> Iterator[Cells]:
    """A header, and blocks of a mark, an azimuth and big-endian cells."""
    fields = _fields(2, 1, is_big_endian=True)
    for start in _marked(packets, b"\x55\xaa\x05"):
        for lasers in (16, 32):
            yield from _either_mode(Cells(start + 46, 12, 100, 32, 3, lasers, fields))
        for blocks, count in ((3, 128), (4, 80), (8, 48)):
            yield from _either_mode(Cells(start + 84, blocks, 4 + 3 * count, count, 3, count, fields))


OUSTER_BLOCKS = 16
OUSTER_PROFILES = (  # a block's bytes before and after its cells, and a cell's integers
    (16, 4, (4, 2, 2, 2, 2)),  # legacy
    (12, 0, (4, 2, 2, 2, 2)),  # single return
    (12, 0, (2, 1, 1)),  # low data rate
    (12, 0, (3, 1, 3, 1, 2, 2, 2, 2)),  # dual return
    (12, 0, (2, 1, 1, 2, 1, 1)),  # both
)


def _ouster(packets: np.ndarray) -> Iterator[Cells]:
    """Blocks of a time, a number that counts them, and a cell for each laser. There is no mark but that number."""
    for lasers, (before, after, widths) in product((16, 32, 64, 128), OUSTER_PROFILES):
        block_stride = before + lasers * sum(widths) + after
        for start in range(min(packets.shape[1] - OUSTER_BLOCKS * block_stride + 1, LONGEST_WRAPPING)):
            counts = packets[:, start + 8 :: block_stride][:, :OUSTER_BLOCKS]
            if np.mean(np.diff(counts) == 1) > 0.5:
                yield Cells(start + before, OUSTER_BLOCKS, block_stride, lasers, sum(widths), lasers, _fields(*widths))


MAKERS = {"Velodyne": _velodyne, "Hesai": _hesai, "RoboSense": _robosense, "Ouster": _ouster}


def known_cells(sample: Sample) -> Iterator[tuple[str, Cells]]:
    """What each maker's packets could be, with the maker's name."""
    packets = sample.packets[:: max(len(sample.packets) // LOOKED_AT_PACKETS, 1)]
    for maker, proposals in MAKERS.items():
        yield from ((maker, cells) for cells in proposals(packets) if cells.fits(sample.size))
