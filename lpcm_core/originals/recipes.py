"""A recipe: the steps that make a file's bytes from scans and from its remainder (spec/originals.md, "Recipes").

Each step is a code and a fixed number of integers. Each integer is stored less the same one of the last step with that
code, since a recording repeats itself and zstd then finds little left.
"""

from dataclasses import dataclass, field
from typing import Any

from ..container.resources import name_bytes, name_text
from ..errors import DamagedError, require
from ..kit import limits
from ..kit.compression import Compression
from ..kit.findings import Checksum, Close, Echo, Link, ScanSource
from ..kit.wire import Cursor, Packer
from ..packets.runs import Runs, StreamKey

PIECE_ID = "extents"


@dataclass(frozen=True, slots=True)
class Keep:
    """Write the next bytes of the remainder."""

    size: int


@dataclass(frozen=True, slots=True)
class Copy:
    """Write `count` runs of a scan's source bytes, each after `gap` bytes of the remainder. Scan 0 is all zeros."""

    scan: int  # counted from 1 in the recipe's list
    start: int
    size: int
    count: int = 1
    gap: int = 0


@dataclass(frozen=True, slots=True)
class Enter:
    """Start a span that is compressed when it closes. It took `size` bytes in the original."""

    compression: int
    size: int


@dataclass(frozen=True, slots=True)
class Refill:
    """A scan is a row of the database."""

    scan: int
    id: int
    compression: int


type Step = Keep | Copy | Enter | Close | Link | Echo | Checksum | Refill
STEPS: tuple[Any, ...] = (Keep, Copy, Enter, Close, Link, Echo, Checksum, Refill)  # by code


def compression_of(code: int) -> Compression:
    require(code in Compression, "a recipe names an unknown compression")
    return Compression(code)


@dataclass
class Recipe:
    scans: list[ScanSource] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    remainder: bytearray = field(default_factory=bytearray)

    def pack(self) -> bytes:
        packer = Packer().count(len(self.scans))
        for scan in self.scans:
            packer.blob(name_bytes(scan.track)).blob(name_bytes(scan.name)).count(scan.size).count(scan.row_padding)
        packer.count(len(self.steps))
        last = _zero_numbers()
        for step in self.steps:
            code = STEPS.index(type(step))
            numbers = [getattr(step, name) for name in step.__match_args__]
            packer.count(code).integers(now - before for now, before in zip(numbers, last[code]))
            last[code] = numbers
        return b"".join([packer, self.remainder])

    @classmethod
    def parse(cls, cursor: Cursor) -> Recipe:
        recipe = cls()
        for _ in range(cursor.count()):
            track, name = name_text(cursor.blob()), name_text(cursor.blob())
            recipe.scans.append(ScanSource(track, name, cursor.count(), cursor.count()))
        last = _zero_numbers()
        for _ in range(cursor.count()):
            code = cursor.count(len(STEPS) - 1)
            changes = cursor.integers(len(last[code]))
            last[code] = [before + change for before, change in zip(last[code], changes)]
            require(
                all(0 <= number <= limits.RECIPE_NUMBER for number in last[code]), "a recipe's number is out of range"
            )
            recipe.steps.append(STEPS[code](*last[code]))
        recipe.remainder = bytearray(cursor.rest())
        return recipe


def _zero_numbers() -> list[list[int]]:
    return [[0] * len(step.__match_args__) for step in STEPS]


LAST, AT_BOUNDARY = 1, 2  # the flags of a piece


@dataclass
class RecipePiece:
    """The recipe for a stretch of a recording. It says all that is needed to use it, so any other may be lost."""

    format: str
    compression: Compression  # of the whole file
    offset: int  # where the stretch starts
    at_boundary: bool
    last: bool = False
    recipe: Recipe = field(default_factory=Recipe)
    packets: dict[StreamKey, Runs] = field(default_factory=dict)  # in the remainder; only an encoder has them

    def pack(self) -> bytes:
        flags = (LAST if self.last else 0) | (AT_BOUNDARY if self.at_boundary else 0)
        head = Packer().blob(self.format.encode()).count(self.compression).count(self.offset).count(flags)
        body = self.recipe.pack()
        return b"".join([head.count(len(body)), body])

    @classmethod
    def parse(cls, data: bytes) -> RecipePiece:
        cursor = Cursor(data)
        try:
            format = cursor.blob().decode()
        except UnicodeDecodeError as fault:
            raise DamagedError("damaged file: a recipe's format is not text") from fault
        compression = compression_of(cursor.count())
        offset = cursor.count(limits.RECIPE_NUMBER)
        flags = cursor.count()
        recipe = Recipe.parse(Cursor(cursor.blob()))
        return cls(format, compression, offset, bool(flags & AT_BOUNDARY), bool(flags & LAST), recipe)


def piece_path(path: str, number: int) -> str:
    """The attachment that holds a piece of a recording."""
    return f"{path}\0{PIECE_ID}.{number}"


def piece_number(attachment: str) -> int | None:
    """None for an attachment that is no piece."""
    kind, _, number = attachment.partition("\0")[2].partition(".")
    is_piece = kind == PIECE_ID and number.isascii() and number.isdecimal() and len(number) < 19
    return int(number) if is_piece else None
