"""What a file holds, and where its bytes go. It needs no plugin."""

import math
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from lpcm_core.container import tables
from lpcm_core.container.archive import Archive
from lpcm_core.container.frames import Frame
from lpcm_core.container.resources import Resource, StoredTrack
from lpcm_core.container.streams import unpack_streams
from lpcm_core.contracts import Role
from lpcm_core.errors import DamagedError
from lpcm_core.kit.schema import Schema
from lpcm_core.originals.catalogue import PacketStream, read_catalogue
from lpcm_core.reader import Reader
from lpcm_core.registry import PluginRecord
from lpcm_core.storage import Location

SAMPLED_GOPS = 32  # of a track, for its bytes by stream


@dataclass(frozen=True)
class TrackSummary:
    name: str
    format: str
    frame: str
    max_error_m: float
    reordered: bool
    scans: int
    points: int
    bytes: int
    posed: int
    estimated: int
    seconds: float | None
    sampled_scans: int  # those that the entries below describe
    sampled_points: int
    fields: list[str]
    layouts: dict[str, int]  # points by layout
    plugins: list[str]
    streams: dict[str, int]  # bytes


@dataclass(frozen=True)
class Summary:
    version: int
    bytes: int
    tracks: list[TrackSummary]
    attachments: int
    attachment_bytes: int  # before compression
    attachment_stored_bytes: int
    packets: list[PacketStream]  # of all recordings together; their bytes are among the attachments'

    @property
    def points(self) -> int:
        return sum(track.points for track in self.tracks)


def stream_name(role: int, schema: Resource | None) -> str:
    if role < Role.FIELD:
        return Role(role).name.lower() if role in Role else f"role {role}"
    if isinstance(schema, Schema) and role - Role.FIELD < len(schema.others):
        return f"field {schema.others[role - Role.FIELD].field or '(padding)'}"
    return f"column {role - Role.FIELD}"


def bytes_by_stream(frame: Frame, schema: Resource | None) -> Counter[str]:
    sizes: Counter[str] = Counter()
    for part in frame.parts:
        for role, data in unpack_streams(part.streams):
            sizes[stream_name(role, schema)] += len(data)
    return sizes


def summarise(source: Location, sampled_gops: int = SAMPLED_GOPS) -> Summary:
    with Reader(source) as reader:
        archive = reader.archive
        pieces = [row for path in reader.attachments for row in archive.attachments[path]]
        files = {path.partition("\0")[0] for path in reader.attachments}  # a recording's remainder has many
        return Summary(
            version=archive.version,
            bytes=archive.size,
            tracks=[_track(archive, stored, sampled_gops) for stored in archive.tracks.values()],
            attachments=len(files),
            attachment_bytes=int(archive.index.pieces["size"][pieces].sum(dtype=np.int64)),
            attachment_stored_bytes=_chunk_bytes(archive),
            packets=_packets(archive),
        )


def _packets(archive: Archive) -> list[PacketStream]:
    counts: Counter[PacketStream] = Counter()
    with suppress(DamagedError):  # all else can still be told
        for original in read_catalogue(archive):
            counts.update({replace(stream, count=0): stream.count for stream in original.packets})
    streams = [replace(kind, count=count) for kind, count in counts.items()]
    return sorted(streams, key=lambda stream: -stream.count * stream.size)


def _chunk_bytes(archive: Archive) -> int:
    """The index has no sizes of chunks, but each ends where the next thing that it lists starts."""
    index = archive.index
    starts = np.unique([*index.pieces["chunk"], *index.gops["offset"], *index.resources["offset"], archive.tail])
    is_chunk = np.isin(starts[:-1], index.pieces["chunk"])
    return int(np.diff(starts)[is_chunk].sum())


def _gop_bytes(gops: np.ndarray) -> int:
    return int((gops["end"] - gops["offset"]).sum())


def _track(archive: Archive, stored: StoredTrack, sampled_gops: int) -> TrackSummary:
    index = archive.index
    gops = np.array(archive.gops_by_track[stored.track.name])
    rows = np.concatenate([index.gop_rows[gop] + np.arange(index.gops["size"][gop]) for gop in gops])
    poses = archive.poses[rows]
    stamps = poses["stamp_ns"][poses["has_stamp"] != 0].tolist()

    sample = gops[:: math.ceil(len(gops) / sampled_gops)].tolist() if sampled_gops else []
    frames = [archive.frame(gop, position) for gop in sample for position in range(index.gops["size"][gop])]
    streams: Counter[str] = Counter()
    layouts: Counter[str] = Counter()
    for frame in frames:
        streams.update(bytes_by_stream(frame, archive.resource(frame.schema)))
        for part in frame.parts:
            layouts[_plugin_name(archive.resource(part.layout))] += part.count
    streams["frame records"] = _gop_bytes(index.gops[sample]) - streams.total()

    schemas = [archive.resource(frame.schema) for frame in frames]
    fields = [field for schema in schemas if isinstance(schema, Schema) for field in schema.fields]
    plugins = [archive.resource(id) for frame in frames for id in (frame.coder, *frame.predictors)]
    return TrackSummary(
        name=stored.track.name,
        format=stored.track.format,
        frame=stored.track.frame,
        max_error_m=stored.max_error,
        reordered=stored.reordered,
        scans=len(poses),
        points=int(index.frames["points"][rows].sum(dtype=np.int64)),
        bytes=_gop_bytes(index.gops[gops]),
        posed=int(np.count_nonzero(poses["state"] != tables.ABSENT)),
        estimated=int(np.count_nonzero(poses["state"] == tables.ESTIMATED)),
        seconds=(max(stamps) - min(stamps)) / 1e9 if stamps else None,
        sampled_scans=len(frames),
        sampled_points=sum(frame.count for frame in frames),
        fields=list(dict.fromkeys(f"{field.name} {np.dtype(field.type).name}" for field in fields)),
        layouts=dict(layouts),
        plugins=list(dict.fromkeys(map(_plugin_name, plugins))),
        streams=dict(streams.most_common()),
    )


def _plugin_name(record: Resource) -> str:
    if not isinstance(record, PluginRecord):
        return "?"
    return f"{record.id} ({record.summary})" if record.summary else record.id
