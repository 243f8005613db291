"""Which of the arrays in an .npz file make its cloud: arrays x, y and z with others of their length, or one alone.

The choice rests on the arrays alone, and must never change (spec/sources.md, "Zipped arrays"): a compressed file is
checked by reading it again once it is restored.
"""

import math
import re
from collections.abc import Mapping

from lpcm_core.errors import NoScans, OptionError
from lpcm_core.kit import limits
from lpcm_core.kit.schema import AXES

from .npy import MATRICES, ArrayHead, is_table_name, may_be_rows

CLOUD_NAME = re.compile(r"(?<![a-z])(points?|pts|xyzi?|pcd?|(point)?cloud|lidar|scan|coords?)(?![a-z])")
MOST_FIELD_BYTES = 64  # of one point; a wider array holds features, which are no better coded as a field


def field_arrays(heads: Mapping[str, ArrayHead]) -> list[str]:
    """The arrays that are fields, if there are x, y and z of one shape."""
    if not all(axis in heads for axis in AXES):
        return []
    shape = heads["x"].shape
    if len(shape) not in (1, 2) or any(
        heads[axis].shape != shape or heads[axis].type.kind not in "iuf" for axis in AXES
    ):
        return []

    def is_field(head: ArrayHead) -> bool:
        point_bytes = math.prod(head.shape[len(shape) :]) * head.type.itemsize
        return head.shape[: len(shape)] == shape and head.type.kind in "biuf" and 0 < point_bytes <= MOST_FIELD_BYTES

    return [name for name, head in heads.items() if name and is_field(head)][: limits.FIELDS]


def cloud_array(heads: Mapping[str, ArrayHead]) -> str | None:
    """The one array that is a cloud by itself.

    Normals and colours have the shape of one, so names decide among many.
    """

    def is_cloud(name: str, head: ArrayHead) -> bool:
        if head.type.names:
            return set(AXES) <= set(head.type.names) and not head.type.hasobject
        return may_be_rows(head.type, head.shape) and head.shape[-2:] not in MATRICES and not is_table_name(name)

    clouds = [name for name, head in heads.items() if is_cloud(name, head)]
    likely = [name for name in clouds if heads[name].type.names or CLOUD_NAME.search(name.lower())] or clouds
    longest = max((heads[name].shape[:1] for name in likely), default=())
    likely = [name for name in likely if heads[name].shape[:1] == longest]
    if len(likely) > 1:
        raise NoScans(f"several of its arrays may be its cloud: {', '.join(likely)}")
    return likely[0] if likely else None


def check_reorder(others: Mapping[str, ArrayHead], shape: tuple[int, ...]) -> None:
    """An array that stays as it is must not have a value for each of the points, which are of this `shape`."""
    count = math.prod(shape)
    for name, head in others.items():
        if count > 1 and (head.shape[: len(shape)] == shape or count in head.shape):
            raise OptionError(f"its array {name} has a value for each point, so --reorder would break it")
