"""From a scan to a frame and back: parts, planes, corrections and fields."""

import numpy as np

# glibc keeps free memory up to twice the largest block that it has unmapped, if that was under 32 MiB. Without this
# block it hands each scan's arrays back to the system, and faulting them in again takes a third of the time.
np.empty(31 << 20, np.uint8)
