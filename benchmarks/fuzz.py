"""Fuzzes the decoders, or the parsers of users' files, with atheris.

    NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=/tmp/checked python benchmarks/fuzz.py decoders -max_total_time=900
    NUMBA_DISABLE_JIT=1 python benchmarks/fuzz.py decoders -max_total_time=900 -timeout=120

The first finds any index outside its array, and the second lets coverage guide the search. Other arguments go to
libFuzzer. An input is a seed's number and some edits, each a place and a byte. The targets are:

decoders   the conformance streams, with their checksums repaired. Any error but an index out of range is fine
packets    likewise their chunks of packets, also within what zstd holds
parsers    small synthetic captures, bags and tables. Each must be stored, and then pass `verify`
"""

import functools
import io
import logging
import struct
import sys
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import atheris
import numba

# numba cannot compile instrumented code, and atheris instruments whole packages.
GUIDING = ["lpcm_core", "lpcm_plugins"] if numba.config.DISABLE_JIT else ["construct"]

with atheris.instrument_imports(include=GUIDING):
    from lpcm_conformance.runner import STREAMS
    from lpcm_core.container import records
    from lpcm_core.container.chunks import PacketChunk, compressed, expanded
    from lpcm_core.container.framing import Record, parse, seal, walk
    from lpcm_core.container.resources import parse_resource
    from lpcm_core.errors import LpcmError
    from lpcm_core.kit.deflating import deflate, inflate
    from lpcm_core.packets.chunk import decode_chunk
    from lpcm_core.reader import Reader
    from lpcm_core.registry import registry
    from lpcm_tools.encoding import store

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


PACKET_SEEDS = [found for found in SEEDS if any(record.type == records.Type.PACKETS for record in found)]


def edits_of(data: bytes) -> list[tuple[int, int, int]]:
    return list(EDIT.iter_unpack(data[1 : 1 + (len(data) - 1) // EDIT.size * EDIT.size]))[:4]


def changed(data: bytes, place: int, byte: int) -> bytes:
    at = (place >> 1) % len(data) if place & 1 else (place >> 1) % min(len(data), 160)  # heads matter most
    return data[:at] + bytes([byte]) + data[at + 1 :]


def edited(record: Record, place: int, byte: int) -> Record:
    if record.type not in records.RESOURCES:
        return Record(0, record.type, record.flags, changed(record.body, place, byte))
    found = parse(records.Resource, record.body)
    content = changed(inflate(found.deflated, 1 << 24), place, byte)
    return Record(0, record.type, record.flags, records.Resource.build({"id": found.id, "deflated": deflate(content)}))


@contextmanager
def refusal_is_fine() -> Iterator[None]:
    try:
        yield
    except LpcmError as fault:
        cause: BaseException | None = fault
        while cause:  # the decoder reports any error as damage, but this one would be a stray read or write
            if type(cause) is IndexError:
                raise cause from None
            cause = cause.__cause__


def decoders(data: bytes) -> None:
    found = list(SEEDS[data[0] % len(SEEDS)])
    for which, place, byte in edits_of(data):
        frames = [index for index, record in enumerate(found) if record.type == records.Type.FRAME]
        index = frames[which % len(frames)] if frames and which < 160 else which % len(found)
        found[index] = edited(found[index], place, byte)
    file = records.MAGIC + b"".join(seal(record.type, record.body) for record in found)
    with refusal_is_fine():
        reader = Reader((Pipe if data[0] & 128 else io.BytesIO)(file), workers=1)
        if not data[0] & 128:
            _ = reader.poses, reader.names, [reader.attachment(path) for path in reader.attachments]
        list(reader)


def packets(data: bytes) -> None:
    found = PACKET_SEEDS[data[0] % len(PACKET_SEEDS)]
    resources = dict(parse_resource(record) for record in found if record.type in records.RESOURCES)
    chunk = PacketChunk.parse(next(record for record in found if record.type == records.Type.PACKETS))
    parts = [expanded(chunk.compressed, chunk.plain_size), *chunk.groups]
    for which, place, byte in edits_of(data):
        parts[which % len(parts)] = changed(parts[which % len(parts)], place, byte)
    with refusal_is_fine():
        decode_chunk(replace(chunk, compressed=compressed(parts[0]), groups=parts[1:]), resources.__getitem__)


@functools.cache
def file_seeds() -> list[tuple[str, bytes]]:
    from fuzz_seeds import write_seeds  # it needs the tests' builders

    with tempfile.TemporaryDirectory() as folder:
        write_seeds(Path(folder))
        return [(path.name, path.read_bytes()) for path in sorted(Path(folder).iterdir())]


def parsers(data: bytes) -> None:
    """Some edits cut the file instead."""
    name, content = file_seeds()[data[0] % len(file_seeds())]
    for which, place, byte in edits_of(data):
        at = (which << 16 | place) % len(content)
        content = content[: at + 1] if byte == 7 else content[:at] + bytes([byte]) + content[at + 1 :]
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, name)).write_bytes(content)
        store(path, Path(folder, "a.lpcm"), verify=True, workers=1)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable()
    target = {"decoders": decoders, "packets": packets, "parsers": parsers}[sys.argv.pop(1)]
    atheris.Setup([*sys.argv, "-max_len=17", "-len_control=0"], lambda data: data and target(data))
    atheris.Fuzz()
