"""The file that `lpcm train` writes: the name of a network, and bytes that the plugin which runs it understands."""

import os
import zlib
from pathlib import Path

from ..errors import LpcmError
from ..storage import os_error
from .wire import Cursor, Packer

MAGIC = b"\x89LPCMW\r\n"
NOT_WEIGHTS = "it is not a whole weights file from `lpcm train`"


def weights_file(name: str, data: bytes) -> bytes:
    return MAGIC + zlib.compress(Packer().blob(name.encode()) + data, 9)


def parse_weights(file: bytes) -> tuple[str, bytes]:
    """The network's name and its weights."""
    if not file.startswith(MAGIC):
        raise LpcmError(NOT_WEIGHTS)
    try:
        cursor = Cursor(zlib.decompress(file.removeprefix(MAGIC)))
    except zlib.error as fault:
        raise LpcmError(NOT_WEIGHTS) from fault
    return cursor.blob().decode(errors="replace"), cursor.rest()


def read_weights(path: str | os.PathLike[str]) -> tuple[str, bytes]:
    try:
        return parse_weights(Path(path).read_bytes())
    except OSError as fault:
        raise os_error(fault, path) from fault
    except LpcmError as fault:
        raise LpcmError(f"{path}: {fault}") from fault
