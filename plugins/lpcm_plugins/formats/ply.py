"""Polygon files. The vertices are the scan; other elements, such as faces, are kept in its header and trailer."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np

from lpcm_core.contracts import Input
from lpcm_core.errors import LpcmError, NoScans
from lpcm_core.scans import Scan

from . import text
from .casting import cast, in_metres, packed, widened
from .pcd import read_binary

END = re.compile(rb"^end_header[ \t\r]*\n", re.MULTILINE)
VERTEX_PROPERTIES = re.compile(rb"(^element\s+vertex\s+\d+\s*?\n).*?(?=^element|^end_header)", re.MULTILINE | re.DOTALL)
NAMES = {"i1": "char", "u1": "uchar", "i2": "short", "u2": "ushort", "i4": "int", "u4": "uint"}
NAMES |= {"f4": "float", "f8": "double"}
TYPES = {name: code for code, name in NAMES.items()} | {np.dtype(code).name: code for code in NAMES}
TYPES |= {"bool": "u1", "int64": "i8", "uint64": "u8"}
ORDERS: dict[str, Literal["<", ">"]] = {"ascii": "<", "binary_little_endian": "<", "binary_big_endian": ">"}
PLAIN_HEADER = "ply\nformat binary_little_endian 1.0\nelement vertex {}\nend_header\n"


@dataclass
class Element:
    name: str
    count: int
    properties: list[list[str]] = field(default_factory=list)

    def record(self, order: str) -> np.dtype:
        if any(words[0] == "list" for words in self.properties):
            raise NoScans(f"its element {self.name!r} has a list where the points need a fixed size")
        try:
            return np.dtype([(name, order + TYPES[type]) for type, name in self.properties])
        except (KeyError, ValueError) as fault:
            raise LpcmError(f"a property of its element {self.name!r} is broken: {fault}") from fault


def _parse(data: bytes) -> tuple[str, list[Element], int]:
    """The encoding, the elements and the size of the header."""
    if not (end := END.search(data, 0, 1 << 20)) or not data.lstrip(b"\xef\xbb\xbf").startswith(b"ply"):
        raise LpcmError("it is empty" if not data else "it is not a PLY file, or is cut short: no end_header")
    encoding, elements = "", []
    for line in data[: end.start()].decode(errors="replace").splitlines():
        match line.split():
            case ["format", name, *_]:
                encoding = name
            case ["element", name, count] if count.isdecimal():
                elements.append(Element(name, int(count)))
            case ["property", *words] if elements and len(words) > 1:
                elements[-1].properties.append(words)
            case ["element" | "property", *_]:
                raise LpcmError(f"its header has a broken line: {line!r}")
    if encoding not in ORDERS:
        raise LpcmError(f"its format is {encoding!r}")
    if not any(element.name == "vertex" for element in elements):
        raise NoScans("it has no vertex element")
    return encoding, elements, end.end()


def _storable(type: np.dtype) -> np.dtype:
    return widened(type) if widened(type).str[1:] in NAMES else np.dtype("<f8")


def _properties(type: np.dtype, newline: bytes) -> bytes:
    """A field with several values becomes a property for each."""
    lines = []
    for name in type.names or ():
        if name.split() != [name]:
            raise LpcmError(f"PLY cannot name a field {name!r}; leave it out with --fields")
        count = type[name].itemsize // type[name].base.itemsize
        for label in [f"{name}_{index}" for index in range(count)] if type[name].shape else [name]:
            lines.append(f"property {NAMES[type[name].base.str[1:]]} {label}".encode() + newline)
    return b"".join(lines)


class Ply:
    def read(self, source: Input) -> Iterator[Scan]:
        data = source.path.read_bytes()
        encoding, elements, start = _parse(data)
        for element in elements:
            if element.name == "vertex":
                break
            if encoding == "ascii":
                start = len(data) - len(text.split_lines(data[start:], element.count)[1])
            else:
                start += element.count * element.record("<").itemsize
        record = element.record(ORDERS[encoding])
        if not record.itemsize:
            raise LpcmError("its vertices have no properties")
        if encoding == "ascii":
            lines, trailer = text.split_lines(data[start:], element.count)
            points = text.parse_points(lines, record)
        else:
            points, trailer = read_binary(data[start:], record, element.count)
        scan = Scan(points, source.name, header=data[:start], trailer=trailer)
        if source.reorder and (others := self.extras(scan)):
            raise LpcmError(f"--reorder would break its {others}")
        yield scan

    def extras(self, scan: Scan) -> str:
        others = [element for element in _parse(scan.header)[1] if element.name not in ("vertex", "camera")]
        return " and ".join(f"{element.name} elements" for element in others if element.count)

    def write(self, scan: Scan, path: Path, max_error: float) -> None:
        points = in_metres(scan).reshape(-1)
        head = scan.header or PLAIN_HEADER.format(len(points)).encode()
        encoding, elements, size = _parse(head)
        order, newline = ORDERS[encoding], text.newline_of(head[:size])
        declared = next(element for element in elements if element.name == "vertex").record(order)
        if points.dtype != declared and (encoding != "ascii" or text.widest(points.dtype) != text.widest(declared)):
            points = cast(points, packed(points.dtype, lambda type: _storable(type).newbyteorder(order)), "PLY")
            head = VERTEX_PROPERTIES.sub(lambda found: found[1] + _properties(points.dtype, newline), head, count=1)
        with path.open("wb") as file:
            file.write(head)
            if encoding == "ascii":
                text.write_points(file, points, newline)
            else:
                file.write(points.view(np.uint8).data)
            file.write(scan.trailer)
