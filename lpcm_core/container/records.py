"""The layout of every record. Each may grow at its end, and a reader ignores what it does not know."""

from enum import IntEnum

from construct import (
    Array,
    Bytes,
    Computed,
    Const,
    Float64l,
    GreedyBytes,
    If,
    Int8ul,
    Int16ul,
    Int32ul,
    Int64sl,
    Int64ul,
    Prefixed,
    PrefixedArray,
    StringEncoded,
    Struct,
    VarInt,
    this,
)

MAGIC = b"\x89LPCM\r\n\x1a"
SYNC = b"\xa7LR\xe1"
VERSION = 1
MUST_UNDERSTAND = 1  # a flag of a record's head


class Type(IntEnum):
    HEADER = 1
    TRACK = 2
    SCHEMA = 3
    PLUGIN = 4
    TEMPLATE = 5
    FRAME = 6
    CHUNK = 7
    POSES = 8
    INDEX = 9
    FOOTER = 10
    PACKETS = 11


RESOURCES = (Type.TRACK, Type.SCHEMA, Type.PLUGIN, Type.TEMPLATE)
CHUNKS = (Type.CHUNK, Type.PACKETS)
SKIPPABLE = (Type.POSES, Type.INDEX)

Blob = Prefixed(VarInt, GreedyBytes)
Text = StringEncoded(Blob, "utf8")
Counts = PrefixedArray(VarInt, VarInt)

Head = Struct("sync" / Const(SYNC), "type" / Int8ul, "flags" / Int8ul, "size" / Int64ul)
Header = Struct("version" / Int16ul)
Resource = Struct("id" / VarInt, "deflated" / Blob)

Track = Struct(
    "name" / Blob,
    "format" / Text,
    "frame" / Text,
    "scale" / Array(3, Float64l),
    "offset" / Array(3, Float64l),
    "max_error" / Float64l,
    "reordered" / Int8ul,
)
Field = Struct("name" / Text, "type" / Text, "offset" / VarInt, "shape" / Counts)
Schema = Struct("size" / VarInt, "plain" / Int8ul, "fields" / PrefixedArray(VarInt, Field))
Plugin = Struct(
    "kind" / Text, "id" / Text, "version" / VarInt, "parameters" / Text, "summary" / Text, "data" / Blob
)  # fmt: skip
Template = Struct("data" / Blob)

HAS_STAMP, HAS_POSE, POSE_ESTIMATED, HAS_SOURCE = 1, 2, 4, 8

Part = Struct("layout" / VarInt, "count" / VarInt, "streams" / Blob)
Frame = Struct(
    "track" / VarInt,
    "gop_first" / VarInt,
    "gop_size" / VarInt,
    "position" / VarInt,
    "number" / Computed(this.gop_first + this.position),
    "references" / Counts,
    "schema" / VarInt,
    "coder" / VarInt,
    "predictors" / Counts,
    "shape" / Counts,
    "name" / Blob,
    "flags" / Int8ul,
    "stamp_ns" / If(this.flags & HAS_STAMP, Int64sl),
    "pose" / If(this.flags & HAS_POSE, Bytes(56)),
    "source" / If(this.flags & HAS_SOURCE, Struct("template" / VarInt, "header_size" / VarInt, "deflated" / Blob)),
    "parts" / PrefixedArray(VarInt, Part),
)

Piece = Struct("path" / Blob, "start" / VarInt, "size" / VarInt)
Chunk = Struct("pieces" / PrefixedArray(VarInt, Piece), "compressed" / Blob)
Packets = Struct(
    "pieces" / PrefixedArray(VarInt, Piece),
    "coder" / VarInt,
    "plain_size" / VarInt,
    "compressed" / Blob,
    "groups" / PrefixedArray(VarInt, Blob),
)

Table = Struct("rows" / VarInt, "width" / VarInt, "deflated" / Blob)
Poses = Struct("table" / Table)
Index = Struct("resources" / Table, "gops" / Table, "frames" / Table, "pieces" / Table, "names" / Blob)
Footer = Struct("poses" / Int64ul, "index" / Int64ul)

Checksum = Int32ul

LAYOUTS = {
    Type.HEADER: Header,
    Type.TRACK: Track,
    Type.SCHEMA: Schema,
    Type.PLUGIN: Plugin,
    Type.TEMPLATE: Template,
    Type.FRAME: Frame,
    Type.CHUNK: Chunk,
    Type.PACKETS: Packets,
    Type.POSES: Poses,
    Type.INDEX: Index,
    Type.FOOTER: Footer,
}
