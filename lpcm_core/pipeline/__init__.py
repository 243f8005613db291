"""From scans to frames and back. Each module has both directions, so that they can be read side by side.

planner   cuts a track into GOPs, and renews its `sensor`: the fitted layouts and field codings
gop       orders the frames of a GOP, each after those that it is predicted from
frame     divides a scan into parts, one for each layout
part      runs a layout, then the `corrections`, the `fields` and the hashes
planes    is what they all write to: it asks the predictors for `guides`, and hands each plane to the coder
"""

import numpy as np

# glibc keeps free memory up to twice the largest block that it has unmapped, if that was under 32 MiB. Without this
# block it hands each scan's arrays back to the system, and faulting them in again takes a third of the time.
np.empty(31 << 20, np.uint8)
