"""The hashes that the catalogue keeps."""

import hashlib
from pathlib import Path

from lpcm_core.kit.findings import source_parts
from lpcm_core.scans import Scan


def file_sha256(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def content_sha256(scan: Scan) -> bytes:
    """Of what a compressed scan file holds after its header, whose offsets may follow from the compression."""
    digest = hashlib.sha256()
    for part in source_parts(scan)[1:]:
        digest.update(part)
    return digest.digest()
