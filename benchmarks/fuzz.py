"""Fuzzes the container and the decoders with atheris, from the conformance streams, with checksums repaired.

    NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=/tmp/checked python benchmarks/fuzz.py -max_total_time=900
    NUMBA_DISABLE_JIT=1 python benchmarks/fuzz.py -max_total_time=900 -timeout=120

The first finds any index outside its array, and the second lets coverage guide the search. Other arguments go to
libFuzzer. An input is a stream's number and some edits, each a place and a byte.
"""

import io
import struct
import sys
import warnings
from pathlib import Path

import atheris
import numba

# numba cannot compile instrumented code.
GUIDING = ["lpcm_core", "lpcm_plugins"] if numba.config.DISABLE_JIT else ["lpcm_core.container"]

with atheris.instrument_imports(include=GUIDING):
    from lpcm_conformance.runner import STREAMS
    from lpcm_core.container import records
    from lpcm_core.container.framing import Record, parse, seal, walk
    from lpcm_core.errors import LpcmError
    from lpcm_core.kit.deflating import deflate, inflate
    from lpcm_core.reader import Reader
    from lpcm_core.registry import registry

    for plugin in registry().plugins():
        plugin.create({})

EDIT = struct.Struct("<BHB")  # a record, a place in it, a byte


class Pipe(io.BytesIO):
    """Read in one pass, so that an edit which moves a record need not mend the index."""

    def seekable(self) -> bool:
        return False


def records_of(path: Path) -> list[Record]:
    data = path.read_bytes()
    return list(walk(lambda offset, size: data[offset : offset + size]))


SEEDS = [records_of(path.with_suffix(".lpcm")) for path in sorted(STREAMS.glob("*.zip"))]


def edited(record: Record, place: int, byte: int) -> Record:
    def change(data: bytes) -> bytes:
        at = (place >> 1) % len(data) if place & 1 else (place >> 1) % min(len(data), 160)  # heads matter most
        return data[:at] + bytes([byte]) + data[at + 1 :]

    if record.type not in records.RESOURCES:
        return Record(0, record.type, record.flags, change(record.body))
    found = parse(records.Resource, record.body)
    body = records.Resource.build({"id": found.id, "deflated": deflate(change(inflate(found.deflated, 1 << 24)))})
    return Record(0, record.type, record.flags, body)


def attempt(data: bytes) -> None:
    if not data:
        return
    found = list(SEEDS[data[0] % len(SEEDS)])
    for which, place, byte in list(EDIT.iter_unpack(data[1 : 1 + (len(data) - 1) // EDIT.size * EDIT.size]))[:4]:
        frames = [index for index, record in enumerate(found) if record.type == records.Type.FRAME]
        index = frames[which % len(frames)] if frames and which < 160 else which % len(found)
        found[index] = edited(found[index], place, byte)
    file = records.MAGIC + b"".join(seal(record.type, record.body) for record in found)
    try:
        reader = Reader((Pipe if data[0] & 128 else io.BytesIO)(file), workers=1)
        if not data[0] & 128:
            _ = reader.poses, reader.names, [reader.attachment(path) for path in reader.attachments]
        list(reader)
    except LpcmError as fault:
        cause: BaseException | None = fault
        while cause:  # the decoder reports any error as damage, but this one would be a stray read or write
            if type(cause) is IndexError:
                raise cause from None
            cause = cause.__cause__


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    atheris.Setup([*sys.argv, "-max_len=17", "-len_control=0"], attempt)
    atheris.Fuzz()
