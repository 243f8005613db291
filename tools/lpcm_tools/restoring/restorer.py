"""Restores all that an archive stores.

The catalogue says how each file is made. What no entry covers is restored as well as it can be: the attachments,
recordings and scans of an archive that `Writer` or release 1.0 wrote, or whose entries were lost to damage.
"""

import hashlib
from collections.abc import Iterator
from pathlib import PurePosixPath

from lpcm_core.container.resources import name_text
from lpcm_core.errors import require
from lpcm_core.originals.catalogue import Form, Original, is_recovered, read_catalogue
from lpcm_core.originals.recipes import piece_number
from lpcm_core.reader import Reader
from lpcm_core.scans import Scan

from ..files.destinations import Destination
from ..files.outputs import Output, write_scans
from ..files.staging import relative, stays_inside
from ..progress import Advance, counted
from .checks import check_hash, report_loss
from .recordings import Recordings
from .scan_files import ScanFiles
from .supply import ScanSupply


def stored_paths(reader: Reader) -> Iterator[PurePosixPath]:
    """The files that restoring will make, as far as the tables tell."""
    for original in read_catalogue(reader.archive):
        if original.form not in (Form.FOLDER, Form.MERGED):
            yield relative(original.path)
    for attachment in reader.attachments:
        if not attachment.endswith("/"):
            yield relative(attachment.partition("\0")[0])


class Restorer:
    """`has_all_fields` is false if the reader was told which fields to decode. For `compresses`, see `Joiner`."""

    def __init__(
        self,
        reader: Reader,
        destination: Destination,
        advance: Advance,
        has_all_fields: bool = True,
        compresses: bool = True,
    ) -> None:
        self.supply = ScanSupply(reader, advance)
        self.unwritten_tracks: set[str] = set()  # their scans that no file asked for are in a file kept as it is
        self._reader = reader
        self._destination = destination
        self._advance = advance
        self._has_all_fields = has_all_fields
        self._is_recovered = is_recovered(reader.archive)
        self._scan_files = ScanFiles(destination)
        self._recordings = Recordings(
            reader.archive, reader.workers, self.supply, destination, self._is_recovered, has_all_fields, compresses
        )
        self._last_scan: Scan | None = None  # a scan file and its labels are one scan
        self._attachments: dict[str, None] = {}
        self._journals: dict[str, str] = {}
        self._pieces: dict[str, list[str]] = {}
        for attachment in reader.attachments:
            self._sort(attachment)

    def _sort(self, attachment: str) -> None:
        name, has_id, id = attachment.partition("\0")
        if piece_number(attachment) is not None:
            self._pieces.setdefault(name, []).append(attachment)
        elif has_id:
            self._journals[name] = id
        else:
            self._attachments[name] = None

    def run(self, max_error: float = 0.0) -> None:
        """`max_error` is for scans that are converted, since they have no format of their own."""
        links = self.restore_entries()
        for name in list(self._pieces):
            self._restore_pieces(name, None)
        for name, id in self._journals.items():
            self._recordings.from_journal(name, id, None)
        self._restore_left_scans(max_error)
        for original in links:
            self._destination.link(relative(original.path), name_text(original.details), original)

    def restore_entries(self) -> list[Original]:
        """Restore the attachments and all that the catalogue lists but its links, which are returned."""
        self._restore_attachments()  # first, so that a database finds its log if SQLite has to open it
        links = []
        for original in read_catalogue(self._reader.archive):
            self.unwritten_tracks.update(() if self._is_recovered else original.tracks)
            if original.has_one_scan:
                self._restore_scan_file(original)
            elif original.form == Form.PIECES:
                self._restore_pieces(original.path, original)
            elif original.form == Form.JOURNAL:
                self._journals.pop(original.path, None)
                self._recordings.from_journal(original.path, name_text(original.details), original)
            elif original.form == Form.FOLDER:
                self._destination.folder(relative(original.path), original)
            elif original.form == Form.LINK:
                is_safe = stays_inside(str(relative(original.path)), name_text(original.details))
                require(is_safe, f"the link {original.path} leads out of the output")
                links.append(original)
        return links

    def _restore_attachments(self) -> None:
        for original in read_catalogue(self._reader.archive):
            if original.form != Form.ATTACHED:
                continue
            if self._attachments.pop(original.path, False) is None:
                self._restore_attachment(original.path, original)
            else:
                report_loss(original.path, "is lost", self._is_recovered)
        for name in self._attachments:
            if name.endswith("/"):
                self._destination.folder(relative(name))
            else:
                self._restore_attachment(name, None)

    def _restore_attachment(self, name: str, original: Original | None) -> None:
        digest, size = hashlib.sha256(), 0
        is_hashed = bool(original) and not self._is_recovered
        with self._destination.file(relative(name), original, hashed=is_hashed) as path, path.open("wb") as file:
            for block in self._reader.archive.attachment(name):
                digest.update(block)
                size += file.write(block)
            if original and size < original.size:
                report_loss(name, f"has only its first {size} bytes of {original.size}", self._is_recovered)
            elif original:
                check_hash(name, digest.digest(), original.sha256)

    def _restore_scan_file(self, original: Original) -> None:
        require(len(original.tracks) == 1, f"{original.path} does not name its track")
        key = original.tracks[0], original.scan or original.path
        scan = self._last_scan
        if not scan or (scan.track.name, scan.name) != key:
            scan = self._last_scan = self.supply.take(*key)
        if scan:
            self._scan_files.restore(original, scan, self._has_all_fields or self.supply.has_all_fields(scan))
        else:
            report_loss(original.path, "is lost", self._is_recovered)

    def _restore_pieces(self, name: str, original: Original | None) -> None:
        attachments = sorted(self._pieces.pop(name, ()), key=lambda attachment: piece_number(attachment) or 0)
        self._recordings.from_pieces(name, attachments, original)

    def _restore_left_scans(self, max_error: float) -> None:
        for track in self._reader.tracks:
            if track.name not in self.unwritten_tracks and (numbers := self.supply.left(track.name)):
                reader, output = self._reader.of_track(track.name), Output.of(track, None)
                names = output.names(reader.names)
                scans = counted(reader.scans(numbers), self._advance)
                write_scans(output, scans, [names[number] for number in numbers], self._destination, max_error)
