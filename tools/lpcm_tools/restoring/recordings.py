"""Makes a recording from its pieces and its scans, or what can still be made of it after damage."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import IO, Any

from lpcm_core.container.archive import Archive
from lpcm_core.contracts import DamagedRecording, MappedRecording
from lpcm_core.errors import DamagedError, LpcmError, require
from lpcm_core.kit.compression import Compression, compress_zstd
from lpcm_core.kit.windows import Window
from lpcm_core.originals.catalogue import Fidelity, Original
from lpcm_core.originals.joining import Joiner
from lpcm_core.originals.recipes import RecipePiece
from lpcm_core.registry import find
from lpcm_core.workers import Workers

from ..files.destinations import Destination
from ..files.hashing import file_sha256
from ..files.staging import relative
from .checks import check_hash, report_loss
from .supply import ScanSupply


@contextmanager
def _format_errors(name: str) -> Iterator[None]:
    try:
        yield
    except LpcmError, OSError, MemoryError:
        raise
    except Exception as fault:  # a format's library meets what the archive holds
        raise LpcmError(f"{name} cannot be rebuilt: {type(fault).__name__}: {fault}") from fault


@dataclass(frozen=True)
class Recordings:
    archive: Archive
    workers: Workers
    supply: ScanSupply
    destination: Destination
    is_recovered: bool
    has_all_fields: bool
    compresses: bool = True  # false for conformance, where the bytes must not depend on a library

    def from_journal(self, name: str, id: str, original: Original | None) -> None:
        if f"{name}\0{id}" not in self.archive.attachments:
            report_loss(name, "is lost", self.is_recovered)
            return
        format: Any = find("format", id).create({})
        with self.destination.file(relative(name), original) as path, _format_errors(name):
            format.restore(self.archive.attachment(f"{name}\0{id}"), self.supply.take, path)
            if original and original.fidelity == Fidelity.EXACT and self.has_all_fields and not self.is_recovered:
                check_hash(name, file_sha256(path), original.sha256)

    def from_pieces(self, name: str, attachments: Sequence[str], original: Original | None) -> None:
        may_be_damaged = self.is_recovered or not original
        pieces = self._pieces(attachments, may_be_damaged)
        if not (first := next(pieces, None)):
            report_loss(name, "is lost", may_be_damaged)
            return
        format = find("format", first.format).create({})
        require(isinstance(format, MappedRecording), f"the format of {name} takes no recipes")
        is_exact = bool(original and original.fidelity == Fidelity.EXACT and self.has_all_fields and not may_be_damaged)
        job = _Joining(name, original, format, self.supply, may_be_damaged, self.compresses)
        with self.destination.file(relative(name), original, hashed=is_exact) as path, _format_errors(name):
            require(first.compression in (Compression.NONE, Compression.ZSTD), f"{name} has an unknown compression")
            if first.compression == Compression.NONE or not self.compresses:
                job.run(chain([first], pieces), path, is_exact)
                return
            require(not is_exact, f"{name} is compressed, and so cannot be exact")
            with tempfile.TemporaryDirectory(dir=path.parent) as folder:
                job.run(chain([first], pieces), expanded := Path(folder, "expanded"), is_exact=False)
                with expanded.open("rb") as content, path.open("wb") as file:
                    file.writelines(compress_zstd(Window(content)))

    def _pieces(self, attachments: Sequence[str], may_be_damaged: bool) -> Iterator[RecipePiece]:
        """Read ahead on the workers, since packets take as long to decode as scans do."""

        def read(attachment: str) -> RecipePiece | None:
            try:
                return RecipePiece.parse(b"".join(self.archive.attachment(attachment)))
            except DamagedError:
                if not (may_be_damaged and self.is_recovered):  # there, a piece may have lost its end
                    raise
            return None

        return filter(None, self.workers.ahead(read, attachments))


@dataclass(frozen=True)
class _Joining:
    """The making of one recording."""

    name: str
    original: Original | None
    format: MappedRecording
    supply: ScanSupply
    may_be_damaged: bool
    compresses: bool

    def run(self, pieces: Iterator[RecipePiece], path: Path, is_exact: bool) -> None:
        is_lossy = self.original and self.original.fidelity == Fidelity.LOSSY
        fidelity = Fidelity.EXACT if is_exact else Fidelity.LOSSY if is_lossy else Fidelity.EXPANDED
        file: IO[bytes]
        with path.open("wb" if is_exact else "w+b") as file:
            joiner = Joiner(file, self.supply, self.format.rebuilt, fidelity, self.compresses)
            whole, is_complete = self._follow(joiner, pieces)
            joiner.finish()
        if is_complete and not joiner.lost:
            self._check(joiner)
            if joiner.needs_rows and self.compresses:
                self.format.refill(path, joiner.rows())
            if joiner.lost:
                report_loss(self.name, "has lost some messages", self.may_be_damaged)
            return
        report_loss(self.name, "is damaged, and has only the messages that are still whole", self.may_be_damaged)
        topics = (self.original.topics or ()) if self.original else ()
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            damaged = path.rename(Path(folder, path.name))
            self.format.mend(DamagedRecording(damaged, whole, topics, joiner.rows() if joiner.needs_rows else ()), path)

    def _follow(self, joiner: Joiner, pieces: Iterator[RecipePiece]) -> tuple[list[range], bool]:
        """Returns the stretches of the written file that a walk can trust, and whether no piece was missing."""
        whole: list[range] = []
        start: int | None = 0
        has_gaps = has_end = False
        for piece in pieces:
            require(piece.offset >= joiner.position and not has_end, f"the pieces of {self.name} overlap")
            if piece.offset > joiner.position:
                require(self.may_be_damaged, f"a piece of {self.name} is missing")
                whole += [] if start is None else [range(start, joiner.written_bytes)]
                joiner.skip_to(piece.offset)
                start, has_gaps = None, True
            if start is None and piece.at_boundary:
                start = joiner.written_bytes
            joiner.follow(piece.recipe)
            has_end = piece.last
        whole += [] if start is None else [range(start, joiner.written_bytes)]
        return [stretch for stretch in whole if stretch], has_end and not has_gaps

    def _check(self, joiner: Joiner) -> None:
        """A file that is not lossy has scans of another size only if the decoder was told to leave out fields."""
        if self.original and (self.original.fidelity == Fidelity.LOSSY or not joiner.resized):
            check_hash(self.name, joiner.hash.digest(), self.original.kept_sha256 or self.original.sha256)
