"""originals.md, "Pieces": the recipes that make a recording, one after another."""

import re
from typing import NamedTuple

from .archive import Archive
from .arithmetic import Reader, require
from .recipes import Assembly, Recipe, read_recipe

LAST_PIECE = 1  # of the flags


class Piece(NamedTuple):
    offset: int
    is_last: bool
    recipe: Recipe


def read_piece(reader: Reader) -> Piece:
    reader.text()  # the format
    reader.count(1)  # the whole file's compression, which conformance.md takes as none
    offset = reader.count()
    flags = reader.count()
    recipe = read_recipe(Reader(reader.blob()))
    return Piece(offset, bool(flags & LAST_PIECE), recipe)


def read_pieces(archive: Archive, path: bytes) -> list[Piece]:
    """Those of one file, in the order of their numbers."""
    pattern = re.compile(re.escape(path) + rb"\x00extents\.([0-9]+)")
    matches = [match for name in archive.attachments if (match := pattern.fullmatch(name))]
    matches.sort(key=lambda match: int(match[1]))
    return [read_piece(Reader(archive.attachment(match.string))) for match in matches]


def follow_pieces(assembly: Assembly, archive: Archive, path: bytes) -> None:
    pieces = read_pieces(archive, path)
    require(pieces and pieces[-1].is_last, "a file lacks its last piece")
    require(not any(piece.is_last for piece in pieces[:-1]), "a piece follows the last")
    for piece in pieces:
        require(piece.offset == assembly.outermost.original_size, "a piece does not start where the earlier ones ended")
        assembly.follow(piece.recipe, archive)
