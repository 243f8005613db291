"""What frames share and name by id: tracks, schemas, plugins with their models, and source templates."""

import functools
import math
import re
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Any

from construct import Container

from ..errors import DamagedError, LpcmError, require
from ..kit import limits
from ..kit.deflating import deflate, inflate
from ..kit.schema import Field, Schema
from ..registry import STORED_KINDS, PluginRecord
from ..scans import Track
from . import records
from .framing import Record, parse, seal
from .records import Type

FIELD_TYPE = re.compile(r"[<>|][biufcSUVmM][0-9]{1,4}(\[[0-9a-zA-Z]{1,8}\])?")  # as numpy spells one: "<f4"


@dataclass(frozen=True)
class StoredTrack:
    """A track, and what its encoder was allowed to give up."""

    track: Track
    max_error: float = 0.0
    reordered: bool = False


@dataclass(frozen=True)
class Template:
    """One scan's header and trailer, which the others are compressed against."""

    data: bytes = field(repr=False)


type Resource = StoredTrack | Schema | PluginRecord | Template


def name_bytes(name: str) -> bytes:
    """A name's UTF-8 bytes. A file name in another encoding keeps the bytes it had."""
    try:
        return name.encode(errors="surrogateescape")
    except UnicodeEncodeError as fault:
        raise LpcmError(f"the name {name!a} is not valid text") from fault


def name_text(name: bytes) -> str:
    return name.decode(errors="surrogateescape")


def _fields(resource: Resource) -> tuple[Type, dict[str, Any]]:
    fields = asdict(resource)
    if isinstance(resource, StoredTrack):
        return Type.TRACK, fields | fields["track"] | {"name": name_bytes(resource.track.name)}
    record_types = {Schema: Type.SCHEMA, PluginRecord: Type.PLUGIN, Template: Type.TEMPLATE}
    return record_types[type(resource)], fields


@functools.lru_cache(maxsize=8)
def resource_record(id: int, resource: Resource) -> bytes:
    """The last few are kept: a program that compresses small clouds one by one names the same ones each time."""
    type, fields = _fields(resource)
    body = records.LAYOUTS[type].build(fields)
    if len(body) > limits.RESOURCE_BYTES:
        raise LpcmError(f"a {type.name.lower()} may take at most {limits.RESOURCE_BYTES} bytes")
    return seal(type, records.Resource.build({"id": id, "deflated": deflate(body)}))


def is_scaling(scale: tuple[float, ...], offset: tuple[float, ...]) -> bool:
    return all(1e-30 < abs(unit) < 1e30 for unit in scale) and all(map(math.isfinite, offset))


def parse_resource(record: Record) -> tuple[int, Resource]:
    require(record.type in records.RESOURCES, f"the record at byte {record.offset} is not a resource")
    wrapper = parse(records.Resource, record.body)
    body = inflate(wrapper.deflated, limits.RESOURCE_BYTES)
    found = parse(records.LAYOUTS[Type(record.type)], body)
    return wrapper.id, _BUILDERS[Type(record.type)](found)


def _track(found: Container) -> StoredTrack:
    track = Track(name_text(found.name), found.format, tuple(found.scale), tuple(found.offset), found.frame)
    require(is_scaling(track.scale, track.offset), "a track's scale or offset is out of range")
    return StoredTrack(track, found.max_error, bool(found.reordered))


def _schema(found: Container) -> Schema:
    require(all(FIELD_TYPE.fullmatch(field.type) for field in found.fields), "a field is of an unknown type")
    fields = tuple(Field(field.name, field.type, field.offset, tuple(field.shape)) for field in found.fields)
    try:
        return Schema(fields, found.size, bool(found.plain))
    except LpcmError as fault:
        raise DamagedError(f"damaged file: {fault}") from fault


def _plugin(found: Container) -> PluginRecord:
    require(found.kind in STORED_KINDS, "a plugin is of an unknown kind")
    return PluginRecord(found.kind, found.id, found.version, found.parameters, found.data, found.summary)


_BUILDERS: dict[Type, Callable[[Container], Resource]] = {
    Type.TRACK: _track,
    Type.SCHEMA: _schema,
    Type.PLUGIN: _plugin,
    Type.TEMPLATE: lambda found: Template(found.data),
}
