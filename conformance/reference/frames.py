"""frames.md: the steps of a part, "Members" and "Hashes"."""

import zlib
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .arithmetic import Array, Reader, require
from .corrections import corrected
from .fields import Fields
from .planes import HASHES, MEMBERS, Coder, Layout, Part, Predictor, Reference
from .schemas import Schema


class CodedPart(NamedTuple):
    layout: Callable[[Part], Layout]
    points: int
    streams: bytes


class Frame(NamedTuple):
    scale: tuple[float, ...]
    schema: Schema
    coder: Coder
    predictors: list[Predictor]
    references: list[tuple[int, list[Layout]]]  # the distance and the parts of each
    parts: list[CodedPart]


def references_of(frame: Frame, p: int) -> list[Reference]:
    """Ranges and guides: what the predictors of part p are given."""
    return [
        Reference(rays, parts[p].ranges[0], distance)
        for distance, parts in frame.references
        if p < min(4, len(parts)) and (rays := parts[p].rays) is not None
    ]


def members(part: Part, free: int) -> Array:
    """Members: the part's points, as indices among so many free ones."""
    if not part.queues[MEMBERS]:
        return np.arange(part.points)
    runs = part.stream(MEMBERS).count(part.points, least=1)
    gaps, lengths = part.list(MEMBERS, runs), part.list(MEMBERS, runs)
    require(min(gaps.min(), lengths.min()) >= 0, "a run of members has a negative gap or length")
    require(sum(lengths.tolist()) + runs == part.points, "the runs of members do not add up to the part")
    require(sum(gaps.tolist()) + part.points <= free, "the members pass the last free point")
    taken = np.arange(part.points) + np.repeat(np.cumsum(gaps), lengths + 1)
    require(taken[-1] < 2**22, "the members span too many points")
    return taken


def check_hash(stream: Reader, columns: list[Array], what: str) -> None:
    content = b"".join(column.tobytes() for column in columns)
    require(stream.unsigned(4) == zlib.crc32(content), f"the hash of {what} does not match")


def decode_columns(part: Part, layout: Layout, frame: Frame) -> list[Array]:
    """The values of x, y and z, and then of the other columns."""
    columns = corrected(part, layout.xyz, frame.scale, [column.dtype for column in frame.schema.axes])
    check_hash(part.stream(HASHES), columns, "x, y and z")
    if frame.schema.others:
        hashes, fields = part.stream(HASHES), Fields(part, layout)
        for j, column in enumerate(frame.schema.others):
            columns.append(fields.read_column(j, column.dtype))
            check_hash(hashes, columns[-1:], f"column {j}")
    return columns


def decode_scan(frame: Frame) -> tuple[bytes, list[Layout]]:
    """The scan's output, and its parts for the frames that refer to it."""
    schema = frame.schema
    free = np.arange(sum(part.points for part in frame.parts))
    points = np.zeros((len(free), schema.size), np.uint8)
    layouts = []
    for p, coded in enumerate(frame.parts):
        part = Part(coded.points, coded.streams, frame.coder, frame.predictors, references_of(frame, p))
        taken = members(part, len(free))
        layout = coded.layout(part)
        for column, values in zip(schema.axes + schema.others, decode_columns(part, layout, frame)):
            content = (values.byteswap() if column.big_endian else values).view(np.uint8).reshape(part.points, -1)
            points[free[taken], column.offset : column.offset + values.itemsize] = content
        free = np.delete(free, taken)
        layouts.append(layout)
    return points.tobytes(), layouts
