"""Finds a way to make a file from its one scan, and proves it on the file's own bytes.

The ways are tried from the surest: copying the points' bytes, spelling them as text, and running the format's writer.
The last two keep a patch for whatever they get wrong. No way rests on what the format's reader understood.
"""

import hashlib
import posixpath
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from lpcm_core.contracts import Compressing, Format, Input
from lpcm_core.errors import LpcmError
from lpcm_core.kit.findings import Extent, ScanSource, crc_of, source_parts, source_size
from lpcm_core.kit.schema import flatten, select
from lpcm_core.kit.spelling import learn_style, spell
from lpcm_core.kit.windows import Window
from lpcm_core.originals.catalogue import Fidelity, Form, Original
from lpcm_core.originals.patches import make_patch
from lpcm_core.originals.recipes import RecipePiece
from lpcm_core.originals.splitting import Splitter
from lpcm_core.scans import Scan

from ..files.hashing import content_sha256, file_sha256

EXTENT_BYTES = 1 << 24  # a huge cloud is claimed in parts, which bounds memory
PROBE_BYTES = 4096


class Unproved(LpcmError):
    """The file cannot be made from its scan."""


def proved(format: Format, source: Input, scan: Scan, original: Original, changes: bool) -> Original:
    """The catalogue's entry for a scan file. `changes` says that its points will not come back as they are."""
    original = replace(original, tracks=(scan.track.name,), scan="" if scan.name == original.path else scan.name)
    entry: Original | None
    if isinstance(format, Compressing) and format.is_compressed(scan):
        entry = _recompressed(format, source, scan, original)
    elif changes:
        entry = _rewritten(format, source, scan, original) or _copied(source.path, scan, original)
    else:
        entry = _copied(source.path, scan, original) or _spelled(source.path, scan, original)
        entry = entry or _patched(format, source, scan, original)
    if not entry:
        raise Unproved("more than its points would change if it were written again")
    return replace(entry, fidelity=Fidelity.LOSSY, kept_sha256=b"") if changes else entry


def of_columns(path: Path, scan: Scan, names: tuple[str, ...], original: Original) -> Original | None:
    """The entry for a file that is some of a scan's fields, point by point."""
    data = select(scan.points, flatten(scan.points)[0].only(names)).view(np.uint8)
    digest = hashlib.sha256(data.data).digest()
    if digest != file_sha256(path):
        return None
    return replace(
        original,
        form=Form.COLUMNS,
        size=len(data),
        sha256=digest,
        tracks=(scan.track.name,),
        scan="" if scan.name == original.path else scan.name,
        details="\0".join(names).encode(),
    )


def _copied(path: Path, scan: Scan, original: Original) -> Original | None:
    with path.open("rb") as file:
        window = Window(file)
        extents = list(_extents(window, scan))
        if not extents and scan.points.size:
            return None
        splitter = Splitter(window, scan.track.format)
        piece = next(splitter.split(extents))
    assert isinstance(piece, RecipePiece)
    if not piece.last or len(piece.recipe.remainder) > window.size - scan.points.nbytes:
        return None
    digest = splitter.file_hash.digest()
    return replace(original, form=Form.COPIED, size=window.size, sha256=digest, details=piece.recipe.pack())


def _extents(window: Window, scan: Scan) -> Iterator[Extent]:
    """The points lie after the header or at the end, if the file has them at all. The splitter checks each guess."""
    header, points, trailer = source_parts(scan)
    probe = points[:PROBE_BYTES]
    places = [len(header), window.size - len(trailer) - len(points)]
    fitting = (at for at in places if 0 <= at <= window.size - len(points) and window.read(at, len(probe)) == probe)
    if (offset := next(fitting, None)) is None:
        return
    source = ScanSource.of(scan)
    start = 0
    for part in (header, points, trailer):
        for at in range(0, len(part), EXTENT_BYTES):
            block = part[at : at + EXTENT_BYTES]
            yield Extent(source, offset - len(header) + start + at, start + at, len(block), crc_of([block]))
        start += len(part)


def _with_patch(original: Original, form: Form, guess: bytes, data: bytes) -> Original:
    digest = hashlib.sha256(data).digest()
    return replace(original, form=form, size=len(data), sha256=digest, patch=make_patch(guess, data))


def _spelled(path: Path, scan: Scan, original: Original) -> Original | None:
    data = path.read_bytes()
    if not scan.points.dtype.names or not data.startswith(scan.header) or not data.endswith(scan.trailer):
        return None
    style = learn_style(data[len(scan.header) : len(data) - len(scan.trailer)], scan.points)
    if not style:
        return None
    guess = b"".join([scan.header, *spell(scan.points, style), scan.trailer])
    return replace(_with_patch(original, Form.SPELLED, guess, data), details=style.pack())


def _written(format: Format, source: Input, scan: Scan, reread: bool = False) -> tuple[bytes, list[Scan]]:
    """What the real writer makes of a scan, and if asked what the reader makes of that."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, posixpath.basename(source.name))
        try:
            format.write(scan, path, 0.0)
            items = list(format.read(replace(source, path=path))) if reread else []
            return path.read_bytes(), [item for item in items if isinstance(item, Scan)]
        except Exception as fault:  # a plugin's writer may raise anything
            raise Unproved(f"its format cannot write it again ({fault})") from fault


def _is_same(scans: list[Scan], scan: Scan) -> bool:
    return len(scans) == 1 and scans[0].header == scan.header and content_sha256(scans[0]) == content_sha256(scan)


def _patched(format: Format, source: Input, scan: Scan, original: Original) -> Original:
    guess = _written(format, source, scan)[0]
    if guess != _written(format, source, scan)[0]:
        raise Unproved("its format writes other bytes each time")
    return _with_patch(original, Form.WRITTEN, guess, source.path.read_bytes())


def _rewritten(format: Format, source: Input, scan: Scan, original: Original) -> Original | None:
    """No patch fits changed points, so the writer must lose nothing, unless it is how a text spells its numbers."""
    data, written = source.path.read_bytes(), _written(format, source, scan)[0]
    if written != data:
        is_text = b"\0" not in data and len(written.split()) == len(data.split())
        if not is_text or not _is_same(_written(format, source, scan, reread=True)[1], scan):
            return None
    return _with_patch(original, Form.WRITTEN, data, data)


def _recompressed(format: Compressing, source: Input, scan: Scan, original: Original) -> Original:
    data = source.path.read_bytes()
    written, scans = _written(format, source, scan, reread=not format.same_bytes)
    if not (written == data if format.same_bytes else _is_same(scans, scan)):
        raise Unproved("its points do not compress to the same file again")
    return replace(
        _with_patch(original, Form.WRITTEN, data, data),
        fidelity=Fidelity.EXPANDED,
        expanded_size=source_size(scan),
        kept_sha256=content_sha256(scan),
    )
