"""What a later version may add to a file, and a decoder must ignore."""

from collections.abc import Iterator
from dataclasses import replace

from lpcm_core.container.framing import opening
from lpcm_core.container.records import MAGIC
from lpcm_core.contracts import Role

from ..editing import Draft, Stream, unknown_record, written
from ..scenes import line

UNKNOWN_ROLE_STREAM = b"\x0c\x03new"  # its role, its size and its bytes
SPARE_RANGE_STREAM = b"\x05\x01\x07"


def streams() -> Iterator[Stream]:
    draft = Draft.of(written([line(60)]))
    grown = draft.content(draft.last.schema, _longer).stream(Role.GRID, 0, _longer)
    grown = grown.part(streams=UNKNOWN_ROLE_STREAM + grown.last.parts[0].streams + SPARE_RANGE_STREAM)

    second_header = opening()[len(MAGIC) :]
    second_track = grown.resources[draft.last.track]
    grown = replace(grown, before=unknown_record(False) + second_header + second_track, tail=b"more")
    yield Stream("grown", grown.build(), "ignored records and fields, copies", "container registry")

    yield Stream("no-scans", written([]), "no scans", "container")


def _longer(data: bytes) -> bytes:
    return data + b"more"
