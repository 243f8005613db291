"""The streams that a decoder must refuse. Each breaks one rule, under right checksums unless those are the rule."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from lpcm_core.container import records
from lpcm_core.container.chunks import Piece, chunk_record
from lpcm_core.container.frames import Source
from lpcm_core.container.framing import opening, seal
from lpcm_core.contracts import Role
from lpcm_core.kit.deflating import deflate
from lpcm_core.kit.wire import Cursor, Packer
from lpcm_core.scans import Scan
from lpcm_plugins.coders.neural.taps import PlaneModel
from lpcm_plugins.layouts.beams.calibration import Calibration
from lpcm_plugins.networks.weights import Layer

from .editing import Draft, Stream, unknown_record, written
from .scenes import fitted, line, random_model, random_networks, sector, with_fields

type Cases = dict[str, Draft | bytes]


def counts(*values: int) -> Packer:
    packer = Packer()
    for value in values:
        packer.count(value)
    return packer


def at(index: int, value: int) -> Callable[[bytes], bytes]:
    return lambda data: data[:index] + bytes([value]) + data[index:][1:]


def constant(value: int) -> Packer:
    return counts(0).integers([value])


def _container(small: Draft) -> Cases:
    file, frame = small.build(), small.last
    source = Draft.of(written([Scan(line(9), header=b"head")]))
    pair = Draft.of(written([line(9), line(8)]))
    assert source.last.source

    def field(index: int, **changes: Any) -> Draft:
        return small.resource(
            frame.schema, fields=lambda old: [each | (changes if at == index else {}) for at, each in enumerate(old)]
        )

    def chunk(piece: Piece, data: bytes) -> Draft:
        return replace(small, before=chunk_record([piece], data))

    return {
        "magic": at(1, 0)(file),
        "version": records.MAGIC + seal(records.Type.HEADER, b"\2\0") + file[len(opening()) :],
        "no-header": records.MAGIC + file[len(opening()) :],
        "sync": at(len(opening()), 0)(file),
        "head-checksum": at(len(opening()) + 14, file[len(opening()) + 14] ^ 1)(file),
        "body-checksum": at(-1, file[-1] ^ 1)(file),
        "cut": file[: len(file) // 2],
        "no-footer": file[:-38],
        "unknown-record": replace(small, before=unknown_record(True)),
        "short-record": small.content(frame.track, lambda content: content[:-9]),
        "endless-count": small.part(streams=b"\xff" * 11),
        "not-utf8": small.content(frame.schema, lambda content: content.replace(b"\tintensity", b"\tintensit\xff")),
        "huge-resource": small.content(frame.schema, lambda content: content + bytes(1 << 24)),
        "missing-resource": small.frame(coder=77),
        "wrong-resource": small.frame(coder=frame.parts[0].layout),
        "scale": small.resource(frame.track, scale=[1, 0, 1]),
        "offset": small.resource(frame.track, offset=[0, np.nan, 0]),
        "field-type": field(3, type="|O8"),
        "field-name": field(3, name="x"),
        "field-overlap": field(3, offset=10),
        "field-outside": field(3, offset=14),
        "no-z": field(2, name="height"),
        "opaque-x": field(0, type="|S4"),
        "not-plain": field(3, name="other").resource(frame.schema, plain=1),
        "point-size": small.resource(frame.schema, size=4097),
        "plugin-kind": small.resource(frame.coder, kind="filter"),
        "plugin-id": small.resource(frame.coder, id="org.example.unknown"),
        "plugin-version": small.resource(frame.coder, version=2),
        "plugin-parameters": small.resource(frame.coder, parameters="[1"),
        "position": small.frame(position=1),
        "gop-size": small.frame(gop_size=257),
        "gop-start": small.frame(gop_first=1),
        "gop-incomplete": small.frame(gop_size=2),
        "gop-twice": pair.frame(position=0),
        "reference-to-itself": pair.frame(references=(1,)),
        "reference-too-early": replace(pair, frames=(replace(pair.frames[0], references=(1,)), pair.last)),
        "references": pair.frame(references=(0,) * 5),
        "dimensions": small.frame(shape=(*frame.shape, *(1,) * 8)),
        "points": small.frame(shape=(1 << 32, 0), parts=()),
        "part-points": small.frame(shape=((1 << 22) + 1,)).part(count=(1 << 22) + 1),
        "empty-part": small.frame(parts=(*frame.parts, replace(frame.parts[0], count=0))),
        "parts-sum": small.frame(shape=(frame.count + 1,)),
        "pose": small.frame(pose=(0, 0, 0, 1.01, 0, 0, 0)),
        "header-size": source.frame(source=replace(source.last.source, header_size=5)),
        "source-cut": source.frame(source=Source(source.last.source.template, 0, deflate(bytes(range(99)))[:-9])),
        "piece-start": chunk(Piece("a", 1, 3), b"abc"),
        "chunk-size": chunk(Piece("a", 0, 2), b"abc"),
        "huge-chunk": chunk(Piece("a", 0, (1 << 24) + 1), bytes((1 << 24) + 1)),
    }


def _frames(small: Draft) -> Cases:
    def adding(role: int, *streams: bytes | bytearray) -> Draft:
        added = b"".join(counts(role).blob(data) for data in streams)
        return small.part(streams=added + small.last.parts[0].streams)

    return {
        "missing-stream": small.stream(Role.CORRECTION, 0, lambda _: None),
        "no-grid": small.stream(Role.GRID, 0, lambda _: None),
        "plane-mode": small.stream(Role.RANGE, 0, b"\4"),
        "wide-ranges": adding(Role.RANGE, b"\3", b"", b""),
        "wide-twice": adding(Role.RANGE, b"\3", b"\3", b""),
        "members-sum": adding(Role.MEMBERS, counts(1), b"", b""),
        "members-negative": adding(Role.MEMBERS, counts(1), constant(-1), constant(small.last.count - 1)),
        "members-outside": adding(Role.MEMBERS, counts(1), constant(1), constant(small.last.count - 1)),
        "correction-form": small.stream(Role.CORRECTION, 1, b"\3"),
        "correction-place": adding(Role.CORRECTION, b"", counts(0, 1), constant(3 * small.last.count), b""),
        "real": adding(Role.CORRECTION, counts(0).reals([np.inf]), b"", b"", counts(0, 0)),
        "hash": small.stream(Role.HASHES, 0, lambda data: data[::-1]),
        "field-hash": small.stream(Role.HASHES, 1, lambda data: data[::-1]),
        "field-form": small.stream(Role.FIELD, 0, b"\4"),
        "field-mapping": small.stream(Role.FIELD, 0, at(1, 3)),
        "field-palette": small.stream(Role.FIELD, 0, counts(1, 2, 0, 0, 0)),
        "field-earlier": small.stream(Role.FIELD, 0, counts(1, 0, 0, 2, 0, 1, 0)),
        "field-source": small.stream(Role.FIELD, 0, counts(2, 0, 0, 2, 0, 0, 24, 0).reals([1])),
        "lattice-divisor": small.stream(Role.FIELD, 0, counts(1, 1, 2).reals([0.5]).count(0).count(0)),
        "sequence-mode": small.stream(Role.GRID, 0, at(0, 2)),
        "sequence-rows": small.stream(Role.GRID, 0, at(1, 0)),
    }


def _rans(small: Draft, beams: Draft) -> Cases:
    def edited(change: Callable[[list[bytes]], list[bytes]]) -> Draft:
        def stream(data: bytes) -> bytes:
            cursor = Cursor(data)
            head, tables, raw, states, words = change(
                [cursor.take(2), cursor.blob(), cursor.blob(), cursor.take(4), cursor.rest()]
            )
            return bytes(Packer(head).blob(tables).blob(raw)) + states + words

        return small.stream(Role.RANGE, 0, stream)

    def changing(index: int, change: Callable[[bytes], bytes]) -> Draft:
        return edited(lambda parts: [change(part) if at == index else part for at, part in enumerate(parts)])

    return {
        "tuning": changing(0, at(1, 32)),
        "tables-cut": changing(1, lambda data: data[:-3]),
        "table-context": changing(1, lambda _: b"\x01\x02\xff\xff"),
        "table-size": changing(1, lambda _: b"\x43\xff\xff\xff"),
        "table-root": changing(1, lambda _: b"\x53\x3f"),
        "raw-bits-cut": changing(2, lambda data: data[:-2]),
        "raw-bits-left": changing(2, lambda data: data + b"\0"),
        "state-low": changing(3, lambda _: b"\1\0\0\0"),
        "words-odd": changing(4, lambda data: data + b"\0"),
        "words-left": changing(4, lambda data: data + b"\0\0"),
        "words-cut": changing(4, lambda data: data[:-2]),
        "mask-bytes-left": beams.stream(Role.MASK, 0, lambda data: data + b"\0"),
    }


def _beams(beams: Draft) -> Cases:
    count = beams.last.count

    def model(**changes: Any) -> Draft:
        def change(data: bytes) -> bytes:
            old = Calibration.unpack(data)
            return replace(
                old, **{name: new(getattr(old, name)) if callable(new) else new for name, new in changes.items()}
            ).pack()

        return beams.resource(beams.last.parts[0].layout, data=change)

    def order(flags: int, lengths: list[int], jumps: list[int]) -> Draft:
        plain = [counts(1).integers(values) for values in (lengths, jumps)]
        return (
            beams.stream(Role.ORDER, 0, counts(flags, len(jumps)))
            .stream(Role.ORDER, 1, plain[0])
            .stream(Role.ORDER, 2, plain[1])
        )

    return {
        "model-sequence": model(sequence=lambda old: old // 2),
        "model-groups": model(groups=(7,)),
        "model-unit": model(range_unit=0.0),
        "model-degrees": model(degrees=1.0),
        "model-decimals": model(decimals=0.5),
        "model-cosine": model(lasers=lambda old: old * 0),
        "model-constant": model(lasers=lambda old: old + 2e9),
        "model-mount": model(mount=np.full((3, 4), 2e9)),
        "model-stride": model(range_stride=0),
        "grid-layers": beams.stream(Role.GRID, 0, at(0, 9)),
        "grid-cells": beams.stream(Role.GRID, 0, counts(1, 1 << 20, 0, 0, 0)),
        "grid-rounded": beams.stream(Role.GRID, 0, at(2, 8)),
        "grid-motion": beams.stream(Role.GRID, 0, lambda data: data[:4] + counts(1, 1).reals([2e3] * 6)),
        "mask-count": beams.stream(Role.MASK, 0, constant(1)),
        "order-sum": order(0, [count - 2], [0]),
        "order-repeats": order(0, [0, count - 2], [0, -1]),
        "order-outside": order(2, [count - 1], [1]),
    }


def _full() -> Cases:
    with random_networks():
        options = {"sensor": fitted(), "fields": "x,y,z"}
        neural = Draft.of(written(sector(1, sweep=0.03), coder="neural", **options))
        surfaces = Draft.of(written(sector(1, sweep=0.03), intra="plane-sphere", **options))
        warped = Draft.of(written(sector(2, sweep=0.05), inter="voxel-flow", **options))
    deflated = Draft.of(written(sector(1, sweep=0.05), coder="deflate", **options))
    known = PlaneModel.unpack(random_model(0))

    def network(*layers: Layer, features: np.ndarray = known.design.features) -> Draft:
        data = PlaneModel.pack(replace(known.design, features=features), layers or known.layers)
        return neural.resource(neural.last.coder, data=bytes(Packer().blob(data).blob(b"")))

    def tokens(sizes: list[int], data: bytes) -> Draft:
        return deflated.stream(Role.RANGE, 0, counts(2, 0, len(sizes), *sizes, 0) + deflate(data))

    first, last = known.layers
    return {
        "tokens-size": tokens([4], bytes(5)),
        "tokens-unknown": tokens([1], b"\xab"),
        "tokens-run-out": tokens([1], b"\0"),
        "tokens-too-many": tokens([200, 200], bytes(400)),
        "tokens-broken": deflated.stream(Role.RANGE, 0, lambda data: data[:-20]),
        "mask-runs": deflated.stream(Role.MASK, 0, counts(2, 2, 0, 2, 1, 1, 0) + deflate(bytes(2))),
        "neural-absent": neural.resource(neural.last.coder, data=b"\0\0"),
        "neural-mask": neural.stream(Role.MASK, 0, at(1, 1)),
        "neural-bytes-left": neural.stream(Role.RANGE, 0, lambda data: data + b"\0"),
        "neural-bytes-cut": neural.stream(Role.RANGE, 0, lambda data: data[:-1]),
        "neural-size": neural.stream(Role.RANGE, 0, counts(2, 1, 0, 0, 0) + b"\xff" * 40),
        "neural-tap": network(features=known.design.features + np.array([0, 0, 5, 0, 0, 0, 0])),
        "network-inputs": network(last),
        "network-outputs": network(first),
        "network-sums": network(replace(first, biases=first.biases + (1 << 24)), last),
        "network-weights": network(
            replace(first, weights=np.full((7, 72, 1, 1), 127)), last, features=np.zeros((72, 7), int)
        ),
        "network-kernel": network(replace(first, weights=first.weights.repeat(2, axis=3)), last),
        "network-not-dense": network(replace(first, weights=first.weights.repeat(3, axis=3)), last),
        "network-coarse": network(replace(first, down=(1, 2)), last),
        "surface-kind": surfaces.stream(Role.SIDE, 0, at(4, 6)),
        "contour-size": surfaces.stream(Role.SIDE, 0, counts(1, 8, 64, 0) + deflate(bytes(2))),
        "contour-surface": surfaces.stream(Role.SIDE, 0, counts(1, 8, 64, 0) + deflate(b"\1")),
        "warp-reference": warped.stream(Role.SIDE, 0, counts(1, 1).integers([0] * 7)),
        "warp-size": warped.stream(Role.SIDE, 0, counts(1, 0).integers([1 << 30] * 7)),
        "predictors": warped.frame(predictors=warped.last.predictors * 9),
    }


def faulty_streams() -> Iterator[Stream]:
    small = Draft.of(written([with_fields(line(100), intensity=np.arange(100, dtype="<f4") % 7)]))
    beams = Draft.of(written(sector(1, sweep=0.05), sensor=fitted(), fields="x,y,z"))
    groups = [
        (_container(small), "container", False),
        (_frames(small), "frames fields sequence", False),
        (_rans(small, beams), "coders", False),
        (_beams(beams), "beams", False),
        (_full(), "coders neural networks predictors", True),
    ]
    for cases, spec, full in groups:
        for name, case in cases.items():
            yield Stream(
                name, case if isinstance(case, bytes) else case.build(), f"refusals in {spec.split()[0]}", spec, full
            )
