"""An encoder's options, and the presets that name sets of them."""

import functools
import numbers
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypedDict, Unpack, get_args

from .contracts import LearnsFromScans, ShedsFields, Trainable
from .errors import LpcmError
from .kit import limits
from .kit.schema import AXES, field_names
from .kit.weights import read_weights
from .registry import PluginInstance, choose

type GopShape = Literal["ibp", "ibi", "low-delay"]

ANY_CLOUD = "sequence"  # the layout that takes whatever the others leave
SPINNING, RECURRING = "beams", "ray-table"  # where the first finds no sensor, the second may
TRIAL_CODER = "rans16"  # the quick coder that ranks the encoder's choices


class Options(TypedDict, total=False):
    """Each replaces a value of the preset. Plugins are named as in "zstd:level=19"; "none" is no predictor."""

    layout: str | None
    intra: str | None
    inter: str | None
    coder: str | None
    gop: int | None
    gop_shape: GopShape | None
    weights: Sequence[str | os.PathLike[str]] | None  # files from `lpcm train`, each for the network it names


@dataclass(frozen=True)
class Preset:
    options: Options
    try_without_weights: bool = False  # it holds only while the user names no coder, inter predictor or weights


_FAST = Options(layout="beams", intra="none", inter="none", coder="rans16", gop=8, gop_shape="ibp", weights=None)
PRESETS = {
    "fast": Preset(_FAST),
    "best": Preset(_FAST | Options(inter="pose-warp", coder="neural", gop=16), try_without_weights=True),
    "paper": Preset(
        _FAST | Options(intra="plane-sphere", inter="voxel-flow", coder="ppmd:gap=1", gop=9, gop_shape="ibi")
    ),
}


@dataclass(frozen=True)
class Settings:
    """Checked options, with their plugins made."""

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
        """For scans of x, y and z alone."""
        coder = self.coder.instance
        return replace(self, coder=self.coder.having(coder.without_fields)) if isinstance(coder, ShedsFields) else self

    @functools.cached_property
    def learner(self) -> PluginInstance | None:
        """The layout that may learn a sensor from several scans."""
        first = self.layouts[0]
        if first.plugin.id == SPINNING:
            return choose("layout", RECURRING)
        return first if isinstance(first.instance, LearnsFromScans) else None

    def with_weights(self, path: str | os.PathLike[str]) -> Settings:
        """With the weights of a file given to each plugin that runs their network."""
        name, data = read_weights(path)

        def trained(chosen: PluginInstance) -> PluginInstance:
            instance = chosen.instance.with_weights(name, data) if isinstance(chosen.instance, Trainable) else None
            return chosen.having(instance) if instance else chosen

        coder = trained(self.coder)
        intra = tuple(map(trained, self.intra))
        inter = tuple(map(trained, self.inter))
        if (coder, intra, inter) == (self.coder, self.intra, self.inter):
            raise LpcmError(f"{path} holds the {name} network, which this preset does not run")
        return replace(self, coder=coder, intra=intra, inter=inter)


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
    given = {name: value for name, value in options.items() if value is not None}
    chosen: dict[str, Any] = dict(PRESETS[preset].options) | given
    names_own_models = any(given.get(name) for name in ("coder", "inter", "weights"))

    settings = Settings(
        gop=_checked_gop(chosen["gop"]),
        gop_shape=_checked_shape(chosen["gop_shape"]),
        max_error=_checked_error(max_error),
        fields=_checked_fields(fields),
        reorder=reorder,
        layouts=_layouts(str(chosen["layout"])),
        intra=_predictors(chosen["intra"]),
        inter=_predictors(chosen["inter"]),
        coder=choose("coder", str(chosen["coder"])),
        trial_coder=choose("coder", TRIAL_CODER),
        try_without_weights=PRESETS[preset].try_without_weights and not names_own_models,
    )
    paths = chosen["weights"] or ()
    for path in [paths] if isinstance(paths, str | os.PathLike) else paths:
        settings = settings.with_weights(path)
    return settings


def _checked_gop(gop: object) -> int:
    if not isinstance(gop, int) or not 1 <= gop <= limits.GOP_FRAMES:
        raise LpcmError(f"a GOP holds 1 to {limits.GOP_FRAMES} scans, not {gop!r}")
    return gop


def _checked_shape(shape: GopShape) -> GopShape:
    shapes = get_args(GopShape.__value__)
    if shape not in shapes:
        raise LpcmError(f"there is no GOP shape {shape!r}; choose from {', '.join(shapes)}")
    return shape


def _checked_error(max_error: float | None) -> float:
    if max_error is not None and not (isinstance(max_error, numbers.Real) and 0 <= max_error < 1e6):
        raise LpcmError(f"the maximum error is a length in metres, from 0 to a million; not {max_error!r}")
    return float(max_error or 0.0)


def _checked_fields(fields: Sequence[str] | None) -> tuple[str, ...] | None:
    names = field_names(fields)
    if names is not None and not set(AXES) <= set(names):
        raise LpcmError("the fields to keep must include x, y and z")
    return names


def _layouts(text: str) -> tuple[PluginInstance, ...]:
    first = choose("layout", text)
    return (first,) if first.plugin.id == ANY_CLOUD else (first, choose("layout", ANY_CLOUD))


def _predictors(text: str | None) -> tuple[PluginInstance, ...]:
    names = (text or "none").split(",")
    return tuple(choose("predictor", name) for name in names if name.strip() != "none")
