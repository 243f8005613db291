"""An encoder's options, and the presets that name sets of them."""

import functools
import math
import numbers
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypedDict, Unpack, get_args

from .errors import LpcmError
from .kit import limits
from .kit.schema import AXES, field_names
from .kit.weights import read_weights
from .registry import PluginInstance, choose

type GopShape = Literal["ibp", "ibi", "low-delay"]

ANY_CLOUD = "sequence"  # the layout that takes whatever the others leave
TRIAL_CODER = "rans"  # the quick coder that ranks the encoder's choices


class Options(TypedDict, total=False):
    """Each replaces a value of the preset. Plugins are named as in "zstd:level=19"; "none" is no predictor."""

    layout: str | None
    intra: str | None
    inter: str | None
    coder: str | None
    gop: int | None
    gop_shape: GopShape | None
    weights: Sequence[str | os.PathLike[str]] | None  # files from `lpcm train`, each for the network it names


_FAST = Options(layout="beams", intra="none", inter="none", coder="rans", gop=8, gop_shape="ibp", weights=None)
PRESETS: dict[str, Options] = {
    "fast": _FAST,
    "best": _FAST | Options(inter="pose-warp", coder="neural", gop=16),
    "paper": _FAST | Options(intra="plane-sphere", inter="voxel-flow", coder="ppmd:gap=1", gop=9, gop_shape="ibi"),
}


@dataclass(frozen=True)
class Settings:
    layouts: tuple[PluginInstance, ...]  # the last takes any cloud
    intra: tuple[PluginInstance, ...]
    inter: tuple[PluginInstance, ...]
    coder: PluginInstance
    trial_coder: PluginInstance
    gop: int
    gop_shape: GopShape
    max_error: float  # metres; 0 is lossless
    fields: tuple[str, ...] | None
    reorder: bool
    try_without_weights: bool  # a track of one GOP is also coded without weights, and keeps the smaller

    @functools.cached_property
    def without_fields(self) -> Settings:
        return replace(
            self, coder=self.coder.having(getattr(self.coder.instance, "without_fields", self.coder.instance))
        )


def _predictors(text: str | None) -> tuple[PluginInstance, ...]:
    return tuple(choose("predictor", name) for name in (text or "none").split(",") if name.strip() != "none")


def _with_weights(plugins: list[PluginInstance], path: str | os.PathLike[str]) -> list[PluginInstance]:
    name, data = read_weights(path)
    trained = [
        chosen.instance.with_weights(name, data) if hasattr(chosen.instance, "with_weights") else None
        for chosen in plugins
    ]
    if not any(trained):
        raise LpcmError(f"{path} holds the {name} network, which this preset does not run")
    return [chosen.having(instance) if instance else chosen for chosen, instance in zip(plugins, trained)]


def make_settings(
    preset: str = "fast",
    max_error: float | None = None,
    fields: Sequence[str] | None = None,
    reorder: bool = False,
    **options: Unpack[Options],
) -> Settings:
    if preset not in PRESETS:
        raise LpcmError(f"there is no preset {preset!r}; choose from {', '.join(PRESETS)}")
    if unknown := options.keys() - _FAST.keys():
        raise TypeError(f"unexpected option {min(unknown)!r}")
    chosen: dict[str, Any] = dict(PRESETS[preset]) | {
        name: value for name, value in options.items() if value is not None
    }
    gop, shape = chosen["gop"], chosen["gop_shape"]
    if not isinstance(gop, int) or not 1 <= gop <= limits.GOP_FRAMES:
        raise LpcmError(f"a GOP holds 1 to {limits.GOP_FRAMES} scans, not {gop!r}")
    if shape not in get_args(GopShape.__value__):
        raise LpcmError(f"there is no GOP shape {shape!r}; choose from {', '.join(get_args(GopShape.__value__))}")
    if max_error is not None and not (isinstance(max_error, numbers.Real) and 0 <= max_error < 1e6):
        raise LpcmError(f"the maximum error is a length in metres, from 0 to a million; not {max_error!r}")
    fields = field_names(fields)
    if fields is not None and not set(AXES) <= set(fields):
        raise LpcmError("the fields to keep must include x, y and z")
    layouts = [choose("layout", str(chosen["layout"]))]
    if layouts[0].plugin.id != ANY_CLOUD:
        layouts.append(choose("layout", ANY_CLOUD))
    intra, inter, coder = (
        _predictors(chosen["intra"]),
        _predictors(chosen["inter"]),
        choose("coder", str(chosen["coder"])),
    )
    plugins = [coder, *intra, *inter]
    for path in [paths] if isinstance(paths := chosen["weights"] or (), str | os.PathLike) else paths:
        plugins = _with_weights(plugins, path)
    return Settings(
        layouts=tuple(layouts),
        intra=tuple(plugins[1 : 1 + len(intra)]),
        inter=tuple(plugins[1 + len(intra) :]),
        coder=plugins[0],
        trial_coder=choose("coder", TRIAL_CODER),
        gop=gop,
        gop_shape=shape,
        max_error=math.fabs(max_error or 0.0),
        fields=fields,
        reorder=reorder,
        try_without_weights=preset == "best" and not any(options.get(name) for name in ("coder", "inter", "weights")),
    )
