"""What reading an input gives to the writer, and what it needs to know of the writer."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from lpcm_core.errors import OptionError
from lpcm_core.originals.catalogue import Original
from lpcm_core.scans import Attachment, Scan

if TYPE_CHECKING:
    from lpcm_core.packets.chunk import Group

log = logging.getLogger("lpcm")


@dataclass(frozen=True)
class Apart:
    """A whole attachment that shares its chunk with no other."""

    path: str
    data: bytes
    packets: Sequence[Group] = ()


@dataclass(frozen=True)
class TrackEnd:
    name: str


type Item = Scan | Attachment | Apart | Original | TrackEnd


@dataclass(frozen=True)
class Losses:
    """What the writer's options give up."""

    moves: bool = False  # points may move, or change their order
    fields: Sequence[str] | None = None  # those that are kept

    def __bool__(self) -> bool:
        return self.moves or self.fields is not None

    def drops(self, names: Sequence[str]) -> bool:
        return self.fields is not None and not set(names) <= set(self.fields)


@dataclass
class Notices:
    """Gathers what is odd about the file that is being read, and says it in one message. If `strict`, it stops."""

    strict: bool = False
    quiet: bool = False
    said: list[str] = field(default_factory=list)
    _subject: str = ""
    _causes: list[str] = field(default_factory=list)

    def start(self, subject: str) -> None:
        self._subject, self._causes = subject, []

    def warn(self, cause: str) -> None:
        if self.strict:
            raise OptionError(f"{self._subject}: {cause}")
        if cause not in self._causes:
            self._causes.append(cause)

    def end(self, outcome: str) -> None:
        if self._causes:
            self.said.append(f"{self._subject}: {'; '.join(self._causes)}; {outcome}")
            if not self.quiet:
                log.warning("%s", self.said[-1])
        self._causes = []
