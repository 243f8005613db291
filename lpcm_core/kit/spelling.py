"""Prints points as the text file that they came from did (spec/originals.md, "Styles").

Nearly every writer prints each column with one `printf` format. We try the formats that a sample of lines suggests,
and keep for each column the one that spells most of the sample right. A patch mends whatever is left.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..errors import require
from .wire import Cursor, Packer

SAMPLE_LINES = 128
BLOCK_POINTS = 1 << 14
MOST_DIGITS = 40  # of a precision or a width
WORD = re.compile(rb"[^\s,;]+")
NUMBER = re.compile(rb"[-+]?(?P<whole>\d*)\.?(?P<fraction>\d*)(?:(?P<exponent>[eE])[-+]?\d+)?")
CONVERSION = re.compile(rb"%(?:[1-9]\d?)?(?:[dr]|\.\d\d?[feEg])")
SPACING = re.compile(rb"[ \t\r\n,;]{0,64}")


@dataclass(frozen=True)
class ColumnStyle:
    lead: bytes  # the spacing before the value
    conversion: bytes  # as in printf; "%r" is the shortest text that gives a float64 back
    shorten: bool  # a float32 first becomes the float64 of its own shortest text


@dataclass(frozen=True)
class Style:
    columns: tuple[ColumnStyle, ...]
    line_end: bytes
    nan: bytes

    def pack(self) -> bytes:
        packer = Packer().count(len(self.columns))
        for column in self.columns:
            packer.blob(column.lead).blob(column.conversion).count(column.shorten)
        return bytes(packer.blob(self.line_end).blob(self.nan))

    @classmethod
    def parse(cls, data: bytes) -> Style:
        cursor = Cursor(data)
        count = cursor.count()
        columns = tuple(ColumnStyle(cursor.blob(), cursor.blob(), bool(cursor.count(1))) for _ in range(count))
        style = cls(columns, cursor.blob(), cursor.blob())
        require(style.is_valid, "a text style is not valid")
        return style

    @property
    def is_valid(self) -> bool:
        spacings = [self.line_end, *(column.lead for column in self.columns)]
        conversions_hold = all(CONVERSION.fullmatch(column.conversion) for column in self.columns)
        return conversions_hold and all(map(SPACING.fullmatch, spacings)) and len(self.nan) <= MOST_DIGITS


def columns_of(points: np.ndarray) -> list[np.ndarray]:
    """A flat array for each number of a point."""
    points = points.reshape(-1)
    columns: list[np.ndarray] = []
    for name in points.dtype.names or ():
        columns += list(points[name].reshape(len(points), int(np.prod(points.dtype[name].shape))).T)
    return columns


def _is_printable(column: np.ndarray, conversion: bytes) -> bool:
    kinds = "iu" if conversion.endswith(b"d") else "f" if conversion.endswith(b"r") else "iuf"
    return column.dtype.kind in kinds and column.itemsize <= 8


def _values(column: np.ndarray, shorten: bool) -> list[float]:
    if shorten and column.dtype.kind == "f" and column.itemsize == 4:
        column = column.astype(bytes).astype(np.float64)
    return column.tolist()


def spell(points: np.ndarray, style: Style) -> Iterator[bytes]:
    """A line for each point, in blocks."""
    columns = columns_of(points)
    require(len(columns) == len(style.columns), "a text style does not fit its scan")
    pairs = list(zip(columns, style.columns))
    require(all(_is_printable(column, own.conversion) for column, own in pairs), "a text style does not fit its scan")
    line = b"".join(own.lead + own.conversion for own in style.columns) + style.line_end
    for start in range(0, points.size, BLOCK_POINTS):
        values = [_values(column[start : start + BLOCK_POINTS], own.shorten) for column, own in pairs]
        yield b"".join([line % row for row in zip(*values)]).replace(b"nan", style.nan)


def learn_style(text: bytes, points: np.ndarray) -> Style | None:
    """The style of text that has a line for each point, or None if it is no such text."""
    columns = columns_of(points)
    if not points.size or not columns or not all(_is_printable(column, b"%.1f") for column in columns):
        return None
    lines = [line for line in text.splitlines(keepends=True) if line.lstrip()[:1] not in (b"", b"#")]
    if len(lines) != points.size:
        return None
    rows = np.unique(np.linspace(0, len(lines) - 1, SAMPLE_LINES).astype(int))
    sample = [list(WORD.finditer(lines[row])) for row in rows]
    if any(len(words) != len(columns) for words in sample):
        return None
    styles = tuple(_column_style(sample, place, column[rows]) for place, column in enumerate(columns))
    last_word = sample[0][-1]
    nan = re.search(rb"(?i)\bnan\b", text)
    style = Style(styles, last_word.string[last_word.end() :], nan[0] if nan else b"nan")
    return style if style.is_valid else None


def _column_style(sample: Sequence[Sequence[re.Match[bytes]]], place: int, values: np.ndarray) -> ColumnStyle:
    words = [line[place][0] for line in sample]
    leads = [line[place].string[line[place - 1].end() if place else 0 : line[place].start()] for line in sample]

    def matches(choice: tuple[bytes, bool]) -> int:
        conversion, shorten = choice
        return sum(conversion % value == word for value, word in zip(_values(values, shorten), words))

    conversions = [conversion for conversion in _suggested(words) if _is_printable(values, conversion)]
    choices = [(conversion, shorten) for shorten in (False, True) for conversion in conversions]
    conversion, shorten = max(choices, key=matches)
    lead = min(leads, key=len)
    widths = {len(own) - len(lead) + len(word) for own, word in zip(leads, words)}
    is_aligned = len(set(leads)) > 1 and len(widths) == 1
    if is_aligned:
        conversion = b"%%%d" % widths.pop() + conversion[1:]
    return ColumnStyle(lead, conversion, shorten)


def _suggested(words: Sequence[bytes]) -> list[bytes]:
    """The conversions that could have printed some of the words."""
    numbers = [found for word in words if (found := NUMBER.fullmatch(word))]
    decimals = Counter(len(number["fraction"]) for number in numbers).most_common(2)
    digits = max((len((number["whole"] + number["fraction"]).lstrip(b"0")) for number in numbers), default=1)
    conversions = [b"%d"]
    for count, _ in decimals:
        conversions += [b"%%.%d%c" % (min(count, MOST_DIGITS), letter) for letter in b"feE"]
    conversions += [b"%%.%dg" % min(count, MOST_DIGITS) for count in (max(digits, 6), digits + 1, digits)]
    return [*conversions, b"%r"]
