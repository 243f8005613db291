"""The streams for spec/originals.md: archives of small synthetic files, and recipes made by hand."""

import hashlib
import io
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import feather
from rosbags import rosbag2

from lpcm_core.kit.compression import Compression
from lpcm_core.kit.findings import Checksum, Close, Echo, Link, ScanSource, source_parts
from lpcm_core.kit.spelling import ColumnStyle, Style, spell
from lpcm_core.originals.catalogue import CatalogueBuilder, Fidelity, Form, Original
from lpcm_core.originals.patches import make_patch
from lpcm_core.originals.recipes import Copy, Enter, Keep, Recipe, RecipePiece, Refill, Step, piece_path
from lpcm_core.scans import Scan, Track
from lpcm_core.writer import Writer
from lpcm_plugins.formats.bags.clouds import CLOUD, message_of, types_of
from lpcm_plugins.formats.bags.entries import Extra
from lpcm_plugins.formats.bags.exporting import exported
from lpcm_plugins.formats.bags.mcap import Mcap
from lpcm_plugins.formats.bags.ros1 import Ros1
from lpcm_tools.encoding import encode

from .editing import Stream
from .scenes import XYZ, line

PAGE = "originals"
SCANS = [Scan(line(count), stamp_ns=count, pose=np.eye(4)) for count in (30, 900, 40)]
TEXT_HEADER = b"FIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nPOINTS 60\nDATA ascii\n"


def stored(fill: Callable[[Path], object], max_error: float | None = None) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        (input := Path(folder, "input")).mkdir()
        fill(input)
        for path in input.rglob("*"):
            os.utime(path, ns=(0, 1_700_000_000_000_000_123), follow_symlinks=False)
        encode(input, archive := Path(folder, "a.lpcm"), workers=1, max_error=max_error)
        return archive.read_bytes()


def _scan_files(folder: Path) -> None:
    for name in ("velodyne", "labels", "empty"):
        (folder / name).mkdir()
    line(50, [*XYZ, ("intensity", "<f4")]).tofile(folder / "velodyne/0.bin")
    np.arange(50, dtype="<u4").tofile(folder / "labels/0.label")
    np.save(folder / "array.npy", line(20))
    rows = line(60).view("f4").reshape(-1, 3).astype(np.float64) / 3
    for name, conversion in (("fixed", "%.6f"), ("general", "%.9g")):  # both have more digits than float32
        np.savetxt(text := io.BytesIO(), rows, conversion)
        (folder / f"{name}.pcd").write_bytes(TEXT_HEADER + text.getvalue())
    (folder / "notes.txt").write_text("synthetic")
    (folder / "velodyne/notes").symlink_to("../notes.txt")


def _tables(folder: Path) -> None:
    points = line(200)
    columns = {name: points[name].copy() for name in "xyz"}
    np.savez(folder / "arrays.npz", points=points, pose=np.eye(4))
    feather.write_feather(pa.table(columns), folder / "table.feather", "uncompressed")


def _bags(compressed: bool) -> Callable[[Path], None]:
    def fill(folder: Path) -> None:
        ros1, mcap = Ros1(), Mcap()
        ros1.save([Extra("compression", compressed), *exported(SCANS, "ros1", ros1.new_channel)], folder / "a.bag")
        header = Extra("header", ["ros2", "lpcm", "zstd" if compressed else ""])
        mcap.save([header, *exported(SCANS, "cdr", mcap.new_channel)], folder / "b.mcap")

    return fill


def _database(mode: str) -> Callable[[Path], None]:
    def fill(folder: Path) -> None:
        bag = rosbag2.Writer(folder / "bag", version=9)
        bag.set_compression(rosbag2.CompressionMode[mode], rosbag2.CompressionFormat.ZSTD)
        with bag:
            topic = bag.add_connection("/points", CLOUD, typestore=types_of("cdr"))
            for number, scan in enumerate([*SCANS, Scan(line(2000))]):
                bag.write(topic, number, message_of(scan, "cdr"))

    return fill


def ordinary_originals() -> Iterator[Stream]:
    streams = {
        "scan-files": (stored(_scan_files), "copied, columns, spelled, patches, links"),
        "tables": (stored(_tables), "npz, feather"),
        "bags": (stored(_bags(compressed=False)), "pieces"),
        "compressed-bags": (stored(_bags(compressed=True)), "pieces, spans, fix-ups"),
        "bounded-bags": (stored(_bags(compressed=False), 0.2), "pieces, fix-ups, lossy"),
        "database": (stored(_database("NONE")), "pieces, gaps, rows"),
    }
    for name, (data, features) in streams.items():
        yield Stream(name, data, f"catalogue, {features}", PAGE, full=True)


# Recipes by hand. Their one scan has two rows, and in its trailer one byte and then 3 of padding for each row.

SCAN = Scan(line(6).reshape(2, 3), "s", track=Track("t", "bag:ros1"), header=b"head", trailer=b"!abcdef")
SOURCE = ScanSource.of(SCAN, row_padding=3)
SOURCE_BYTES = b"".join(source_parts(SCAN, SOURCE.row_padding))
WHOLE = Copy(1, 0, SOURCE.size)


def _sha256(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


def _forged(entry: Original, pieces: Sequence[RecipePiece] = (), scan: Scan = SCAN) -> bytes:
    catalogue = CatalogueBuilder()
    with Writer(file := io.BytesIO(), workers=1) as writer:
        writer.write_scan(scan)
        for number, piece in reversed(list(enumerate(pieces))):
            writer.attach(piece_path(entry.path, 9 + number), piece.pack())  # neither in order, nor sorted as text
        for block in [*catalogue.add(entry), *catalogue.finish()]:
            writer.attach(block.path, block.data)
    return file.getvalue()


def _piece(steps: Sequence[Step], remainder: bytes = b"", source: ScanSource = SOURCE) -> RecipePiece:
    recipe = Recipe([source], list(steps), bytearray(remainder))
    return RecipePiece("bag", Compression.NONE, 0, at_boundary=True, last=True, recipe=recipe)


def _lossy(*pieces: RecipePiece) -> bytes:
    """A file whose hash is that of its remainder, so that only a rule of its recipe can be at fault."""
    kept = _sha256(b"".join(piece.recipe.remainder for piece in pieces))
    return _forged(Original("f", Form.PIECES, Fidelity.LOSSY, kept_sha256=kept, tracks=("t",)), pieces)


def _spelled(points: np.ndarray, style: Style, guess: bytes | None = None) -> bytes:
    text = b"".join(spell(points, style)) if guess is None else guess
    entry = Original("f", Form.SPELLED, size=len(text), sha256=_sha256(text), tracks=("t",), details=style.pack())
    return _forged(entry, scan=Scan(points, "f", track=Track("t", "pcd")))


def _style(*conversions: bytes, lead: bytes = b" ", shorten: bool = False) -> Style:
    return Style(tuple(ColumnStyle(lead, conversion, shorten) for conversion in conversions), b";\r\n", b"NaN")


def _odd_numbers() -> np.ndarray:
    values = [0.1, -0.0, 1e15, 1e16, 1e-4, 9.9e-5, 2.5, 0.125, 1234567.0, np.inf, -np.inf, np.nan, -np.nan, 3e38, 1e-45]
    points = np.zeros(len(values), [*XYZ, ("pair", "<f4", 2), ("wide", ">f8"), ("ring", "<i2"), ("time", "<u8")])
    for name in ("x", "y", "z", "wide"):
        points[name] = values
    points["pair"] = np.array(values)[:, None]
    points["ring"], points["time"] = np.arange(len(values)) - 7, (1 << 63) + 1025
    return points


def uncommon_originals() -> Iterator[Stream]:
    numbers = bytes([5, 0, 9, 0, 13, 0, 255, 255]) + bytes(16)
    moves: list[Step] = [
        Keep(len(numbers)),
        Enter(4, 1),
        Keep(4),
        Enter(2, 2),
        WHOLE,
        Close(),
        Link(0, 1, 4),
        Close(),
        Keep(1),
    ]
    fix_ups: list[Step] = [
        Link(0, 2, 20, False, 4, 2),  # the last of these does not fit
        Link(2, 1, 0, True),
        Echo(8, 2, 0),
        Checksum(12, inner=True),
        Checksum(16, 0, 16),
        Checksum(20, 0, 1 << 40),  # this and the next two lie past the end
        Echo(10, 2, 1 << 40),
        Link(1 << 40, 8, 0),
    ]
    first = _piece([Link(0, 1, 0, True), *moves], numbers + b"\2abc" + b"z")
    second = _piece([Copy(1, 2, 5, 3, 2), Copy(0, 0, 3), *fix_ups], bytes([250, 1, 10, 1, 10, 0]))
    odd = _odd_numbers()
    streams = {
        "fix-ups": (
            _lossy(replace(first, last=False), replace(second, offset=len(numbers) + 2)),
            "nested spans, row padding, gaps, fix-ups past the end",
        ),
        "styles": (
            _spelled(odd, _style(b"%r", b"%12.3f", b"%.2E", b"%.7g", b"%.0e", b"%25r", b"%4d", b"%.1f")),
            "spelled, every conversion",
        ),
        "shortened-styles": (
            _spelled(odd, _style(b"%r", b"%.12f", b"%.12e", b"%.17g", b"%.0f", b"%r", b"%.3g", b"%d", shorten=True)),
            "spelled, shortened floats",
        ),
        "compressed-messages": (stored(_database("MESSAGE")), "pieces, rows, blank copies"),
        "compressed-file": (stored(_database("FILE")), "pieces, a compressed file"),
    }
    for name, (data, features) in streams.items():
        yield Stream(name, data, f"catalogue, {features}", PAGE, full=True)


def faulty_originals() -> Iterator[Stream]:
    exact = Original("f", Form.PIECES, size=SOURCE.size, sha256=_sha256(SOURCE_BYTES), tracks=("t",), scan="s")
    copied = replace(exact, form=Form.COPIED, details=_piece([WHOLE]).recipe.pack())
    points, plain = line(3), _style(b"%r", b"%r", b"%r")
    text = b"".join(spell(points, plain))
    patched = Original("f", Form.SPELLED, size=len(text), sha256=_sha256(text), tracks=("t",), details=plain.pack())
    text_scan = Scan(points, "f", track=Track("t", "pcd"))
    streams = {
        "file-hash": _forged(replace(copied, sha256=bytes(32))),
        "expanded-hash": _forged(replace(exact, fidelity=Fidelity.EXPANDED, kept_sha256=bytes(32)), [_piece([WHOLE])]),
        "remainder-hash": _forged(replace(exact, fidelity=Fidelity.LOSSY, kept_sha256=bytes(32)), [_piece([WHOLE])]),
        "form": _forged(replace(exact, form=10)),  # type: ignore[arg-type]
        "entry-without-scan": _forged(replace(copied, scan="other")),
        "entry-without-attachment": _forged(replace(exact, form=Form.ATTACHED)),
        "link-upwards": _forged(Original("a/link", Form.LINK, details=b"../../x")),
        "link-down-and-up": _forged(Original("a/link", Form.LINK, details=b"b/../x")),
        "link-absolute": _forged(Original("link", Form.LINK, details=b"/x")),
        "exact-span": _forged(exact, [_piece([Enter(0, SOURCE.size), WHOLE, Close()])]),
        "copy-past-source": _lossy(_piece([Copy(1, 1, SOURCE.size)])),
        "copy-of-unlisted-scan": _lossy(_piece([Copy(2, 0, 1)])),
        "copy-of-missing-scan": _lossy(_piece([WHOLE], source=replace(SOURCE, name="other"))),
        "row-padding": _lossy(_piece([WHOLE], source=replace(SOURCE, row_padding=4))),
        "spare-remainder": _lossy(_piece([Keep(1)], b"ab")),
        "open-span": _lossy(_piece([Enter(0, 1), WHOLE])),
        "spare-close": _lossy(_piece([WHOLE, Close()])),
        "deep-spans": _lossy(_piece([*[Enter(0, 1)] * 5, WHOLE, *[Close()] * 5])),
        "compression": _lossy(_piece([Enter(5, 1), WHOLE, Close()])),
        "negative-number": _lossy(_piece([WHOLE, Link(-1, 1, 0)])),
        "link-width": _lossy(_piece([WHOLE, Link(0, 9, 0)])),
        "link-stride": _lossy(_piece([WHOLE, Link(0, 4, 0, False, 2, 3)])),
        "row-of-no-scan": _lossy(_piece([WHOLE, Refill(0, 1, 0)])),
        "piece-offset": _lossy(replace(_piece([WHOLE]), last=False), replace(_piece([WHOLE]), offset=SOURCE.size + 1)),
        "no-last-piece": _lossy(replace(_piece([WHOLE]), last=False)),
        "style-conversion": _spelled(points, _style(b"%r", b"%r", b"%s"), text),
        "style-columns": _spelled(points, _style(b"%r", b"%r"), text),
        "style-type": _spelled(points, _style(b"%r", b"%r", b"%d"), text),
        "patch-kind": _forged(replace(patched, patch=b"\2" + make_patch(b"", text)[1:]), scan=text_scan),
        "patch-size": _forged(replace(patched, size=len(text) + 1, patch=make_patch(b"", text)), scan=text_scan),
    }
    for name, data in streams.items():
        yield Stream(name, data, "catalogue", PAGE, full=True)
