"""Sine, cosine and arctangent as fixed polynomials, so that every machine gets the same bits (spec/arithmetic.md).

Each first brings its argument into a small interval, by symmetry, where a Taylor series is enough. Neither has a
branch, so the loops that call them can be vectorised.
"""

import math

import numpy as np

from lpcm_core.kit.jit import inline

HALF_PI_HIGH = 1.5707963267341256  # it has 33 bits, so its multiples are exact
HALF_PI_LOW = 6.077100506506192e-11  # the rest of pi / 2

# The Taylor coefficients of the sine, the cosine and the arctangent, by their power.
S3, S5, S7, S9, S11, S13, S15 = ((-1) ** (n // 2) / math.factorial(n) for n in range(3, 16, 2))
C2, C4, C6, C8, C10, C12, C14, C16 = ((-1) ** (n // 2) / math.factorial(n) for n in range(2, 17, 2))
A3, A5, A7, A9, A11, A13, A15, A17, A19 = ((-1) ** (n // 2) / n for n in range(3, 20, 2))
TAN_EIGHTH_PI = 0.41421356237309503


@inline
def sincos(angle: float) -> tuple[float, float]:
    """Right to about one unit of the last place, for angles of a few turns."""
    quarters = np.rint(angle * (2 / math.pi))
    x = (angle - quarters * HALF_PI_HIGH) - quarters * HALF_PI_LOW
    u = x * x
    sine = x + x * u * (S3 + u * (S5 + u * (S7 + u * (S9 + u * (S11 + u * (S13 + u * S15))))))
    cosine = 1 + u * (C2 + u * (C4 + u * (C6 + u * (C8 + u * (C10 + u * (C12 + u * (C14 + u * C16)))))))
    quadrant = quarters - 4 * np.floor(quarters * 0.25)
    is_swapped = (quadrant == 1) | (quadrant == 3)
    sine, cosine = (cosine, sine) if is_swapped else (sine, cosine)
    sine = -sine if quadrant >= 2 else sine
    cosine = -cosine if (quadrant == 1) | (quadrant == 2) else cosine
    return sine, cosine


@inline
def atan2(y: float, x: float) -> float:
    """Right to 5e-10 rad. It is 0 at the origin."""
    small, large = min(abs(x), abs(y)), max(abs(x), abs(y))
    is_turned = small > TAN_EIGHTH_PI * large  # then the angle is measured from the diagonal
    opposite = small - large if is_turned else small
    adjacent = small + large if is_turned else max(large, 1e-300)
    t = opposite / adjacent
    u = t * t
    angle = t + t * u * (A3 + u * (A5 + u * (A7 + u * (A9 + u * (A11 + u * (A13 + u * (A15 + u * (A17 + u * A19))))))))
    angle = angle + math.pi / 4 if is_turned else angle
    angle = math.pi / 2 - angle if abs(y) > abs(x) else angle
    angle = math.pi - angle if x < 0 else angle
    return -angle if y < 0 else angle
