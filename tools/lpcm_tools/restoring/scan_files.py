"""Makes a file from its one scan, in the way that the encoder proved. It mirrors `storing.scan_files`."""

import hashlib
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from lpcm_core.contracts import Input
from lpcm_core.errors import LpcmError, require
from lpcm_core.kit.findings import source_size
from lpcm_core.kit.schema import flatten, select
from lpcm_core.kit.spelling import Style, spell
from lpcm_core.kit.wire import Cursor
from lpcm_core.originals.catalogue import Fidelity, Form, Original
from lpcm_core.originals.joining import Joiner
from lpcm_core.originals.patches import apply_patch
from lpcm_core.originals.recipes import Recipe
from lpcm_core.registry import find
from lpcm_core.scans import Scan

from ..files.datasets import Datasets
from ..files.destinations import Destination
from ..files.hashing import content_sha256, file_sha256
from ..files.staging import relative
from .checks import check_hash


class _OneScan:
    """The supply of a recipe that has only this scan."""

    def __init__(self, scan: Scan) -> None:
        self._scan = scan

    def get(self, track: str, name: str) -> Scan:
        return self._scan

    def release(self, track: str, name: str) -> None:
        pass


class ScanFiles:
    def __init__(self, destination: Destination) -> None:
        self._destination = destination
        self._format = cache(lambda id: find("format", id).create({}))

    def restore(self, original: Original, scan: Scan, has_all_fields: bool) -> None:
        is_exact = original.fidelity == Fidelity.EXACT
        match original.form:
            case Form.COLUMNS:
                self._columns(original, scan, is_exact)
            case Form.COPIED if _fits(recipe := Recipe.parse(Cursor(original.details)), scan):
                self._copied(original, scan, recipe, is_exact)
            case Form.SPELLED if has_all_fields:
                text = b"".join([scan.header, *spell(scan.points, Style.parse(original.details)), scan.trailer])
                self._write(original, apply_patch(text, original.patch, original.size), is_exact)
            case _:
                self._written(original, scan, has_all_fields and original.fidelity != Fidelity.LOSSY)

    def _write(self, original: Original, data: bytes | memoryview, is_exact: bool) -> None:
        with self._destination.file(relative(original.path), original, hashed=is_exact) as path:
            if is_exact:
                check_hash(original.path, hashlib.sha256(data).digest(), original.sha256)
            path.write_bytes(data)

    def _columns(self, original: Original, scan: Scan, is_exact: bool) -> None:
        names = original.details.decode(errors="replace").split("\0")
        schema, _, points = flatten(scan.points)
        if set(names) <= {field.name for field in schema.fields}:
            self._write(original, select(points, schema.only(names)).view(np.uint8).data, is_exact)
        elif not original.scan:  # of the two files, only the scan's own outlasts the loss of a field
            unlabelled, _ = Datasets().without_labels(scan, scan.track.format_id)
            self._written(original, unlabelled, is_whole=False)

    def _copied(self, original: Original, scan: Scan, recipe: Recipe, is_exact: bool) -> None:
        with (
            self._destination.file(relative(original.path), original, hashed=is_exact) as path,
            path.open("wb") as file,
        ):
            joiner = Joiner(file, _OneScan(scan), lambda _: b"", Fidelity.EXACT)
            joiner.follow(recipe)
            if is_exact:
                check_hash(original.path, joiner.hash.digest(), original.sha256)

    def _written(self, original: Original, scan: Scan, is_whole: bool) -> None:
        format = self._format(scan.track.format)
        with self._destination.file(relative(original.path), original) as path:
            try:
                format.write(scan, path, 0.0)
            except LpcmError as fault:
                raise LpcmError(f"{original.path}: {fault}") from fault
            if not is_whole:
                return
            if original.patch:
                path.write_bytes(apply_patch(path.read_bytes(), original.patch, original.size))
            digest = file_sha256(path)
            if original.fidelity == Fidelity.EXPANDED and digest != original.sha256:
                check_hash(original.path, _content_sha256(format, path), original.kept_sha256)
            else:
                check_hash(original.path, digest, original.sha256)


def _fits(recipe: Recipe, scan: Scan) -> bool:
    return all(source.size == source_size(scan) for source in recipe.scans)


def _content_sha256(format: Any, path: Path) -> bytes:
    """Of what the format reads from the file that it has just written."""
    items: Iterable[object] = format.read(Input(path, path.name, [path]))
    scans = [item for item in items if isinstance(item, Scan)]
    require(len(scans) == 1, f"{path.name} does not come back as one scan")
    return content_sha256(scans[0])
