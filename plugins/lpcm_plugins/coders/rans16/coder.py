"""The `rans16` plugin. Any plane that is not large and narrow goes to `rans`."""

import numpy as np

from lpcm_core.contracts import Context

from ..rans.coder import Rans
from .choice import choose_head
from .head import is_narrow
from .planes import decode_narrow, encode_narrow


class Rans16(Rans):
    def encode(self, plane: np.ndarray, context: Context) -> bytes:
        head = None if context.is_mask else choose_head(plane, context)
        return encode_narrow(plane, context, head) if head else super().encode(plane, context)

    def decode(self, data: bytes, context: Context) -> np.ndarray:
        if not context.is_mask and is_narrow(data):
            return decode_narrow(data, context)
        return super().decode(data, context)
