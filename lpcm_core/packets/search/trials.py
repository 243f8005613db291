"""What a choice costs, in bytes, on a sample of packets."""

from dataclasses import dataclass, replace

import numpy as np

from ...container.chunks import compressed
from ...contracts import Coder
from ...kit.wire import Packer
from ...pipeline.planes import PlaneWriter
from ..arranging import image_of, image_shape
from ..description import Cells, Description, Field
from ..group import encode_group, write_cells
from ..images import Images
from ..runs import FEWEST_PACKETS


@dataclass(frozen=True, eq=False)
class Sample:
    packets: np.ndarray  # (count, size) bytes
    coder: Coder

    @property
    def size(self) -> int:
        return self.packets.shape[1]

    def middle(self, count: int) -> Sample:
        """So many of the packets in a row."""
        first = max(len(self.packets) - count, 0) // 2
        return replace(self, packets=self.packets[first : first + count])

    def of_about(self, size: int) -> Sample:
        """Likewise, in bytes."""
        return self.middle(max(size // self.size, FEWEST_PACKETS))

    def cells_cost(self, cells: Cells) -> int:
        planes = PlaneWriter(self.coder)
        write_cells(self.packets, cells, planes)
        return planes.size

    def images(self, cells: Cells) -> Images:
        """With no field so far."""
        return Images(image_shape(cells, len(self.packets)))

    def field_cost(self, cells: Cells, field: Field, images: Images) -> int:
        """As the next field of `images`, to which it is added."""
        planes = PlaneWriter(self.coder)
        images.write(planes, field, image_of(self.packets, cells, field))
        return planes.size

    def cost(self, description: Description) -> int:
        planes, plain = PlaneWriter(self.coder), Packer(description.pack())
        encode_group(self.packets.copy(), description, planes, plain)
        return planes.size + len(compressed(bytes(plain)))

    def varies(self) -> np.ndarray:
        """For each offset, whether its byte ever changes."""
        return (self.packets != self.packets[0]).any(axis=0)


def byte_counts(packets: np.ndarray) -> np.ndarray:
    """(size, 256): how often each offset has each byte."""
    keys = packets + 256 * np.arange(packets.shape[1])
    return np.bincount(keys.ravel(), minlength=256 * packets.shape[1]).reshape(-1, 256).astype(np.int32)


def entropy_bits(counts: np.ndarray) -> np.ndarray:
    """What all the counted values take together, along the last axis."""
    counts = counts.astype(np.float32)
    totals = counts.sum(axis=-1)
    return totals * np.log2(np.maximum(totals, 1)) - (counts * np.log2(np.maximum(counts, 1))).sum(axis=-1)
