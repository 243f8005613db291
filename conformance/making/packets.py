"""The streams for spec/packets.md: synthetic captures, and descriptions made by hand."""

import io
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any
from unittest import mock

import numpy as np

from lpcm_core.container.assembler import Assembler
from lpcm_core.container.chunks import PacketChunk, Piece, compressed, expanded
from lpcm_core.container.resources import Resource, Template, resource_record
from lpcm_core.container.streams import pack_streams, unpack_streams
from lpcm_core.contracts import Role
from lpcm_core.kit.wire import Cursor, Packer
from lpcm_core.packets import chunk
from lpcm_core.packets.chunk import ChunkJob, Group, Rival
from lpcm_core.packets.description import Cells, Check, Description, Field, Method, Number
from lpcm_core.packets.runs import Runs
from lpcm_core.packets.sequences import write_ranked
from lpcm_core.pipeline.planes import PlaneWriter
from lpcm_core.registry import choose
from lpcm_tools.packet_simulator import PacketFormat, frames_of, pcap_of, pcapng_of, simulate_packets

from .editing import Stream
from .originals import stored
from .scenes import random_networks

PAGE = "packets"
SINGLE = PacketFormat(has_crc=True)
DUAL = replace(SINGLE, sensor=replace(SINGLE.sensor, echoes=2), range_type=">u2")


def ordinary_packets() -> Iterator[Stream]:
    fragments = frames_of(simulate_packets(30, DUAL), mtu=400)
    captures = {
        "capture": (pcap_of(frames_of(simulate_packets(30, SINGLE))), "checksums, cells, numbers"),
        "fragments": (pcapng_of([*fragments[:9], b"other traffic" * 5, *fragments[10:]]), "echoes, ranges of bytes"),
    }
    for name, (capture, features) in captures.items():
        archive = stored(lambda folder, capture=capture: (folder / "a.pcap").write_bytes(capture))  # type: ignore[misc]
        yield Stream(f"packets-{name}", archive, f"packets, {features}", f"{PAGE} originals", full=True)


# By hand. A packet is 16 bytes of head and then two blocks, each of 2 bytes and 6 cells of 12 bytes.

SIZE, COUNT = 164, 40
GRID = Cells(18, 2, 74, 6, 12, lasers=6)
CELL = np.dtype([("range", "<u4"), ("second", ">u2"), ("shade", "<u2"), ("signal", "<u2"), ("a", "u1"), ("b", "u1")])


def _packets() -> np.ndarray:
    random = np.random.default_rng(0)
    shape = (COUNT, 2, 6)

    def some(share: float) -> np.ndarray:
        return random.random(shape) < share

    cells = np.zeros(shape, CELL)
    ranges = (12 * random.integers(300, 320, shape) + np.arange(6) + some(0.02)) * some(0.9)
    cells["range"] = ranges + (some(0.1) << 31)
    cells["second"] = np.where(some(0.3), ranges + 24, ranges) * some(0.8)
    cells["shade"] = random.integers(2000, 2400, shape)
    cells["signal"] = cells["shade"] * 1e6 / np.maximum(ranges, 3000) ** 2 + random.integers(0, 3, shape)
    cells["a"] = random.choice([3, 40, 41, 250], shape)
    cells["b"] = cells["a"] + some(0.2)
    packets = random.integers(0, 256, (COUNT, SIZE), np.uint8)
    packets[:, :8] = ((1 << 64) - 9000 + 1000 * np.arange(COUNT, dtype=object)[:, None] >> 8 * np.arange(8)) & 255
    packets[:, 8:10], packets[:, 14:16], packets[::7, 10:12] = 7, 1, 255
    for block in range(2):
        packets[:, 18 + 74 * block :][:, :72] = np.ascontiguousarray(cells[:, block]).view(np.uint8)
    return packets


FIELDS = (
    Field(0, 4, high_bits=12, leads=True, step=12),
    Field(4, 2, True, leads=True, echo=0, step=12),
    Field(0, 4, low_bits=31),
    Field(6, 2, leader=0, hint=0, step=2),
    Field(8, 2, leader=0, hint=3, falloff=10**6),
    Field(10, 1, is_ranked=True, leader=1),
    Field(11, 1, leader=1, echo=5, hint=5),
)
NUMBERS = (
    Number(0, 8, order=2),
    Number(16, 2, True, order=1, is_ranked=True),
    Number(90, 3, base=0),
    Number(8, 1, is_ranked=True, base=2),
)
CHECKS = (
    Check(Method.SUM, 3, SIZE, 10, 2, True),
    Check(Method.SUM, 20, 40, 90, 2),
    Check(Method.CRC, 0, 90, 12, 2, True, 0x1021),
    Check(Method.CRC, 5, 5, 16, 1, False, 7),
    Check(Method.REFLECTED_CRC, 20, 99, 0, 8, False, 0xC96C5795D7870F42),
)
WHOLE = Description(SIZE, cells=replace(GRID, fields=FIELDS), numbers=NUMBERS)


def _all(count: int = COUNT, first: int = 0) -> Runs:
    return Runs.cut(SIZE, np.array([first * SIZE]), np.array([count * SIZE]))


def _coded(groups: Sequence[Group], coder: str = "rans16", data: bytes = b"") -> PacketChunk:
    data = data or _packets().tobytes() + b"the other bytes"
    job = ChunkJob(Piece("f", 0, len(data)), data, groups, [Rival(choose("coder", coder).instance, 0, 0)])
    with mock.patch.object(chunk, "beats_zstd", lambda *_: True):
        coded = job.encode()
    assert isinstance(coded, PacketChunk)
    return coded


def _file(coded: PacketChunk, coder: str | Resource = "rans16", id: int = 0) -> bytes:
    resource = choose("coder", coder).stored if isinstance(coder, str) else coder
    assembler = Assembler((file := io.BytesIO()).write)
    assembler.add_packets(coded, lambda _: resource_record(id, resource))
    assembler.finish()
    return file.getvalue()


def _described(description: Description, coder: str = "rans16") -> bytes:
    return _file(_coded([Group(description, _all())], coder), coder)


def _with_cells(*fields: Field, **changes: Any) -> Description:
    return Description(SIZE, cells=replace(GRID, fields=fields, **changes))


def _extremes() -> bytes:
    """Most bytes are 0, 1, 128 or 255, so that 32-bit values are 0, tiny and negative."""
    data = np.random.default_rng(1).choice([0, 0, 0, 0, 1, 5, 128, 255], (COUNT, SIZE)).astype(np.uint8)
    fields = (
        Field(0, 4, leads=True, step=7),
        Field(4, 4, leads=True, echo=0, step=7),
        Field(8, 4, True, is_ranked=True),
        Field(0, 1, leads=True),
        Field(0, 4, leads=True, echo=3, step=7),
        Field(4, 4, leader=3, hint=2, falloff=(1 << 31) - 1),
        Field(8, 4, leader=0, hint=1, falloff=1000, step=3),
        Field(8, 4, echo=0, hint=2),
    )
    numbers = (Number(18, 8), Number(30, 1, base=0), Number(40, 8, True, order=2, base=1))
    many_lasers = replace(GRID, fields=fields[:1], lasers=1100, is_transposed=True)
    groups = [
        Group(Description(SIZE, cells=replace(GRID, fields=fields), numbers=numbers), _all(30)),
        Group(Description(SIZE, cells=many_lasers), _all(10, first=30)),
    ]
    return _file(_coded(groups, data=data.tobytes()))


def uncommon_packets() -> Iterator[Stream]:
    scattered = Runs.cut(SIZE, SIZE * np.array([30, 3, 20]) + [0, 5, 0], SIZE * np.array([2, 6, 1]) + [9, 0, -9])
    two_groups = [Group(WHOLE, scattered), Group(Description(SIZE, numbers=NUMBERS), _all(1, first=39))]
    rows = {"lasers": 7, "rows": (3, 0, 6, 1, 2, 5, 4), "staggers": (0, -3, 500, 2, 2, -700, 1)}
    sparse_echo = Field(4, 2, True, leads=True, echo=0)
    streams = {
        "fields": (_described(WHOLE), "echoes, leaders, hints, steps, falloff, ranks, bases"),
        "checksums": (_described(Description(SIZE, CHECKS)), "every method of checksum, left bytes"),
        "rows": (_described(_with_cells(*FIELDS, **rows)), "rows, staggers, a last firing that is not whole"),
        "transposed": (_described(_with_cells(*FIELDS[:2], **rows, is_transposed=True)), "transposed"),
        "wide-fields": (
            _described(_with_cells(Field(0, 4, is_ranked=True, leads=True), Field(0, 4, step=7), sparse_echo)),
            "32-bit fields, fields that overlap, listed repeats",
        ),
        "groups": (_file(_coded(two_groups)), "two groups, ranges out of order, a lone packet"),
        "zstd": (_described(WHOLE, "zstd"), "another coder"),
    }
    streams["extremes"] = _extremes(), "values that wrap, echoes with no leader, numbers over fields, many lasers"
    with random_networks():
        streams["neural"] = _described(WHOLE, "neural"), "neural"
    for name, (data, features) in streams.items():
        yield Stream(f"packets-{name}", data, f"packets, {features}", PAGE, full=True)


def _plain(coded: PacketChunk, change: Callable[[bytes], bytes]) -> PacketChunk:
    plain = change(expanded(coded.compressed, coded.plain_size))
    return replace(coded, plain_size=len(plain), compressed=compressed(plain))


def _claimed(description: Description) -> bytes:
    """A sound chunk, but for its description."""

    def change(plain: bytes) -> bytes:
        (cursor := Cursor(plain)).blob()
        return bytes(Packer().blob(description.pack())) + cursor.rest()

    return _file(_plain(_coded([Group(WHOLE, _all())]), change))


def _changed_field(index: int, **changes: Any) -> bytes:
    fields = [replace(field, **changes) if at == index else field for at, field in enumerate(FIELDS)]
    return _claimed(replace(WHOLE, cells=replace(GRID, fields=tuple(fields))))


def _changed_cells(**changes: Any) -> bytes:
    return _claimed(replace(WHOLE, cells=replace(GRID, fields=FIELDS, **changes)))


def _placed(gaps: list[int], sizes: list[int]) -> bytes:
    """A group of two ranges, which lie as these say."""
    coded = _coded([Group(WHOLE, Runs.cut(SIZE, np.array([0, 21 * SIZE]), np.array([20 * SIZE, 19 * SIZE])))])
    planes = PlaneWriter(choose("coder", "rans16").instance)
    for numbers in (gaps, sizes):
        write_ranked(planes, Role.MEMBERS, (SIZE * np.array(numbers)).view(np.uint64), order=0)
    others = [stream for stream in unpack_streams(coded.groups[0]) if stream.role != Role.MEMBERS]
    return _file(replace(coded, groups=[pack_streams([*planes.streams, *others])]))


def _restreamed(role: int, nth: int, data: bytes | bytearray) -> bytes:
    coded = _coded([Group(WHOLE, _all())])
    streams = unpack_streams(coded.groups[0])
    at = [index for index, stream in enumerate(streams) if stream.role == role][nth]
    streams[at] = streams[at]._replace(data=bytes(data))
    return _file(replace(coded, groups=[pack_streams(streams)]))


def faulty_packets() -> Iterator[Stream]:
    sound = _coded([Group(WHOLE, _all())])
    streams = {
        "no-coder": _file(sound, id=1),
        "wrong-coder": _file(sound, Template(b"")),
        "plain-size": _file(replace(sound, plain_size=sound.plain_size - 1)),
        "plain-left": _file(_plain(sound, lambda plain: plain + b"!")),
        "plain-cut": _file(_plain(sound, lambda plain: plain[:-1])),
        "count": _file(replace(sound, pieces=[Piece("f", 0, SIZE * COUNT - 1)])),
        "overlap": _placed([0, -1], [20, 19]),
        "before-start": _placed([-1, 2], [20, 19]),
        "past-end": _placed([0, 2], [20, 19]),
        "sizes": _placed([0, 1], [20, 18]),
        "rank": _restreamed(Role.MEMBERS, 5, Packer().integers([1]).count(1)),
        "field-rank": _restreamed(Role.FIELD + 5, 5, Packer().count(0).integers([4])),
        "empty-table": _restreamed(Role.MEMBERS, 0, Packer().count(0).count(0)),
        "cell-outside": _changed_cells(start=19),
        "no-lasers": _changed_cells(lasers=0),
        "rows": _changed_cells(rows=(0, 1, 2, 3, 4, 4), staggers=(0,) * 6),
        "firings": _changed_cells(block_stride=0, stride=0, count=20, lasers=1, is_transposed=True),
        "values": _changed_cells(block_stride=0, stride=0, count=40),
        "field-bits": _changed_field(2, high_bits=1),
        "leader": _changed_field(3, leader=2),
        "ranked-echo": _changed_field(6, is_ranked=True),
        "falloff": _changed_field(4, hint=None),
        "leading-follower": _changed_field(3, leads=True),
        "ranked-step": _changed_field(5, step=2),
        "falloff-echo": _changed_field(4, echo=0),
        "far-hint": _changed_field(3, hint=-1),
        "many-lasers": _changed_cells(lasers=1025),
        "no-blocks": _changed_cells(blocks=0),
        "empty-range": _placed([0, 0], [39, 0]),
        "checksum-range": _claimed(replace(WHOLE, checks=(Check(Method.CRC, 9, 8, 0, 2),))),
        "other-plugin": _file(sound, choose("layout", "sequence").stored),
        "number-outside": _claimed(replace(WHOLE, numbers=(*NUMBERS[:3], Number(SIZE - 1, 2)))),
        "sum-width": _claimed(replace(WHOLE, checks=(Check(Method.SUM, 0, 9, 0, 4),))),
        "checksum-outside": _claimed(replace(WHOLE, checks=(Check(Method.CRC, 0, 9, SIZE - 1, 2),))),
    }
    for name, data in streams.items():
        yield Stream(f"packets-{name}", data, "packets", PAGE, full=True)
