"""Sine, cosine and arctangent as fixed polynomials, so that every machine gets the same bits (spec/arithmetic.md).

Each first brings its argument into a small interval, by symmetry, where a Taylor series is enough. Neither has a
branch. `sincos` takes a vector of float64, and `atan2` takes numbers or vectors.
"""

import math

import numpy as np

from lpcm_core.kit.jit import inline
from lpcm_core.kit.vectors import Vector, maximum, minimum, viewed, where

HALF_PI_HIGH = 1.5707963267341256  # it has 33 bits, so its multiples are exact
HALF_PI_LOW = 6.077100506506192e-11  # the rest of pi / 2

# The Taylor coefficients of the sine, the cosine and the arctangent, by their power.
S3, S5, S7, S9, S11, S13, S15 = ((-1) ** (n // 2) / math.factorial(n) for n in range(3, 16, 2))
C2, C4, C6, C8, C10, C12, C14, C16 = ((-1) ** (n // 2) / math.factorial(n) for n in range(2, 17, 2))
A3, A5, A7, A9, A11, A13, A15, A17, A19 = ((-1) ** (n // 2) / n for n in range(3, 20, 2))
TAN_EIGHTH_PI = 0.41421356237309503
WHOLE_NUMBERS = 1.5 * 2.0**52  # a float64 sum with this is rounded to a whole number, which its low bits then hold


@inline
def sincos(angle: Vector) -> tuple[Vector, Vector]:
    """Right to about one unit of the last place, for angles of a few turns."""
    shifted = angle * (2 / math.pi) + WHOLE_NUMBERS
    quarters = shifted - WHOLE_NUMBERS
    x = (angle - quarters * HALF_PI_HIGH) - quarters * HALF_PI_LOW
    u = x * x
    sine = x + x * u * (S3 + u * (S5 + u * (S7 + u * (S9 + u * (S11 + u * (S13 + u * S15))))))
    cosine = 1 + u * (C2 + u * (C4 + u * (C6 + u * (C8 + u * (C10 + u * (C12 + u * (C14 + u * C16)))))))

    quadrant = viewed(shifted, np.int64)  # in its two lowest bits
    is_swapped = quadrant << 63 < 0
    sine, cosine = where(is_swapped, cosine, sine), where(is_swapped, sine, cosine)
    return _negated_by(sine, quadrant), _negated_by(cosine, quadrant + 1)


@inline
def _negated_by(value: Vector, quadrant: Vector) -> Vector:
    """Negated in the quadrants 2 and 3, by its sign bit."""
    return viewed(viewed(value, np.int64) ^ (quadrant >> 1 << 63), np.float64)


@inline
def atan2(y: Vector, x: Vector) -> Vector:
    """Right to 5e-10 rad, or as far as float32 can be. With float64 it is 0 at the origin."""
    small, large = minimum(abs(x), abs(y)), maximum(abs(x), abs(y))
    is_turned = small > TAN_EIGHTH_PI * large  # then the angle is measured from the diagonal
    opposite = where(is_turned, small - large, small)
    adjacent = where(is_turned, small + large, maximum(large, 1e-300))
    t = opposite / adjacent
    u = t * t
    angle = t + t * u * (A3 + u * (A5 + u * (A7 + u * (A9 + u * (A11 + u * (A13 + u * (A15 + u * (A17 + u * A19))))))))
    angle = where(is_turned, angle + math.pi / 4, angle)
    angle = where(abs(y) > abs(x), math.pi / 2 - angle, angle)
    angle = where(x < 0, math.pi - angle, angle)
    return where(y < 0, -angle, angle)
