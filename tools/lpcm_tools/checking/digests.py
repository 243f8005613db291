"""Decodes files and prints a hash of each one's points: python -m lpcm_tools.checking.digests FILE ..."""

import hashlib
import sys

from lpcm_core.errors import LpcmError
from lpcm_core.kit.schema import opaque
from lpcm_core.reader import Reader
from lpcm_core.storage import Location


def digest(file: Location) -> str:
    sha = hashlib.sha256()
    with Reader(file, 1) as reader:
        for scan in reader:
            sha.update(opaque(scan.points).tobytes())
    return sha.hexdigest()


if __name__ == "__main__":
    try:
        for path in sys.argv[1:]:
            print(digest(path))
    except LpcmError as fault:
        sys.exit(str(fault))
