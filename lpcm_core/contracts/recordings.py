"""A recording is a format with many scans in a file, among other messages."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, runtime_checkable

from ..kit.findings import Finding, Topic
from ..scans import Scan
from .formats import Format, Input


@runtime_checkable
class Recording(Format, Protocol):
    """A format with many scans in a file. It keeps the rest in a journal: the attachment "NAME\\0ID"."""

    def restore(self, journal: Iterable[bytes], take: Callable[[str, str], Scan | None], path: Path) -> None:
        """Rebuild a file. `take` gives a track's scans in order, by track and name; None for one that was lost."""

    def export(self, scans: Iterable[Scan], path: Path) -> None:
        """Write a new file of the scans of one track, which come with their headers whichever format read them."""


@dataclass(frozen=True)
class Survey:
    """What a quick look at a recording shows."""

    cloud_topics: frozenset[str]
    start_ns: int | None  # log times
    end_ns: int | None
    has_packets: bool = False  # so many that the recording is worth taking apart even if it has no clouds


@dataclass(frozen=True)
class DamagedRecording:
    """A recording as far as a recovered archive still has it. Zeros stand for what is lost, scans too."""

    path: Path
    whole: Sequence[range]  # each starts at a boundary
    topics: Sequence[Topic]  # of the original, if they are known
    rows: Iterable[tuple[int, bytes | None]]  # as for `refill`


@runtime_checkable
class MappedRecording(Recording, Protocol):
    """A recording whose format points at the bytes of its scans. The core keeps all others, so it needs no journal."""

    def survey(self, path: Path) -> Survey: ...

    def findings(self, source: Input) -> Iterator[Finding]:
        """The scans, where their bytes lie, and the numbers that must change if those bytes do."""

    def rebuilt(self, scan: Scan) -> bytes:
        """The bytes that take the place of a scan which has lost fields."""

    def refill(self, path: Path, rows: Iterable[tuple[int, bytes | None]]) -> None:
        """For a database: replace the bytes of some rows, or with None delete them."""

    def mend(self, damaged: DamagedRecording, path: Path) -> None:
        """Write a valid file of all the messages that are still whole."""

    def digest(self, path: Path) -> bytes:
        """A hash of the topics, times and bytes of the messages in their order, less the bytes of clouds."""


@runtime_checkable
class JoinsMessages(Protocol):
    """Optional: a recording format that may make one scan of several small messages."""

    def messages_of(self, scan: Scan) -> Iterator[Scan]:
        """A scan for each message of a joined one, in order, with that message's stamp."""
