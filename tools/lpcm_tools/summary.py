"""What a file holds, and where its bytes go. It needs no plugin."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from lpcm_core.container.archive import Archive
from lpcm_core.container.frames import Frame
from lpcm_core.container.resources import Resource
from lpcm_core.container.streams import unpack_streams
from lpcm_core.contracts import Role
from lpcm_core.kit.schema import Schema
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

    @property
    def points(self) -> int:
        return sum(track.points for track in self.tracks)


def stream_name(role: int, schema: Resource | None) -> str:
    if role < Role.FIELD:
        return Role(role).name.lower() if role in tuple(Role) else f"role {role}"
    if isinstance(schema, Schema) and role - Role.FIELD < len(schema.others):
        return f"field {schema.others[role - Role.FIELD].field or '(padding)'}"
    return f"column {role - Role.FIELD}"


def bytes_by_stream(frame: Frame, schema: Resource | None) -> Counter[str]:
    sizes: Counter[str] = Counter()
    for part in frame.parts:
        for role, data in unpack_streams(part.streams):
            sizes[stream_name(role, schema)] += len(data)
    return sizes


def _named(stored: Resource) -> str:
    return f"{stored.id}{f' ({stored.summary})' * bool(stored.summary)}" if isinstance(stored, PluginRecord) else "?"


def _gop_bytes(gops: np.ndarray) -> int:
    return int((gops["end"] - gops["offset"]).sum())


def _track(archive: Archive, id: int, sampled: int) -> TrackSummary:
    index, stored = archive.index, archive.tracks[id]
    gops = np.array(archive.gops_by_track[stored.track.name])
    rows = np.concatenate([index.gop_rows[gop] + np.arange(index.gops["size"][gop]) for gop in gops])
    sample = gops[:: -(-len(gops) // sampled)].tolist() if sampled else []
    frames = [archive.frame(gop, position) for gop in sample for position in range(index.gops["size"][gop])]
    streams: Counter[str] = Counter()
    layouts: Counter[str] = Counter()
    for frame in frames:
        streams.update(bytes_by_stream(frame, archive.resource(frame.schema)))
        for part in frame.parts:
            layouts[_named(archive.resource(part.layout))] += part.count
    streams["frame records"] = _gop_bytes(index.gops[sample]) - streams.total()
    schemas = [schema for frame in frames if isinstance(schema := archive.resource(frame.schema), Schema)]
    poses = archive.poses[rows]
    stamps = poses["stamp_ns"][poses["has_stamp"] != 0].tolist()
    return TrackSummary(
        name=stored.track.name,
        format=stored.track.format,
        frame=stored.track.frame,
        max_error_m=stored.max_error,
        reordered=stored.reordered,
        scans=len(poses),
        points=int(index.frames["points"][rows].sum(dtype=np.int64)),
        bytes=_gop_bytes(index.gops[gops]),
        posed=int(np.count_nonzero(poses["state"])),
        estimated=int(np.count_nonzero(poses["state"] == 2)),
        seconds=(max(stamps) - min(stamps)) / 1e9 if stamps else None,
        sampled_scans=len(frames),
        sampled_points=sum(frame.count for frame in frames),
        fields=list({f"{f.name} {np.dtype(f.type).name}": 0 for schema in schemas for f in schema.fields}),
        layouts=dict(layouts),
        plugins=list({_named(archive.resource(id)): 0 for frame in frames for id in (frame.coder, *frame.predictors)}),
        streams=dict(streams.most_common()),
    )


def summarise(source: Location, sampled_gops: int = SAMPLED_GOPS) -> Summary:
    with Reader(source) as reader:
        archive = reader.archive
        index = archive.index
        starts = np.unique([*index.pieces["chunk"], *index.gops["offset"], *index.resources["offset"], archive.tail])
        stored = np.diff(starts)[np.isin(starts[:-1], index.pieces["chunk"])].sum()
        tracks = [_track(archive, id, sampled_gops) for id in archive.tracks]
        rows = [row for path in reader.attachments for row in archive.attachments[path]]
        original = int(index.pieces["size"][rows].sum(dtype=np.int64))
        files = {path.partition("\0")[0] for path in reader.attachments}  # a recording's remainder has many
        return Summary(archive.version, archive.size, tracks, len(files), original, int(stored))
