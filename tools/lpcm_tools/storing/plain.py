"""A file that is stored as it is."""

import hashlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from lpcm_core.contracts import Input
from lpcm_core.originals.catalogue import Form, Original
from lpcm_core.scans import Attachment


def attached(path: Path, original: Original) -> Iterator[Attachment | Original]:
    digest, size = hashlib.sha256(), 0
    for block in Input(path, original.path).whole():
        digest.update(block.data)
        size += len(block.data)
        yield block
    yield replace(original, form=Form.ATTACHED, size=size, sha256=digest.digest())
