"""The Point Cloud Library's files: ascii, binary and binary_compressed."""

import math
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lpcm_core.contracts import Input
from lpcm_core.errors import LpcmError
from lpcm_core.scans import Scan

from . import text
from .casting import cast, in_metres, packed, widened

DATA_LINE = re.compile(rb"^[ \t]*DATA[ \t]+(\w+)[ \t\r]*(\n|\Z)", re.MULTILINE | re.IGNORECASE)
KINDS = {"F": "f", "I": "i", "U": "u"}
COLOURS = ("rgb", "rgba")
NO_VIEWPOINT = "0 0 0 1 0 0 0"
PADDING = "_"  # a field's name
SIZES = struct.Struct("<II")  # compressed, and whole
MOST_EXPANSION = 128  # LZF cannot do better


@dataclass(frozen=True)
class Header:
    type: np.dtype
    shape: tuple[int, ...]
    encoding: str
    viewpoint: str

    @classmethod
    def parse(cls, header: bytes) -> Header:
        lines = [line.split() for line in header.decode("utf-8-sig", "replace").splitlines()]
        entries = {words[0].upper(): words[1:] for words in lines if words}
        try:
            names = text.lower_axes(entries["FIELDS"])
            encoding = entries["DATA"][0].lower()
            counts = map(int, entries.get("COUNT", ["1"] * len(names)))
            fields = list(zip(names, entries["TYPE"], entries["SIZE"], counts, strict=True))
            height, width = (int(entries.get(key, ["1"])[0]) for key in ("HEIGHT", "WIDTH"))
            count = int(entries["POINTS"][0]) if "POINTS" in entries else height * width
            type = _record(fields, keep_padding=encoding == "binary")
        except KeyError as fault:
            raise LpcmError(f"its header has no {fault.args[0]} line") from fault
        except (ValueError, TypeError, IndexError) as fault:
            raise LpcmError(f"its header's FIELDS, SIZE, TYPE, COUNT or POINTS is broken: {fault}") from fault
        if encoding not in ("ascii", "binary", "binary_compressed") or count < 0 or not type.itemsize:
            raise LpcmError(f"its header has DATA {encoding} and POINTS {count}")
        shape = (height, width) if height > 1 and height * width == count else (count,)
        return cls(type, shape, encoding, " ".join(entries.get("VIEWPOINT", NO_VIEWPOINT.split())))

    def build(self) -> bytes:
        names = self.type.names or ()
        if unfit := [name for name in names if name.split() != [name]]:
            raise LpcmError(f"PCD cannot name a field {unfit[0]!r}; leave it out with --fields")
        fields = [self.type[name] for name in names]
        count = math.prod(self.shape)
        height = self.shape[0] if len(self.shape) == 2 and count else 1
        lines = [
            "# .PCD v0.7 - Point Cloud Data file format\nVERSION 0.7",
            "FIELDS " + " ".join(names),
            "SIZE " + " ".join(str(field.base.itemsize) for field in fields),
            "TYPE " + " ".join(field.base.kind.upper() for field in fields),
            "COUNT " + " ".join(str(math.prod(field.shape)) for field in fields),
            f"WIDTH {count // height}\nHEIGHT {height}\nVIEWPOINT {self.viewpoint}\nPOINTS {count}",
            f"DATA {self.encoding}\n",
        ]
        return "\n".join(lines).encode()


def _record(fields: list[tuple[str, str, str, int]], keep_padding: bool) -> np.dtype:
    """From each field's name, TYPE, SIZE and COUNT. Only in a binary file is padding a gap, and not a field."""
    names: list[str] = []
    formats, offsets = [], []
    size = 0
    for name, kind, width, count in fields:
        shape = () if count == 1 else (count,)
        type = np.dtype((f"<{KINDS.get(kind.upper(), '?')}{int(width)}", shape))
        if count and not (name == PADDING and keep_padding):
            names.append(f"{name}_{len(names)}" if name in names else name)
            formats.append(type)
            offsets.append(size)
        size += type.itemsize
    return np.dtype({"names": names, "formats": formats, "offsets": offsets, "itemsize": size})


def _with_colours(type: np.dtype) -> np.dtype:
    """The type with packed colours as integers."""
    return np.dtype([(name, "<u4" if name in _float_colours(type) else type[name]) for name in type.names or ()])


def _float_colours(type: np.dtype) -> list[str]:
    return [name for name in COLOURS if name in (type.names or ()) and type[name].kind == "f"]


def _read_text(body: bytes, type: np.dtype, count: int, newline: bytes, lossy: bool) -> tuple[np.ndarray, bytes]:
    lines, rest = text.split_lines(body, count, newline)
    ends_within_line = lines and not rest and not body[-1:].isspace()
    if ends_within_line and len(lines[-1].split()) < len(lines[0].split()):
        raise LpcmError("it is cut short in its last point")
    points = text.parse_points(lines, type, lossy)
    # PCL prints a packed colour as its integer under TYPE F, which float32 would round.
    colours = [points[name] for name in _float_colours(type)]
    would_round = any(colour.dtype != "<f4" or colour.max(initial=0) > 1 << 24 for colour in colours)
    if would_round and all(map(_is_packed, colours)):
        points = text.parse_points(lines, _with_colours(type), lossy)
    return points, rest


def _is_packed(colour: np.ndarray) -> bool:
    return bool(((colour == np.rint(colour)) & (colour >= 0) & (colour < 2**32)).all())


def _read_compressed(body: bytes, type: np.dtype, count: int) -> tuple[np.ndarray, bytes]:
    """The points and the trailer. The data is LZF of all values of one field, and then of the next."""
    import lzf

    if not count:
        return np.empty(0, type), body
    size, whole = SIZES.unpack_from(body.ljust(SIZES.size))
    if len(body) < SIZES.size + size:
        raise LpcmError(f"it is cut short: {len(body)} bytes of points")
    try:
        fits = whole == count * type.itemsize <= MOST_EXPANSION * size
        data = lzf.decompress(body[SIZES.size : SIZES.size + size], whole) if fits else None
    except ValueError:
        data = None
    if data is None or len(data) != whole:
        raise LpcmError("its compressed points do not match its header")
    points = np.empty(count, type)
    for name, (field, offset, *_) in (type.fields or {}).items():
        points[name] = np.frombuffer(data, field, count, count * offset)
    return points, body[SIZES.size + size :]


def read_binary(body: bytes, type: np.dtype, count: int) -> tuple[np.ndarray, bytes]:
    if len(body) < count * type.itemsize:
        raise LpcmError(f"it is cut short: {len(body) // type.itemsize} of {count} points")
    return np.frombuffer(body, type, count), body[count * type.itemsize :]


def _compressed(points: np.ndarray) -> bytes:
    import lzf

    data = b"".join(points[name].tobytes() for name in points.dtype.names or ())
    if not data:
        return b""
    room = len(data) + len(data) // 16 + 64  # for data that does not shrink
    compressed = lzf.compress(data, room)
    return SIZES.pack(len(compressed), len(data)) + compressed


class Pcd:
    same_bytes = False

    def is_compressed(self, scan: Scan) -> bool:
        return Header.parse(scan.header).encoding == "binary_compressed"

    def read(self, source: Input) -> Iterator[Scan]:
        data = source.path.read_bytes()
        if not (found := DATA_LINE.search(text.header_lines(data))):
            raise LpcmError("it is empty" if not data else "it is not a PCD file, or is cut short: no DATA line")
        header = Header.parse(data[: found.end()])
        body, count = data[found.end() :], math.prod(header.shape)
        if header.encoding == "ascii":
            points, trailer = _read_text(body, header.type, count, text.newline_of(data), source.lossy)
        elif header.encoding == "binary":
            points, trailer = read_binary(body, header.type, count)
        else:
            points, trailer = _read_compressed(body, header.type, count)
        yield Scan(points.reshape(header.shape), source.name, header=data[: found.end()], trailer=trailer)

    def write(self, scan: Scan, path: Path, max_error: float) -> None:
        points, head, tail = in_metres(scan), scan.header, scan.trailer
        header = Header.parse(head) if head else Header(np.dtype([]), (), "binary", NO_VIEWPOINT)
        if not _declares(header, points.dtype):
            points = cast(points, packed(points.dtype, _storable), "PCD")
            head, tail = Header(points.dtype, points.shape, header.encoding, header.viewpoint).build(), b""
        points = points.reshape(-1)
        with path.open("wb") as file:
            file.write(head)
            if header.encoding == "ascii":
                file.writelines(text.point_lines(points, text.newline_of(head)))
            elif header.encoding == "binary":
                file.write(points.view(np.uint8).data)
            else:
                file.write(_compressed(points))
            file.write(tail)


def _declares(header: Header, type: np.dtype) -> bool:
    """Whether points of a type can be written under a header. Text may have been read into wider types."""
    if header.encoding != "ascii":
        return type == header.type
    return text.widest(_with_colours(type)) == text.widest(_with_colours(header.type))


def _storable(type: np.dtype) -> np.dtype:
    return widened(type) if type.kind in "biuf" and type.itemsize <= 8 else np.dtype("<f8")
