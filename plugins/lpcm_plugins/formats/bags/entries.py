"""What every kind of bag is made of, as its walk gives it and as its writer takes it."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from lpcm_core.kit.findings import Finding
from lpcm_core.kit.windows import Window

JOINED_IDS = 1 << 32  # added to the ids of each further recording that was joined on to the first


class Channel(NamedTuple):
    id: int
    topic: str
    type: str  # as ROS 2 spells it
    encoding: str  # of its messages: "ros1", "cdr" or another
    details: dict[str, Any]  # whatever else its kind of bag keeps
    data: bytes = b""  # its type's definition


class Message(NamedTuple):
    channel: int
    log_ns: int
    publish_ns: int
    sequence: int
    scan: tuple[str, str] | None = None  # in a journal: the track and the name of the scan that stands for `data`
    data: bytes = b""


class Extra(NamedTuple):
    """Anything else: a header, an attachment, a metadata record, a table."""

    kind: str
    details: Any
    data: bytes = b""


type Entry = Channel | Message | Extra


@dataclass(slots=True)
class Located:
    """A message whose bytes are read only if they are wanted."""

    channel: int
    log_ns: int
    publish_ns: int
    sequence: int
    window: Window
    offset: int
    size: int
    lead: int  # how many bytes of its record come before it

    def read(self) -> bytes:
        return self.window.read(self.offset, self.size)

    def peek(self, size: int) -> bytes:
        return self.window.read(self.offset, min(size, self.size))

    def ranges(self, start: int, size: int) -> list[int]:
        """Where some of its bytes lie, as `Packets` lists them. A `start` below 0 reaches into its record's head."""
        return [self.offset + start, size]

    def message(self, data: bytes) -> Message:
        return Message(self.channel, self.log_ns, self.publish_ns, self.sequence, None, data)


class Times(NamedTuple):
    """The log times that a chunk says it spans."""

    start_ns: int
    end_ns: int


class Flaw(NamedTuple):
    """Something that a walk could not read."""

    cause: str
    hides_structure: bool = False  # an index may lie in what was passed over, so no byte of the file may move


type Event = Channel | Extra | Located | Times | Flaw | Finding


def text_of(data: bytes) -> str:
    """Names in bags are meant to be UTF-8. Others keep their bytes."""
    return data.decode(errors="surrogateescape")


def ros2_spelling(type: str) -> str:
    return type.replace("/", "/msg/") if type.count("/") == 1 else type
