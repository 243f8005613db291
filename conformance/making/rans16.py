"""The streams of the `rans16` coder. Small scans never reach it by themselves, so most force its choices."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any
from unittest import mock

import numpy as np

from lpcm_core.contracts import Context, Role
from lpcm_core.kit.wire import Cursor, Packer
from lpcm_core.pipeline.fields.coding import FieldCoding
from lpcm_plugins.coders.rans.coder import Rans
from lpcm_plugins.coders.rans16 import coder
from lpcm_plugins.coders.rans16.head import Head
from lpcm_plugins.coders.rans16.planes import wide_context
from lpcm_plugins.layouts.sequence.layout import Mode

from .editing import Draft, Stream, written
from .scenes import BASE, fitted, in_sequence, line, sector, whole, with_fields

PLAIN = Head(is_signed=True, hits=False, is_centred=False, coarseness=0, state_doublings=0)


@contextmanager
def _forced(**options: Any) -> Iterator[None]:
    """Every list and image is narrow, with these options."""

    def choose(plane: np.ndarray, context: Context) -> Head:
        head = PLAIN._replace(**options)
        return head._replace(is_signed=True) if context.mask is None else head

    with mock.patch.object(coder, "choose_head", choose):
        yield


def _stream(name: str, data: bytes, features: str = "") -> Stream:
    return Stream(f"rans16-{name}", data, f"rans16, {features}" if features else "rans16", "rans16")


def ordinary_rans16() -> Iterator[Stream]:
    yield _stream("fast", written([whole()], coder="rans16"))


def uncommon_rans16() -> Iterator[Stream]:
    many_rows = replace(BASE, lasers=40, firings=360, echoes=2)
    random = np.random.default_rng(0)
    walk = line(900)
    noisy = with_fields(
        walk,
        counts=random.integers(-(1 << 17), 1 << 17, 900).astype("<i4") >> random.integers(0, 12, 900).astype("<i4"),
    )
    ramp = with_fields(walk, counts=(np.arange(900) ** 2 // 3).astype("<u4"))
    ends = random.choice([0, 2**16, 2**31 - 2**15, 2**15], 900, p=[0.94, 0.02, 0.02, 0.02])
    extremes = with_fields(walk, counts=(2**15 + ends + random.integers(-4, 5, 900)).astype("<i4"))
    wave = with_fields(walk, counts=(100 * np.sin(2.6 * np.arange(900))).astype("<i4"))
    of_all_sizes = (random.normal(size=(200, 3)) * 10 ** random.uniform(-1, 2, (200, 3))).astype("<f4")
    cases: dict[str, tuple[list[Any], Any, dict[str, Any]]] = {
        "states": (sector(1, many_rows, 0.1), fitted(many_rows), {"state_doublings": 1, "hits": True}),
        "unsigned": (sector(1, sweep=0.1), fitted(), {"is_signed": False, "coarseness": 1, "state_doublings": 2}),
        "centred": ([walk], in_sequence(walk, mode=Mode.DIRECTIONS, stiffness=28), {"is_centred": True, "hits": True}),
        "wide-values": ([noisy], in_sequence(noisy, FieldCoding()), {"coarseness": 3}),
        "ramp": ([ramp], in_sequence(ramp, FieldCoding()), {"is_signed": False}),
        "centred-echoes": (sector(1, many_rows, 0.05), fitted(many_rows), {"is_centred": True}),
        "extremes": ([extremes], in_sequence(extremes, FieldCoding()), {}),
        "weight-limits": ([wave], in_sequence(wave, FieldCoding()), {}),
        "classes": ([of_all_sizes], None, {}),
    }
    for name, (scans, sensor, options) in cases.items():
        with _forced(**options):
            yield _stream(name, written(scans, coder="rans16", sensor=sensor), name.replace("-", " "))
    with _forced(hits=True):
        data = written(sector(2, sweep=0.05), coder="rans16", sensor=fitted(), inter="pose-warp", fields="x,y,z")
    yield _stream("guides", data, "guides")._replace(full=True)


def faulty_rans16() -> Iterator[Stream]:
    with _forced():
        draft = Draft.of(written([line(100)], coder="rans16"))
        noise = Draft.of(written([np.random.default_rng(0).normal(size=(40, 3)).astype("<f4")], coder="rans16"))

    def changed(**fields: Any) -> Draft:
        """Each of a plane's fields may be given anew, or as a function of the old."""

        def stream(data: bytes) -> bytes:
            cursor = Cursor(data)
            start = cursor.take(2)
            old = {"options": cursor.take(1), "wide": cursor.blob(), "tables": cursor.blob()}
            old |= {"states": cursor.take(4 * PLAIN.states), "words": cursor.rest()}
            new = old | {name: field(old[name]) if callable(field) else field for name, field in fields.items()}
            return (
                bytes(Packer(start + new["options"]).blob(new["wide"]).blob(new["tables"]))
                + new["states"]
                + new["words"]
            )

        return draft.stream(Role.RANGE, 0, stream)

    def wide(count: int, *listed: int) -> bytes:
        context = wide_context(Context(Role.RANGE, ()), count)
        return bytes(Packer().count(count)) + Rans().encode(np.array(listed, np.int32), context)

    cases = {
        "options": changed(options=bytes([96])),
        "wide-none": changed(wide=b"\0"),
        "wide-gap": changed(wide=wide(2, 5, -1, 0, 0)),
        "wide-outside": changed(wide=wide(1, 100, 0)),
        "table-context": changed(tables=b"\x02\x14\x78"),
        "state-low": changed(states=lambda old: b"\1\0\0\0" + old[4:]),
        "state-left": changed(states=lambda old: old[:-4] + b"\1\0\1\0"),
        "words-odd": changed(words=lambda old: old + b"\0"),
        "words-left": changed(words=lambda old: old + b"\0\0"),
        "words-cut": changed(words=lambda old: old[:-2]),
        "list-unsigned": noise.stream(Role.CORRECTION, 2, lambda data: data[:2] + b"\0" + data[3:]),
    }
    for name, case in cases.items():
        yield Stream(f"rans16-{name}", case.build(), "refusals in rans16", "rans16")
