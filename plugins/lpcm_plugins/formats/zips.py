"""Zip files as their members' contents and a layout, from which they are made again.

One whose members are all stored comes back byte for byte: the layout has all its other bytes, and only the members'
checksums are renewed. Any other is written anew, with the same names, times, attributes and comments.
"""

import io
import struct
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field

from lpcm_core.errors import LpcmError, NoScans

from .splicing import with_runs, without_runs

LOCAL = struct.Struct("<26xHH")  # a member's own head: the sizes of its name and its extra bytes end it
CENTRAL = struct.Struct("<28xHHH12x")  # its entry in the directory: the sizes of those two and of its comment
LOCAL_CRC_AT, CENTRAL_CRC_AT = 14, 16
HAS_DESCRIPTOR = 8  # the flag of a member whose checksum and sizes follow its data
DESCRIPTOR_MAGIC, END_MAGIC = b"PK\x07\x08", b"PK\x05\x06"
MOST_DESCRIPTOR_BYTES = 24
END_BYTES = 22  # of the last record, before the file's comment
FAULTS = (zipfile.BadZipFile, zlib.error, struct.error, EOFError, ValueError, NotImplementedError, RuntimeError)


@dataclass(frozen=True)
class Member:
    """Its bytes are text in Latin-1, so that it is JSON."""

    name: str
    method: int = zipfile.ZIP_STORED
    time: Sequence[int] = (1980, 1, 1, 0, 0, 0)
    system: int = 3
    attributes: int = 0o600 << 16
    comment: str = ""
    extra: str = ""
    offset: int = 0  # of its data, in a file that comes back byte for byte
    crc_offsets: Sequence[int] = ()  # likewise


@dataclass(frozen=True)
class Layout:
    members: Sequence[Member]
    comment: str = ""
    rest: bytes | None = field(default=None, repr=False)  # all but the members' data; None if any is compressed


def _data_offset(data: bytes, info: zipfile.ZipInfo) -> int:
    return info.header_offset + LOCAL.size + sum(LOCAL.unpack_from(data, info.header_offset))


def _crc_offsets(data: bytes, info: zipfile.ZipInfo, entry: int) -> list[int]:
    """Where a member's checksum stands: in the directory's `entry`, and before or after its data."""
    own = info.header_offset + LOCAL_CRC_AT
    if info.flag_bits & HAS_DESCRIPTOR:
        own = _data_offset(data, info) + info.compress_size
        own += len(DESCRIPTOR_MAGIC) * data.startswith(DESCRIPTOR_MAGIC, own)
    return [at for at in (own, entry + CENTRAL_CRC_AT) if data.startswith(info.CRC.to_bytes(4, "little"), at)]


def _check_nothing_hidden(data: bytes, archive: zipfile.ZipFile) -> None:
    """Only members are written anew, so a file must have no other bytes."""
    infos = archive.infolist()
    starts = [*(info.header_offset for info in infos), archive.start_dir]
    ends = [0, *(_data_offset(data, info) + info.compress_size for info in infos)]
    room = [0, *(MOST_DESCRIPTOR_BYTES * bool(info.flag_bits & HAS_DESCRIPTOR) for info in infos)]
    is_tight = all(0 <= start - end <= most for start, end, most in zip(starts, ends, room))
    if not is_tight or not data.startswith(END_MAGIC, len(data) - END_BYTES - len(archive.comment)):
        raise NoScans("it is compressed, and holds more than its members")


def layout_of(data: bytes, archive: zipfile.ZipFile) -> Layout:
    """`archive` is the open file whose bytes are `data`."""
    infos = archive.infolist()
    is_stored = all(info.compress_type == zipfile.ZIP_STORED for info in infos)
    members, entry = [], archive.start_dir
    for info in infos:
        notes = info.comment.decode("latin-1"), info.extra.decode("latin-1")
        places = (_data_offset(data, info), _crc_offsets(data, info, entry)) if is_stored else (0, [])
        facts = info.compress_type, info.date_time, info.create_system, info.external_attr
        members.append(Member(info.filename, *facts, *notes, *places))
        entry += CENTRAL.size + sum(CENTRAL.unpack_from(data, entry))
    comment = archive.comment.decode("latin-1")
    if not is_stored:
        _check_nothing_hidden(data, archive)
        return Layout(members, comment)
    runs = [(member.offset, info.file_size) for member, info in zip(members, infos)]
    return Layout(members, comment, without_runs(data, runs))


def refilled(layout: Layout, contents: Sequence[bytes]) -> bytes:
    """The very file, but for contents of the sizes that they had."""
    data = with_runs(layout.rest or b"", zip((member.offset for member in layout.members), contents))
    for member, content in zip(layout.members, contents):
        for at in member.crc_offsets:
            data[at : at + 4] = zlib.crc32(content).to_bytes(4, "little")
    return bytes(data)


def written(layout: Layout, contents: Sequence[bytes | None]) -> bytes:
    """A new file. A member whose content is None is left out."""
    file = io.BytesIO()
    try:
        with zipfile.ZipFile(file, "w") as archive:
            archive.comment = layout.comment.encode("latin-1")
            for member, content in zip(layout.members, contents):
                if content is not None:
                    _add(archive, member, content)
    except (*FAULTS, TypeError, AttributeError) as fault:  # the layout comes from an archive
        raise LpcmError(f"its zip file cannot be written: {fault}") from fault
    return file.getvalue()


def _add(archive: zipfile.ZipFile, member: Member, content: bytes) -> None:
    year, month, day, hour, minute, second = member.time
    info = zipfile.ZipInfo(member.name, (year, month, day, hour, minute, second))
    info.compress_type, info.create_system = member.method, member.system
    info.comment, info.extra = member.comment.encode("latin-1"), member.extra.encode("latin-1")
    archive.writestr(info, content)
    info.external_attr = member.attributes  # only now, since writing puts a default in the place of 0
