"""NumPy's zip files of arrays, with one cloud among them (spec/sources.md, "Zipped arrays").

The scan's header says how the zip file is laid out. Its trailer has the members' contents, less the cloud's values.
"""

import io
import json
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass
from pathlib import Path

import numpy as np

from lpcm_core.contracts import Input
from lpcm_core.errors import DamagedError, LpcmError, NoScans
from lpcm_core.kit import limits
from lpcm_core.kit.schema import flatten, opaque
from lpcm_core.scans import Scan

from . import zips
from .casting import in_metres
from .npy import ArrayHead, check_sure, is_rows_of_points, is_table_name, save
from .npz_clouds import check_reorder, cloud_array, field_arrays

SUFFIX = ".npy"
NEW_MEMBER = zips.Member(f"points{SUFFIX}")
WHOLE = ""  # in place of a field's name, for an array that is all of the points


@dataclass(frozen=True)
class Header:
    layout: zips.Layout
    sizes: Sequence[int]  # of each member's bytes in the trailer
    fields: Sequence[str | None]  # the field that each member holds; None if the trailer has all of it

    def pack(self) -> bytes:
        members = [astuple(member) for member in self.layout.members]
        text = json.dumps([members, self.layout.comment, self.sizes, self.fields]).encode()
        return text if self.layout.rest is None else text + b"\0" + self.layout.rest

    @classmethod
    def parse(cls, data: bytes) -> Header:
        text, has_rest, rest = data.partition(b"\0")
        try:
            members, comment, sizes, fields = json.loads(text)
            layout = zips.Layout([zips.Member(*member) for member in members], comment, rest if has_rest else None)
            return cls(layout, list(map(int, sizes)), list(fields))
        except (ValueError, TypeError, OverflowError) as fault:
            raise DamagedError("damaged file: an .npz scan's header is broken") from fault


class Npz:
    same_bytes = False

    def read(self, source: Input) -> Iterator[Scan]:
        """A file with nothing like a cloud gives nothing, and no message: the suffix serves all kinds of data."""
        try:
            with zipfile.ZipFile(source.path) as archive:
                heads = _heads_in(archive)
                fields = _fields_by_array(heads, source)
                scans = [_scan_of(archive, heads, fields, source)] if fields else []
        except zips.FAULTS as fault:
            raise LpcmError(f"it is not a whole .npz file: {fault}") from fault
        yield from scans

    def is_compressed(self, scan: Scan) -> bool:
        return Header.parse(scan.header).layout.rest is None

    def extras(self, scan: Scan) -> str:
        return "other arrays" if None in Header.parse(scan.header).fields else ""

    def write(self, scan: Scan, path: Path, max_error: float) -> None:
        if not scan.header:
            path.write_bytes(zips.written(zips.Layout([NEW_MEMBER]), [_as_file(in_metres(scan))]))
            return
        header, trailer = Header.parse(scan.header), io.BytesIO(scan.trailer)
        kept = [trailer.read(size) for size in header.sizes]
        contents = [_content(own, field, scan.points) for own, field in zip(kept, header.fields)]
        has_all = all(new is not None and new.startswith(old) for new, old in zip(contents, kept))
        if has_all and header.layout.rest is not None:
            path.write_bytes(zips.refilled(header.layout, [content or b"" for content in contents]))
        else:
            path.write_bytes(zips.written(header.layout, contents))


def _heads_in(archive: zipfile.ZipFile) -> dict[str, ArrayHead]:
    """Of the members that are arrays, by the names under which NumPy gives them."""
    if len(set(archive.namelist())) < len(archive.namelist()):
        raise NoScans("several of its members have one name")
    heads = {}
    for name in archive.namelist():
        if name.endswith(SUFFIX):
            with archive.open(name) as file:
                heads[name.removesuffix(SUFFIX)] = ArrayHead.read(file)
    return {name: head for name, head in heads.items() if head}


def _fields_by_array(heads: Mapping[str, ArrayHead], source: Input) -> dict[str, str]:
    if is_table_name(source.path.stem) and not source.alone:
        return {}
    if names := field_arrays(heads):
        return {name: name for name in names}
    if (name := cloud_array(heads)) is None:
        return {}
    head = heads[name]
    return {name: WHOLE} if head.type.names or is_rows_of_points(head.type, head.shape, source) else {}


def _scan_of(
    archive: zipfile.ZipFile, heads: Mapping[str, ArrayHead], fields: Mapping[str, str], source: Input
) -> Scan:
    names = {name + SUFFIX: name for name in fields}
    if sum(info.file_size for info in archive.infolist() if info.filename not in names) > limits.SOURCE_BYTES:
        raise NoScans(f"it has more than {limits.SOURCE_BYTES} bytes around its points")
    arrays, kept = {}, []
    for info in archive.infolist():
        content = archive.read(info)
        if (name := names.get(info.filename)) is not None:
            if len(content) != heads[name].size + heads[name].value_bytes:
                raise LpcmError(f"its array {name} disagrees with its size")
            arrays[fields[name]] = heads[name].array_in(content)
            content = content[: heads[name].size]
        kept.append(content)

    points = arrays[WHOLE] if WHOLE in arrays else _interleaved(arrays)
    check_sure(points if points.dtype.names is None else Scan(points).xyz(), source)
    if source.reorder:
        check_reorder({name: head for name, head in heads.items() if name not in fields}, flatten(points)[1])
    own_fields = [fields[names[member]] if member in names else None for member in archive.namelist()]
    header = Header(zips.layout_of(source.path.read_bytes(), archive), list(map(len, kept)), own_fields)
    return Scan(points, source.name, header=header.pack(), trailer=b"".join(kept))


def _interleaved(arrays: Mapping[str, np.ndarray]) -> np.ndarray:
    shape = arrays["x"].shape
    points = np.empty(shape, [(name, array.dtype, array.shape[len(shape) :]) for name, array in arrays.items()])
    for name, array in arrays.items():
        points[name] = array
    return points


def _as_file(array: np.ndarray) -> bytes:
    file = io.BytesIO()
    save(array, file)
    return file.getvalue()


def _content(kept: bytes, field: str | None, points: np.ndarray) -> bytes | None:
    """A member's, from what the trailer has of it; None if the points have lost its field."""
    if field is None:
        return kept
    if field != WHOLE and field not in (points.dtype.names or ()):
        return None
    array = points if field == WHOLE else points[field]
    head = ArrayHead.parse(kept)
    if not head or (head.shape, head.type) != (array.shape, array.dtype):
        return _as_file(array)
    return kept + opaque(array).tobytes("F" if head.is_fortran else "C")
