"""originals.md, "Patches": from a guess to the file."""

from .arithmetic import Reader, refusing, require
from .byte_coders import expand_zstd
from .recipes import added

DIFFERENCES, PREFIXED = range(2)
SHORTEST_PREFIX = 8


def content_of(frame: bytes, size: int, prefix: bytes = b"") -> bytes:
    with refusing("a patched file is too large for this decoder", MemoryError, OverflowError):
        content = expand_zstd(frame, size, prefix)
    require(len(content) == size, "a patched file is not of its entry's size")
    return content


def patched(guess: bytes, patch: bytes, size: int) -> bytes:
    if not patch:
        return guess
    reader = Reader(patch)
    kind = reader.unsigned(1)
    require(kind in (DIFFERENCES, PREFIXED), f"a patch is of the unknown kind {kind}")
    if kind == DIFFERENCES:
        require(len(guess) == size, "a patch's guess is not of its entry's size")
        return added(guess, content_of(reader.rest(), size))
    prefix = guess if len(guess) >= SHORTEST_PREFIX else b""
    return content_of(reader.rest(), size, prefix)
