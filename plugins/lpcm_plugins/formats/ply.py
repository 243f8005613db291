"""Polygon files. The vertices are the scan; other elements, such as faces, are kept in its header and trailer."""

import codecs
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Literal

import numpy as np

from lpcm_core.contracts import Input
from lpcm_core.errors import LpcmError, NoScans, OptionError
from lpcm_core.scans import Scan

from . import ply_lists, text
from .casting import cast, in_metres, packed, widened
from .pcd import read_binary

END = re.compile(rb"^end_header[ \t\r]*\n", re.MULTILINE)
VERTEX_PROPERTIES = re.compile(
    rb"(^[ \t]*element\s+vertex\s+\d+\s*?\n).*?(?=^[ \t]*element|^end_header)", re.MULTILINE | re.DOTALL
)
NAMES = {"i1": "char", "u1": "uchar", "i2": "short", "u2": "ushort", "i4": "int", "u4": "uint"}
NAMES |= {"f4": "float", "f8": "double"}
TYPES = {name: code for code, name in NAMES.items()} | {np.dtype(code).name: code for code in NAMES}
TYPES |= {"bool": "u1", "int64": "i8", "uint64": "u8"}
ORDERS: dict[str, Literal["<", ">"]] = {"ascii": "<", "binary_little_endian": "<", "binary_big_endian": ">"}
ENDIANS: dict[str, Literal["little", "big"]] = {"<": "little", ">": "big"}
PLAIN_HEADER = "ply\nformat binary_little_endian 1.0\nelement vertex {}\nend_header\n"


@dataclass
class Element:
    name: str
    count: int
    properties: list[list[str]] = field(default_factory=list)

    @property
    def lists(self) -> list[list[str]]:
        return [words for words in self.properties if words[0] == "list"]

    def record(self, order: str) -> np.dtype:
        """The type of the properties that are no lists."""
        scalars = [words for words in self.properties if words[0] != "list"]
        names = text.lower_axes([words[-1] for words in scalars])
        try:
            return np.dtype([(name, order + TYPES[type]) for name, (type, _) in zip(names, scalars)])
        except (KeyError, ValueError) as fault:
            raise LpcmError(f"a property of its element {self.name!r} is broken: {fault}") from fault

    def sizes(self) -> list[ply_lists.Property]:
        properties = []
        for *types, name in self.properties:
            sizes = [int(TYPES[type][1:]) for type in types if type in TYPES]
            if len(sizes) != (2 if types[0] == "list" else 1):
                raise LpcmError(f"its property {name!r} is broken")
            properties.append(ply_lists.Property(*reversed(sizes)))
        return properties


def _parse(data: bytes) -> tuple[str, list[Element], int]:
    """The encoding, the elements and the size of the header."""
    end = END.search(text.header_lines(data))
    if not end or not data.lstrip(codecs.BOM_UTF8).startswith(b"ply"):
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
        labels = [f"{name}_{index}" for index in range(count)] if type[name].shape else [name]
        for label in labels:
            lines.append(f"property {NAMES[type[name].base.str[1:]]} {label}".encode() + newline)
    return b"".join(lines)


def _vertices(elements: list[Element]) -> Element:
    return next(element for element in elements if element.name == "vertex")


def _first_vertex(data: bytes, encoding: str, elements: list[Element], start: int) -> int:
    """Its offset, after any elements that come before it."""
    for element in elements[: elements.index(_vertices(elements))]:
        if encoding == "ascii":
            _, rest = text.split_lines(data[start:], element.count, text.newline_of(data))
            start = len(data) - len(rest)
        elif element.lists:
            raise NoScans(f"its element {element.name!r} has lists and comes before the vertices")
        else:
            start += element.count * element.record("<").itemsize
    return start


def _read_text(body: bytes, vertices: Element, newline: bytes, lossy: bool) -> tuple[np.ndarray, bytes]:
    lines, trailer = text.split_lines(body, vertices.count, newline)
    if vertices.lists:
        lines, lists = ply_lists.split_text(lines, vertices.sizes())
        trailer = lists + trailer
    return text.parse_points(lines, vertices.record("<"), lossy), trailer


def _read_binary(body: bytes, vertices: Element, order: str) -> tuple[np.ndarray, bytes]:
    if not vertices.lists:
        return read_binary(body, vertices.record(order), vertices.count)
    points, trailer = ply_lists.split_binary(body, vertices.count, vertices.sizes(), ENDIANS[order])
    return np.frombuffer(points, vertices.record(order)), trailer


def _with_properties(head: bytes, type: np.dtype, vertices: Element) -> bytes:
    """A header whose vertices have the fields of `type`, and then the lists that they had."""
    newline = text.newline_of(head)
    lists = b"".join(" ".join(["property", *words]).encode() + newline for words in vertices.lists)
    found = VERTEX_PROPERTIES.search(text.header_lines(head))
    assert found
    return head[: found.end(1)] + _properties(type, newline) + lists + head[found.end() :]


def _body(points: np.ndarray, trailer: bytes, head: bytes) -> Iterable[bytes | memoryview]:
    encoding, elements, _ = _parse(head)
    vertices, newline = _vertices(elements), text.newline_of(head)
    if encoding != "ascii":
        data = points.view(np.uint8).data
        if not vertices.lists:
            return [data, trailer]
        return [ply_lists.join_binary(bytes(data), trailer, vertices.sizes(), ENDIANS[ORDERS[encoding]])]
    if not vertices.lists:
        return chain(text.point_lines(points, newline), [trailer])
    list_lines, trailer = text.split_lines(trailer, len(points), b"\n")
    point_lines = b"".join(text.point_lines(points, b"\n")).splitlines()
    return [*(line + newline for line in ply_lists.join_text(point_lines, list_lines, vertices.sizes())), trailer]


class Ply:
    def read(self, source: Input) -> Iterator[Scan]:
        data = source.path.read_bytes()
        encoding, elements, header_size = _parse(data)
        vertices = _vertices(elements)
        start = _first_vertex(data, encoding, elements, header_size)
        if not vertices.record("<").itemsize:
            raise LpcmError("its vertices have no properties")
        if encoding == "ascii":
            points, trailer = _read_text(data[start:], vertices, text.newline_of(data), source.lossy)
        else:
            points, trailer = _read_binary(data[start:], vertices, ORDERS[encoding])
        scan = Scan(points, source.name, header=data[:start], trailer=trailer)
        if source.reorder and (others := self.extras(scan)):
            raise OptionError(f"--reorder would break its {others}")
        if source.lossy and not source.alone and any(each.name == "face" and each.count for each in elements):
            raise NoScans("it is a mesh, and only clouds may be changed")
        yield scan

    def extras(self, scan: Scan) -> str:
        _, elements, _ = _parse(scan.header)
        others = [element for element in elements if element.name not in ("vertex", "camera") and element.count]
        lists = [f"{words[-1]} lists" for words in _vertices(elements).lists]
        return " and ".join([*(f"{element.name} elements" for element in others), *lists])

    def write(self, scan: Scan, path: Path, max_error: float) -> None:
        points = in_metres(scan).reshape(-1)
        head = scan.header or PLAIN_HEADER.format(len(points)).encode()
        encoding, elements, _ = _parse(head)
        order, vertices = ORDERS[encoding], _vertices(elements)
        declared = vertices.record(order)
        is_text_of_same_fields = encoding == "ascii" and text.widest(points.dtype) == text.widest(declared)
        if points.dtype != declared and not is_text_of_same_fields:
            points = cast(points, packed(points.dtype, lambda type: _storable(type).newbyteorder(order)), "PLY")
            head = _with_properties(head, points.dtype, vertices)
        with path.open("wb") as file:
            file.write(head)
            file.writelines(_body(points, scan.trailer, head))
