"""The catalogue: an entry for each file, folder and link of the input (spec/originals.md, "The catalogue").

It is stored in blocks, each an attachment of its own, so that damage to one costs only its entries' times and hashes.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import IntEnum

from ..container.archive import Archive
from ..container.resources import name_bytes, name_text
from ..errors import DamagedError, require
from ..kit.findings import Topic
from ..kit.wire import Cursor, Packer
from ..scans import Attachment

CATALOGUE_ID = "files"
RECOVERED = f"recovered\0{CATALOGUE_ID}"  # an empty block: `recover` wrote this archive, so parts may be missing
BLOCK_ENTRIES = 1024
BLOCK_BYTES = 1 << 20


class Form(IntEnum):
    """How a file is stored."""

    ATTACHED = 0  # as the attachment of its path
    PIECES = 1  # as recipe pieces
    COPIED = 2  # as one scan, and the recipe in `details`
    COLUMNS = 3  # as the fields of one scan that `details` names
    SPELLED = 4  # as one scan in the text style of `details`, and a patch
    WRITTEN = 5  # as one scan that its format writes, and a patch
    JOURNAL = 6  # as scans and the journal of the format that `details` names
    MERGED = 7  # within the database that it was a companion of
    FOLDER = 8
    LINK = 9  # to the path in `details`


class Fidelity(IntEnum):
    """What comes back, and so what `kept_sha256` is the hash of."""

    EXACT = 0  # every byte
    EXPANDED = 1  # its content, compressed anew
    LOSSY = 2  # all but what the encoder's options gave up


@dataclass(frozen=True)
class PacketStream:
    """What an encoder found in a recording. It is for people, and restoring needs none of it."""

    name: str  # a topic or a flow
    size: int  # of a packet, with whatever wraps it
    count: int
    maker: str = ""
    lasers: int = 0  # 0 if the packets have no cells
    echoes: int = 0


@dataclass(frozen=True, slots=True)
class Original:
    path: str
    form: Form
    fidelity: Fidelity = Fidelity.EXACT
    size: int = 0
    expanded_size: int = 0
    modified_ns: int | None = None
    mode: int = 0  # its permission bits, or 0 if they are not known
    sha256: bytes = b""
    kept_sha256: bytes = b""
    tracks: tuple[str, ...] = ()  # those that have its scans
    scan: str = ""  # the name of its one scan, if that is not its path
    details: bytes = field(default=b"", repr=False)
    patch: bytes = field(default=b"", repr=False)
    topics: tuple[Topic, ...] | None = None  # None unless it is a recording
    packets: tuple[PacketStream, ...] = ()

    @property
    def has_one_scan(self) -> bool:
        return self.form in (Form.COPIED, Form.COLUMNS, Form.SPELLED, Form.WRITTEN)


def _pack_time(packer: Packer, time_ns: int | None) -> None:
    """Seconds and nanoseconds apart, since a log time may take all of 64 bits."""
    packer.count(time_ns is not None)
    if time_ns is not None:
        packer.integers(divmod(time_ns, 10**9))


def _parse_time(cursor: Cursor) -> int | None:
    if not cursor.count(1):
        return None
    seconds, nanoseconds = cursor.integers(2)
    return seconds * 10**9 + nanoseconds


def _pack(original: Original) -> bytes:
    packer = Packer().blob(name_bytes(original.path)).count(original.form).count(original.fidelity)
    packer.count(original.size).count(original.expanded_size if original.fidelity else 0)
    _pack_time(packer, original.modified_ns)
    packer.count(original.mode).blob(original.sha256).blob(original.kept_sha256)
    packer.count(len(original.tracks))
    for track in original.tracks:
        packer.blob(name_bytes(track))
    packer.blob(name_bytes(original.scan)).blob(original.details).blob(original.patch)
    packer.count(0 if original.topics is None else len(original.topics) + 1)
    for topic in original.topics or ():
        for text in (topic.name, topic.type, topic.encoding):
            packer.blob(name_bytes(text))
        packer.integers([topic.id]).count(topic.count)
        _pack_time(packer, topic.start_ns)
        _pack_time(packer, topic.end_ns)
    if original.packets:
        packer.count(len(original.packets))
    for stream in original.packets:
        packer.blob(name_bytes(stream.name)).count(stream.size).count(stream.count)
        packer.blob(name_bytes(stream.maker)).count(stream.lasers).count(stream.echoes)
    return bytes(packer)


def _parse_stream(cursor: Cursor) -> PacketStream:
    name, size, count = name_text(cursor.blob()), cursor.count(), cursor.count()
    return PacketStream(name, size, count, name_text(cursor.blob()), cursor.count(), cursor.count())


def _parse_topic(cursor: Cursor) -> Topic:
    name, type, encoding = (name_text(cursor.blob()) for _ in range(3))
    (id,) = cursor.integers(1)
    return Topic(name, type, encoding, id, cursor.count(), _parse_time(cursor), _parse_time(cursor))


def _parse(cursor: Cursor) -> Original:
    path = name_text(cursor.blob())
    form, fidelity = cursor.count(), cursor.count()
    require(form in Form and fidelity in Fidelity, f"{path!r} is stored in a way that needs a newer LPCM")
    size, expanded_size = cursor.count(), cursor.count()
    return Original(
        path=path,
        form=Form(form),
        fidelity=Fidelity(fidelity),
        size=size,
        expanded_size=expanded_size if fidelity else size,
        modified_ns=_parse_time(cursor),
        mode=cursor.count(0o777),
        sha256=cursor.blob(),
        kept_sha256=cursor.blob(),
        tracks=tuple(name_text(cursor.blob()) for _ in range(cursor.count())),
        scan=name_text(cursor.blob()),
        details=cursor.blob(),
        patch=cursor.blob(),
        topics=tuple(_parse_topic(cursor) for _ in range(count - 1)) if (count := cursor.count()) else None,
        packets=tuple(_parse_stream(cursor) for _ in range(cursor.count() if cursor else 0)),
    )


class CatalogueBuilder:
    """Gathers entries, and gives each block once it is full."""

    def __init__(self) -> None:
        self._block = Packer()
        self._entries = 0
        self._blocks = 0

    def add(self, original: Original) -> Iterator[Attachment]:
        self._block.blob(_pack(original))
        self._entries += 1
        if self._entries >= BLOCK_ENTRIES or len(self._block) >= BLOCK_BYTES:
            yield from self.finish()

    def finish(self) -> Iterator[Attachment]:
        if self._entries:
            yield Attachment(f"{self._blocks}\0{CATALOGUE_ID}", bytes(self._block))
            self._block, self._entries = Packer(), 0
            self._blocks += 1


def is_catalogue(attachment: str) -> bool:
    return attachment.partition("\0")[2] == CATALOGUE_ID


def is_recovered(archive: Archive) -> bool:
    return RECOVERED in archive.attachments


def read_catalogue(archive: Archive) -> Iterator[Original]:
    """Every entry, in the order of writing. An archive that `Writer` alone wrote has none."""
    for path in filter(is_catalogue, archive.attachments):
        cursor = Cursor(b"".join(archive.attachment(path)))
        while cursor:
            try:
                entry = cursor.blob()
            except DamagedError:
                if is_recovered(archive):  # the block lost its end
                    break
                raise
            yield _parse(Cursor(entry))
