"""originals.md: the file that each form stands for, and "Hashes".

The forms written and journal need the formats of sources.md, which conformance.md does not ask for. They give no file.
"""

import hashlib
from collections.abc import Iterator

import numpy as np

from .archive import Archive, Scan
from .arithmetic import Reader, require
from .catalogue import Entry, Fidelity, Form, check_link, read_catalogue
from .patches import patched
from .pieces import follow_pieces
from .recipes import Assembly, Code, read_recipe
from .styles import read_style, spell_points


def check_file_hash(entry: Entry, file: bytes) -> None:
    if entry.fidelity == Fidelity.EXACT:
        require(hashlib.sha256(file).digest() == entry.hash, f"{entry.path!r} fails its hash")


def check_kept_hash(entry: Entry, assembly: Assembly) -> None:
    if entry.fidelity == Fidelity.EXPANDED:
        require(assembly.written_hash.digest() == entry.kept_hash, f"the content of {entry.path!r} fails its hash")
    if entry.fidelity == Fidelity.LOSSY:
        require(assembly.remainders_hash.digest() == entry.kept_hash, f"the remainder of {entry.path!r} fails its hash")


def scan_of(entry: Entry, archive: Archive) -> Scan:
    require(len(entry.tracks) == 1, f"{entry.path!r} does not name exactly one track")
    return archive.scan(entry.tracks[0], entry.scan)


def file_of_pieces(entry: Entry, archive: Archive) -> bytes:
    assembly = Assembly(is_exact=entry.fidelity == Fidelity.EXACT)
    follow_pieces(assembly, archive, entry.path)
    check_kept_hash(entry, assembly)
    return assembly.finish()


def copied_file(entry: Entry, archive: Archive) -> bytes:
    scan_of(entry, archive)  # which must be there, even if the recipe does not list it
    recipe = read_recipe(Reader(entry.details))
    listed = {(scan.track, scan.name) for scan in recipe.scans}
    require(listed <= {(entry.tracks[0], entry.scan)}, "a copied file lists a scan that is not its own")
    require(all(step.code != Code.ENTER for step in recipe.steps), "a copied file enters a span")
    assembly = Assembly(is_exact=entry.fidelity == Fidelity.EXACT)
    assembly.follow(recipe, archive)
    return assembly.finish()


def file_of_columns(entry: Entry, archive: Archive) -> bytes:
    scan = scan_of(entry, archive)
    names = set(entry.details.split(b"\0"))
    fields = [field for field in scan.schema.fields if field.name.encode() in names]
    require(len(fields) == len(names), f"the scan of {entry.path!r} lacks one of its fields")
    points = scan.bytes_of_points()
    return np.hstack([points[:, field.offset : field.offset + field.size] for field in fields]).tobytes()


def spelled_file(entry: Entry, archive: Archive) -> bytes:
    scan = scan_of(entry, archive)
    style = read_style(Reader(entry.details))
    guess = scan.header + spell_points(scan, style) + scan.trailer
    return patched(guess, entry.patch, entry.size)


MAKERS = {
    Form.PIECES: file_of_pieces,
    Form.COPIED: copied_file,
    Form.COLUMNS: file_of_columns,
    Form.SPELLED: spelled_file,
}


def check_entry(entry: Entry, archive: Archive) -> None:
    """The rules on an entry that gives no file."""
    match entry.form:
        case Form.ATTACHED:
            check_file_hash(entry, archive.attachment(entry.path))
        case Form.WRITTEN:
            scan_of(entry, archive)
        case Form.LINK:
            check_link(entry.path, entry.details)


def originals(archive: Archive) -> Iterator[tuple[int, bytes]]:
    """The number and the file of each entry that conformance.md asks for."""
    for number, entry in enumerate(read_catalogue(archive)):
        if entry.form in MAKERS:
            file = MAKERS[entry.form](entry, archive)
            check_file_hash(entry, file)
            yield number, file
        else:
            check_entry(entry, archive)
